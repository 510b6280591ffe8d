import { types } from 'node:util';
import { readTotals } from '../native/stats';
import { native as meters } from '../pool/admission/binding';
import type { Pool } from '../pool/pool';
import type { Stream } from '../pool/stream';
import type { Entry } from './entry';
import type { Settings } from './options';

/** Other buffers round up to pages where they have to be stitched. */
const HEADROOM_MARGIN = 1.125;
/** More than this share of the limit is not stranded for good, so it is not planned around. */
const MOST_STRANDED = 1 / 32;

export interface Space {
  /** What the store could take now. */
  free: number;
  /** The same, if the store and its tag had no limits of their own. */
  inPool: number;
  /** `free`, less the room that the pass's other allocations still need. It may be negative. */
  spare: number;
  /** The pool could not serve those allocations, be it for scattered memory. */
  cramped: boolean;
}

/** The store's share of the pool, and what it leaves for the rest of a pass. */
export class DeviceShare {
  heldBytes = 0;
  /** How far other allocations rose during the warm-up pass, with a margin. */
  headroom = 0;
  /** Free bytes that have proved to be of no use, in parts of pages. Evictions plan without them. */
  stranded = 0;
  private othersAtPassStart = 0;
  private measuring = false;
  /** Runs during a warm-up pass, except while the store's own bytes change. */
  private meter: { id: number; othersAtStart: number } | undefined;
  private peakOthers = 0;

  constructor(
    private readonly pool: Pool,
    private readonly settings: Settings,
    private readonly copyStream: Stream,
  ) {}

  space(): Space {
    const stats = readTotals(this.pool.id);
    const obtainable = Math.min(stats.limitBytes, stats.reservedBytes + stats.deviceFreeBytes);
    const inPool = obtainable - stats.allocatedBytes - stats.budgetBytes;
    const tag = stats.tags[this.settings.tag];
    const allowed = Math.min(
      this.settings.deviceLimit - this.heldBytes,
      (tag?.limitBytes ?? Infinity) - (tag?.allocatedBytes ?? 0),
    );
    const others = stats.allocatedBytes - this.heldBytes + stats.budgetBytes;
    const expected = this.headroom > 0 ? this.othersAtPassStart + this.headroom : 0;
    const kept = Math.max(expected - others, 0);
    return {
      free: Math.min(inPool, allowed),
      inPool,
      spare: Math.min(inPool - kept - this.stranded, allowed),
      cramped: stats.largestAllocatableBytes < kept,
    };
  }

  /** Gives the tensor a buffer, if one fits. It outlives any request, so it draws on no budget. */
  async take(entry: Entry): Promise<boolean> {
    this.stopMeter();
    try {
      const taken = this.pool.admission.tryAlloc(
        entry.byteLength,
        this.copyStream,
        this.settings.tag,
      );
      entry.buffer = types.isPromise(taken) ? await taken : taken;
      if (entry.buffer) this.heldBytes += entry.bytes;
      return entry.buffer !== undefined;
    } finally {
      this.startMeter();
    }
  }

  /** A tensor did not fit, although the figures promised it `surplus` bytes more than it needs. */
  noteStranded(surplus: number): void {
    const stranded = this.stranded + surplus + 1;
    if (stranded <= this.pool.config.limit * MOST_STRANDED) this.stranded = stranded;
  }

  give(entry: Entry): void {
    const { buffer } = entry;
    if (!buffer) return;
    this.stopMeter();
    entry.buffer = undefined;
    this.heldBytes -= entry.bytes;
    buffer[Symbol.dispose]();
    this.startMeter();
  }

  startPass(): void {
    if (this.headroom > 0 || this.measuring) this.othersAtPassStart = this.others();
  }

  startMeasuring(): void {
    this.measuring = true;
    this.startMeter();
    this.peakOthers = this.othersAtPassStart = this.others();
  }

  /** A completed pass sets the headroom. */
  stopMeasuring(completed: boolean): void {
    this.stopMeter();
    this.measuring = false;
    if (!completed) return;
    const rise = Math.max(this.peakOthers - this.othersAtPassStart, 0);
    const { pageSize } = this.pool.config;
    this.headroom = Math.ceil((rise * HEADROOM_MARGIN) / pageSize) * pageSize;
    this.stranded = 0;
  }

  private others(): number {
    return readTotals(this.pool.id).allocatedBytes - this.heldBytes;
  }

  private startMeter(): void {
    if (!this.measuring || this.pool.closed) return;
    this.meter ??= { othersAtStart: this.others(), id: meters().startMeter(this.pool.id) };
  }

  private stopMeter(): void {
    if (!this.meter || this.pool.closed) return;
    const peak = this.meter.othersAtStart + meters().stopMeter(this.pool.id, this.meter.id);
    this.peakOthers = Math.max(this.peakOthers, peak);
    this.meter = undefined;
  }
}
