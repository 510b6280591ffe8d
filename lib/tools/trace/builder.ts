// Turns the events of any format into a Trace, and checks that they make sense together.
import { makeError } from '../../base/errors';
import { Batch, Op, TIME } from './batch';
import { BatchStore } from './batch-store';
import { IdTable } from './id-table';
import { limits } from './limits';
import { describeLine, type Trace } from './trace';
import { Work } from './work';

const OTHER_TAGS = '(other)';

export interface Block {
  address: number;
  bytes: number;
  stream: number;
  tag: string;
}

export class TraceBuilder {
  /** The source of the events that follow. */
  line = 0;

  private batch = new Batch();
  private readonly ids = new IdTable();
  private readonly freeSlots: number[] = [];
  private readonly slotBytes: number[] = [];
  private readonly slotStream: number[] = [];
  private readonly slotTag: number[] = [];
  private readonly streams = new Map([[0, 0]]);
  private readonly tags = new Map([['', 0]]);
  private readonly work = new Work((problem) => this.fail(problem));
  /** On the device. */
  private liveBytes = 0;
  private happenings = 0;
  private readonly totals = {
    rows: 0,
    refusals: 0,
    peakLiveBytes: 0,
    peakRow: 0,
    peakDemandBytes: 0,
  };

  constructor(
    private readonly file: string,
    private readonly format: Trace['format'],
    private readonly store = new BatchStore(),
  ) {}

  alloc(id: number, bytes: number, stream: number, tag: string): void {
    const slot = this.freeSlots.pop() ?? this.slotBytes.length;
    if (!this.ids.add(id, slot)) this.fail(`id ${id} is allocated again before it was freed`);
    if (this.ids.size > limits.liveBuffers) {
      this.fail(`more than ${limits.liveBuffers} buffers are live, which is the limit`);
    }
    this.slotBytes[slot] = bytes;
    const streamIndex = (this.slotStream[slot] = this.streamIndex(stream));
    const tagIndex = (this.slotTag[slot] = this.tagIndex(tag));
    this.grow(bytes);
    this.push(Op.alloc, slot, bytes, streamIndex, tagIndex);
  }

  /**
   * Other programs' records name a buffer by its address. An address that is given out again was
   * freed, even if the record missed that.
   */
  allocAt({ address, bytes, stream, tag }: Block): void {
    this.freeIfLive(address);
    this.alloc(address, bytes, stream, tag);
  }

  free(id: number): void {
    if (!this.freeIfLive(id)) this.fail(`id ${id} is freed, but it is not allocated`);
  }

  freeIfLive(id: number): boolean {
    const slot = this.ids.take(id);
    if (slot === undefined) return false;
    const bytes = this.slotBytes[slot] ?? 0;
    this.freeSlots.push(slot);
    this.liveBytes -= bytes;
    this.push(Op.free, slot, bytes, this.slotStream[slot] ?? 0, this.slotTag[slot] ?? 0);
    return true;
  }

  refused(bytes: number, stream: number, tag: string): void {
    this.totals.refusals++;
    this.work.noteRefusal(this.totals.rows);
    this.totals.peakDemandBytes = Math.max(this.totals.peakDemandBytes, this.liveBytes + bytes);
    this.push(Op.refused, 0, bytes, this.streamIndex(stream), this.tagIndex(tag));
  }

  /** A row about a budget, a model or the limit. `name` is the model's, or else a tag. */
  happen(op: Op, id: number | undefined, bytes: number, name: string): void {
    const tag = this.tagIndex(name);
    const { awayBytes } = this.work;
    const [budget, model] = this.work.take(op, id, bytes, name);
    this.happenings++;
    this.grow(awayBytes - this.work.awayBytes);
    this.push(op, budget, bytes, model, tag);
  }

  time(milliseconds: number): void {
    this.push(TIME, 0, milliseconds, 0, 0);
  }

  /** Refuses the input at the current line. */
  fail(problem: string): never {
    throw makeError(
      'INVALID_ARGUMENT',
      `${this.file}, ${describeLine({ format: this.format }, this.line)}: ${problem}.`,
    );
  }

  finish(): Trace {
    const { store, totals, work } = this;
    if (this.batch.length > 0) store.add(this.batch);
    return {
      ...totals,
      events: totals.rows - totals.refusals - this.happenings,
      refusals: totals.refusals - work.repeatedRows.size,
      repeatedRows: work.repeatedRows,
      models: Array.from(work.models.values(), ({ name, pinned }) => ({ name, pinned })),
      setsLimit: work.setsLimit,
      peakBudgetBytes: work.peakBudgetBytes,
      evicts: true,
      asRecorded: true,
      format: this.format,
      slots: this.slotBytes.length,
      streams: this.streams.size,
      tags: [...this.tags.keys()],
      peakDemandBytes: Math.max(totals.peakDemandBytes, totals.peakLiveBytes),
      batches: store,
      close: () => store.close(),
    };
  }

  private grow(bytes: number): void {
    this.liveBytes += bytes;
    if (this.liveBytes <= this.totals.peakLiveBytes) return;
    this.totals.peakLiveBytes = this.liveBytes;
    this.totals.peakRow = this.totals.rows;
  }

  private streamIndex(stream: number): number {
    if (stream === 0) return 0;
    const index = this.streams.get(stream) ?? this.streams.size;
    if (index >= limits.streams) {
      this.fail(`stream ${stream} is one more than the limit of ${limits.streams} streams`);
    }
    this.streams.set(stream, index);
    return index;
  }

  private tagIndex(tag: string): number {
    if (tag === '') return 0;
    const known = this.tags.get(tag);
    if (known !== undefined) return known;
    const bytes = Buffer.byteLength(tag);
    if (bytes > limits.tagBytes) {
      this.fail(`the tag has ${bytes} bytes, and the limit is ${limits.tagBytes}`);
    }
    if (this.tags.size >= limits.tags && tag !== OTHER_TAGS) return this.tagIndex(OTHER_TAGS);
    this.tags.set(tag, this.tags.size);
    return this.tags.size - 1;
  }

  private push(
    op: Op | typeof TIME,
    slot: number,
    bytes: number,
    stream: number,
    tag: number,
  ): void {
    const { batch } = this;
    const row = batch.length++;
    batch.op[row] = op;
    batch.slot[row] = slot;
    batch.bytes[row] = bytes;
    batch.stream[row] = stream;
    batch.tag[row] = tag;
    batch.line[row] = this.line;
    this.totals.rows++;
    if (batch.length === Batch.capacity) this.batch = this.store.add(batch);
  }
}
