import { bytesOf, wholeNumberOf } from '../base/arguments';
import type { DeviceBuffer } from '../pool/buffer';
import { makeError } from '../base/errors';
import { Pool } from '../pool/pool';
import { offsetWithin } from '../pool/range';
import type { AllocOptions } from '../pool/scope';
import type { Size } from '../base/size';
import { type BucketPoolOptions, layoutOf } from './options';
import { type BucketIds, idOf, idsOf, MAX_BUCKETS, References } from './references';
import { Slabs } from './slabs';

export interface BucketPoolStats {
  takenBuckets: number;
  peakTakenBuckets: number;
  /** Taken buckets with more than one reference. */
  sharedBuckets: number;
  /** Buckets that can be taken without a new slab. */
  freeBuckets: number;
  slabs: number;
  /** What the slabs take of the pool. */
  slabBytes: number;
  /** Slabs taken from the pool so far. */
  slabAllocations: number;
}

/** Equal buckets with integer ids, for paged KV caches and hash tables. A failed call changes nothing. */
export class BucketPool implements Disposable {
  readonly bucketSize: number;
  /** The distance between buckets in a slab: `bucketSize` rounded up to 128 bytes. */
  readonly stride: number;
  readonly bucketsPerAlloc: number;
  readonly #pool: Pool;
  readonly #slabOptions: AllocOptions;
  readonly #slabBytes: number;
  readonly #slabs: Slabs;
  readonly #references = new References();
  /** Those of the load or resident lease that made it. */
  readonly #residents: object | undefined;
  #peakTaken = 0;
  #slabAllocations = 0;
  #closed = false;

  /** The same as `pool.createBucketPool(options)`. */
  constructor(pool: Pool, options: BucketPoolOptions) {
    this.#pool = Pool.of(pool);
    const { bucketSize, stride, bucketsPerAlloc, slabOptions } = layoutOf(options);
    pool.alloc(0, slabOptions).free(); // The pool judges the stream and the tag now.
    this.bucketSize = bucketSize;
    this.stride = stride;
    this.bucketsPerAlloc = bucketsPerAlloc;
    this.#slabOptions = slabOptions;
    this.#slabBytes = stride * bucketsPerAlloc;
    this.#slabs = new Slabs(bucketsPerAlloc);
    this.#residents = pool.admission.budgets.current()?.residents;
    Object.freeze(this);
  }

  /** Takes `count` buckets with one reference each, or throws `ERR_VRAMPOOL_OUT_OF_MEMORY`. */
  take(count: number): Int32Array {
    for (;;) {
      const ids = this.tryTake(count);
      if (ids) return ids;
      // The pool explains why the slabs do not fit, unless another thread has just made room.
      const bytes = this.#slabsMissing(count) * this.#slabBytes;
      this.#pool.alloc(Math.min(bytes, Number.MAX_SAFE_INTEGER), this.#slabOptions).free();
      this.#grow(this.#slabsMissing(count), false);
    }
  }

