import { notOptions, unknownOption } from '../base/arguments';
import { invalidArgument } from '../base/errors';
import { parseSize } from '../base/size';
import type { NativeBuffer } from '../native/buffers';
import { nativePools, type OpenedPool } from '../native/pools';
import { Word } from '../native/registers';
import { DeviceBuffer } from './buffer';
import type { BufferList } from './buffer-list';
import { type BufferTracker, PoolLink } from './link';
import { Stream } from './stream';

/** A model, as the work that holds it sees it. */
export interface Residence {
  readonly name: string;
}

/** Bytes that are held for one piece of work. */
export interface Budget {
  /** 0 once the work has ended, and for a store's use, which draws on the work around it. */
  id: number;
  /** The scheduler's name for the work. 0 once that has ended, and for `measure`. */
  ticket: number;
  readonly outer?: Budget;
  readonly tag?: string;
  /** Of an `admit`. It also bounds the waits of the runtimes' calls inside. */
  readonly timeout?: number;
  model: Residence | undefined;
  /** If its buffers stay with the model, the list that an unload frees. */
  readonly residents?: BufferList;
}

/** Added to a budget's id, it says that the buffer ends with that budget's work. */
const SCOPED = 1 << 31;
const MAX_TAG_BYTES = 256;
const MAX_CACHED_TAGS = 8192;

export function noteResident(buffer: DeviceBuffer, budget: Budget): void {
  if (!budget.residents || budget.id === 0) return;
  buffer.markResident();
  budget.residents.add(buffer);
}

/** Makes a pool's buffers in this thread: the fast path. */
export class Allocator extends PoolLink {
  /** As the pool opened. */
  readonly config: OpenedPool['config'];
  /** Finds the budget of the running code. Set only while a budget is open, to spare the lookup. */
  private currentBudget: (() => Budget | undefined) | undefined = undefined;

  private readonly tagIds = new Map<string, number>();
  private lastTag = '';
  private lastTagId = 0;

  constructor(opened: OpenedPool, leaks: BufferTracker | undefined) {
    super(opened, leaks);
    this.config = opened.config;
  }

  followBudgets(current: (() => Budget | undefined) | undefined): void {
    this.currentBudget = current;
    this.registers.words[Word.OpenBudgets] += current ? 1 : -1;
  }

  alloc(size: unknown, options: unknown, orNull: boolean, given?: Budget): DeviceBuffer | null {
    const bytes = parseSize(size);
    const budget = given ?? this.currentBudget?.();
    let tag: unknown;
    let stream = 0;
    if (options !== undefined) {
      if (typeof options !== 'object' || options === null) throw notOptions(options);
      for (const name in options) {
        if (name !== 'tag' && name !== 'stream') throw unknownOption(name, ['stream', 'tag']);
      }
      tag = (options as { tag?: unknown }).tag;
      stream = this.streamId((options as { stream?: unknown }).stream);
    }
    if (tag === undefined) tag = budget?.tag;
    const tagId = this.tagId(tag);

    const registers = this.registers;
    const words = registers.words;
    registers.bytes[0] = bytes;
    words[Word.Pool] = this.id;
    words[Word.Stream] = stream;
    words[Word.Tag] = tagId;
    words[Word.Budget] = budget === undefined ? 0 : budget.id | (given ? SCOPED : 0);
    if (orNull) registers.tryAlloc();
    else if (this.leaks === undefined) registers.alloc();
    else this.leaks.explainingShortage(registers.alloc);

    const index = words[Word.Index];
    if (index === 0) return null;
    const buffer = new DeviceBuffer(
      this,
      index,
      words[Word.Generation],
      words[Word.AddressLow],
      words[Word.AddressHigh],
      bytes,
    );
    this.leaks?.track(buffer, index, tag as string | undefined);
    if (budget !== undefined) noteResident(buffer, budget);
    return buffer;
  }

  /** Wraps a buffer that came by a slower way than `alloc`. */
  adopt(native: NativeBuffer, byteLength: number, tag: string | undefined): DeviceBuffer {
    const { index, generation, addressLow, addressHigh } = native;
    const buffer = new DeviceBuffer(this, index, generation, addressLow, addressHigh, byteLength);
    this.leaks?.track(buffer, index, tag);
    return buffer;
  }

  streamId(stream: unknown): number {
    return stream === undefined ? 0 : Stream.idOf(stream, this);
  }

  tagId(tag: unknown): number {
    if (tag === undefined) return 0;
    return tag === this.lastTag ? this.lastTagId : this.lookUpTag(tag);
  }

  private lookUpTag(tag: unknown): number {
    if (typeof tag !== 'string') throw invalidArgument('tag', 'a string', tag);
    this.lastTagId = this.tagIds.get(tag) ?? this.registerTag(tag);
    this.lastTag = tag;
    return this.lastTagId;
  }

  private registerTag(tag: string): number {
    if (tag.length > MAX_TAG_BYTES || Buffer.byteLength(tag) > MAX_TAG_BYTES) {
      throw invalidArgument('tag', `at most ${String(MAX_TAG_BYTES)} bytes long`, tag);
    }
    const id = nativePools().tag(this.id, tag);
    if (this.tagIds.size < MAX_CACHED_TAGS) this.tagIds.set(tag, id);
    return id;
  }
}