  /** Like `take`, but gives null when there is no room. */
  tryTake(count: number): Int32Array | null {
    this.#requireOpen();
    const missing = this.#slabsMissing(wholeNumberOf(count, 'count', MAX_BUCKETS));
    if (missing > 0 && !this.#grow(missing, true)) return null;
    const ids = new Int32Array(count);
    for (let i = 0; i < count; i++) this.#references.add((ids[i] = this.#slabs.take()));
    this.#peakTaken = Math.max(this.#peakTaken, this.#slabs.taken);
    return ids;
  }

  /** Adds a reference to each bucket, as for a prefix that one more sequence shares. */
  retain(ids: BucketIds): void {
    for (const id of this.#takenOnceEach(ids)) this.#references.add(id);
  }

  /** Drops a reference to each bucket, and returns how many that left free. */
  release(ids: BucketIds): number {
    const list = this.#takenOnceEach(ids);
    const slabs = this.#slabs;
    const before = slabs.taken;
    for (const id of list) if (this.#references.remove(id)) slabs.give(id);
    // One spare keeps a load that hovers at the edge of a slab from going to the pool each time.
    slabs.shrink(slabs.taken > 0 ? 1 : 0);
    return before - slabs.taken;
  }

  /** How many references a bucket has: 0 if it is not taken. */
  refCount(id: number): number {
    this.#requireOpen();
    return this.#references.count(idOf(id));
  }

  /** A taken bucket's device pointer, aligned to 128 bytes. */
  address(id: number): bigint {
    this.#requireTaken(id);
    const slab = this.#slabs.of(id);
    return slab.buffer.address + BigInt((id - slab.firstId) * this.stride);
  }

  /** The pointers of `ids` in order. Without `ids`, indexed by id, with 0n for what is not taken. */
  addressTable(ids?: BucketIds): BigUint64Array {
    const list = ids === undefined ? undefined : idsOf(ids);
    this.#requireOpen();
    const table = new BigUint64Array(list?.length ?? this.#slabs.idLimit);
    const words = new Uint32Array(table.buffer);
    // Reading a buffer's address throws if it is freed or asleep, which only the addon can tell.
    const readable = new Map<DeviceBuffer, bigint>();
    for (let i = 0; i < table.length; i++) {
      const id = list?.[i] ?? i;
      if (list) this.#references.requireTaken(id);
      if (this.#references.count(id) === 0) continue;
      const slab = this.#slabs.of(id);
      const { buffer } = slab;
      if (!buffer.alwaysThere && !readable.has(buffer)) readable.set(buffer, buffer.address);
      slab.writeAddress(words, i, (id - slab.firstId) * this.stride);
    }
    return table;
  }

  /** Copies all of `view` into the bucket at byte `offset`. */
  write(id: number, view: ArrayBufferView, offset: Size = 0): void {
    const bytes = bytesOf(view);
    const [buffer, start] = this.#locate(id, offset, bytes.length);
    buffer.write(bytes, start);
  }

  /** Fills all of `view` from byte `offset` of the bucket, and returns it. */
  read<View extends ArrayBufferView>(id: number, view: View, offset: Size = 0): View {
    const bytes = bytesOf(view);
    const [buffer, start] = this.#locate(id, offset, bytes.length);
    buffer.read(bytes, start);
    return view;
  }

  /** Copies one bucket into another on the device, as before writing to a shared one. */
  copy(to: number, from: number): void {
    const [target, offset] = this.#locate(to, 0, this.bucketSize);
    const [source, sourceOffset] = this.#locate(from, 0, this.bucketSize);
    if (to !== from) target.copyFrom(source, offset, sourceOffset, this.bucketSize);
  }

  /** Gives the spare empty slab back to the pool too, and returns its bytes. */
  trim(): number {
    this.#requireOpen();
    return this.#slabs.shrink(0) * this.#slabBytes;
  }

  stats(): BucketPoolStats {
    this.#requireOpen();
    const { taken, available, count } = this.#slabs;
    return {
      takenBuckets: taken,
      peakTakenBuckets: this.#peakTaken,
      sharedBuckets: this.#references.shared,
      freeBuckets: available,
      slabs: count,
      slabBytes: count * this.#slabBytes,
      slabAllocations: this.#slabAllocations,
    };
  }

  /** Gives every slab back to the pool, taken buckets too. Harmless when repeated. */
  close(): void {
    this.#closed = true;
    this.#slabs.freeAll();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #slabsMissing(count: number): number {
    return Math.ceil(Math.max(count - this.#slabs.available, 0) / this.bucketsPerAlloc);
  }

  /** Adds all of the slabs or none. */
  #grow(count: number, quietly: boolean): boolean {
    const pool = this.#pool;
    const { budgets } = pool.admission;
    // Its slabs serve all of its users, so they must not sleep with just one.
    if ((budgets.current()?.residents ?? this.#residents) !== this.#residents) {
      return budgets.outside(() => this.#grow(count, quietly));
    }
    if (quietly && count * this.#slabBytes > pool.config.limit) return false;
    const idLimit = (this.#slabs.count + count) * this.bucketsPerAlloc;
    if (idLimit > MAX_BUCKETS) {
      throw makeError('INVALID_ARGUMENT', `A bucket pool holds at most ${MAX_BUCKETS} buckets.`);
    }
    const buffers: DeviceBuffer[] = [];
    try {
      while (buffers.length < count) {
        const buffer = pool[quietly ? 'tryAlloc' : 'alloc'](this.#slabBytes, this.#slabOptions);
        if (!buffer) return false;
        buffers.push(buffer);
      }
      this.#references.cover(idLimit);
      this.#slabs.add(buffers.splice(0));
    } finally {
      for (const buffer of buffers) buffer[Symbol.dispose]();
    }
    this.#slabAllocations += count;
    return true;
  }

  #locate(id: number, offset: Size, bytes: number): [DeviceBuffer, number] {
    this.#requireTaken(id);
    const start = offsetWithin(offset, bytes, this.bucketSize, 'a bucket');
    const slab = this.#slabs.of(id);
    return [slab.buffer, (id - slab.firstId) * this.stride + start];
  }

  #takenOnceEach(ids: unknown): Int32Array {
    const list = idsOf(ids);
    this.#requireOpen();
    this.#references.requireTakenOnceEach(list);
    return list;
  }

  #requireTaken(id: unknown): void {
    this.#requireOpen();
    this.#references.requireTaken(idOf(id));
  }

  #requireOpen(): void {
    if (this.#pool.closed) throw makeError('CLOSED', 'The pool is closed.');
    if (this.#closed) throw makeError('CLOSED', 'The bucket pool is closed.');
  }
}
