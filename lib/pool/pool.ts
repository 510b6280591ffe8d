import { channel } from 'node:diagnostics_channel';
import { nameOf, wholeNumberOf } from '../base/arguments';
import { invalidArgument, makeError } from '../base/errors';
import { parseSize, type Size } from '../base/size';
import type { PoolConfig } from '../native/options';
import { type DeviceInfo, nativePools, type OpenedPool } from '../native/pools';
import { inThisRealm } from '../native/realm';
import { nativeStats, type PoolStats } from '../native/stats';
import { Admission } from './admission/admission';
import type { AcquireOptions, AdmitOptions } from './admission/options';
import { Allocator } from './allocator';
import { DeviceBuffer } from './buffer';
import { runInContext } from './context';
import { countExternal, type ExternalMemory } from './external';
import { GraphMemory } from './graph';
import type { BufferTracker } from './link';
import { log } from './log';
import { type AllocOptions, runInScope, type Scope } from './scope';
import { nativeStreams, Stream } from './stream';
import { redeemToken, type TransferToken, unreceivedTokens } from './token';

const UNDECLARED_GRAPHS = 0;
const MAX_QUEUE_LIMIT = 65_536;

const growChannel = channel('vrampool:grow');
const outOfMemoryChannel = channel('vrampool:out-of-memory');

/** What the layers above build on. The class that users get, in lib/api, adds their methods. */
export abstract class Pool implements Disposable {
  readonly device: DeviceInfo;
  #config: PoolConfig;
  readonly #allocator: Allocator;
  readonly #admission: Admission;

  /** @internal */
  protected constructor(opened: OpenedPool, leaks: BufferTracker | undefined) {
    this.#config = inThisRealm(opened.config, Object.freeze);
    this.device = inThisRealm(opened.device, Object.freeze);
    this.#allocator = new Allocator(opened, leaks);
    this.#admission = new Admission(this.#allocator);
    nativePools().listen(opened.id, {
      grown: (bytes, reservedBytes) => {
        growChannel.publish({ pool: this, bytes, reservedBytes });
      },
      outOfMemory: (error) => {
        log(this, error.message);
        outOfMemoryChannel.publish({ pool: this, error });
      },
      queueWoken: () => {
        this.#admission.waiters.collect();
      },
    });
  }

  /**
   * The value, if it is a pool.
   * @internal
   */
  static of(value: unknown, name = 'pool'): Pool {
    if (typeof value === 'object' && value !== null && #allocator in value) return value;
    throw invalidArgument(name, 'a Pool', value);
  }

  get config(): PoolConfig {
    const limit = this.closed ? this.#config.limit : nativePools().limit(this.id);
    if (limit !== this.#config.limit) this.#config = Object.freeze({ ...this.#config, limit });
    return this.#config;
  }

  /**
   * For the addon's `managedPoolOf`. Never keep it: another pool gets it once this one closes.
   * @internal
   */
  get id(): number {
    return this.#allocator.id;
  }

  /** @internal */
  get closed(): boolean {
    return this.#allocator.closed;
  }

  /** @internal */
  get admission(): Admission {
    return this.#admission;
  }

  /** Allocates at once, or throws `ERR_VRAMPOOL_OUT_OF_MEMORY`. The contents are undefined. */
  alloc(size: Size, options?: AllocOptions): DeviceBuffer {
    return this.#allocator.alloc(size, options, false) as DeviceBuffer;
  }

  /** Like `alloc`, but gives null when there is no room. */
  tryAlloc(size: Size, options?: AllocOptions): DeviceBuffer | null {
    return this.#allocator.alloc(size, options, true);
  }

  free(buffer: DeviceBuffer): void {
    DeviceBuffer.of(buffer, this.#allocator).free();
  }

  /**
   * Counts memory that a library is about to take for itself against the limit, until `free`. The
   * pool gives that much back to the device if it must. Throws as `alloc` does.
   */
  external(size: Size, options?: { tag?: string }): ExternalMemory {
    return countExternal(this.#allocator, this.#admission.budgets.current(), size, options);
  }

  /** Runs `fn`, and frees what it allocated through the scope when it, or its promise, ends. */
  scope<T>(fn: (scope: Scope) => T): T {
    return runInScope(this.#allocator, fn);
  }

  /** Turns the token of `buffer.transfer()` into a buffer that this thread owns. */
  receive(token: TransferToken): DeviceBuffer {
    const buffer = this.takeBack(token);
    if (buffer) return buffer;
    throw makeError('FREED', 'The token was already received or taken back: each serves once.');
  }

  /** Like `receive`, but gives null if some thread has received the token. One of the two wins. */
  takeBack(token: TransferToken): DeviceBuffer | null {
    const taken = redeemToken(token, this.#allocator);
    return taken ? this.#allocator.adopt(taken.buffer, taken.byteLength, taken.tag) : null;
  }

  /** The tokens of a thread, by default this one, that none has received. It may have ended. */
  unreceived(threadId?: number): TransferToken[] {
    return unreceivedTokens(this.#allocator, threadId);
  }

  /** Waits in the pool's queue until all of the buffers fit together. */
  acquire(sizes: readonly Size[], options?: AcquireOptions): Promise<DeviceBuffer[]> {
    return this.#admission.acquire(sizes, options);
  }

  /**
   * Waits in the same queue for `size` bytes, and keeps them for `fn` until it ends. What `fn`
   * allocates, itself or through a runtime, draws on them. Buffers from the scope are freed at the end.
   */
  admit<T>(size: Size, fn: (scope: Scope) => T, options?: AdmitOptions): Promise<Awaited<T>> {
    return this.#admission.admit(size, fn, options);
  }

  /** Runs `fn`, and gives the size to `admit` it with: its own peak, with what it strands. */
  measure(fn: (scope: Scope) => unknown): Promise<number> {
    return this.#admission.measure(fn);
  }

  /**
   * Changes the limit, for all threads. A lower one trims at once and breaks no buffer. The promise
   * tells when the models that have to leave have done so.
   */
  setLimit(size: Size): Promise<void> {
    nativePools().setLimit(this.id, sizeOrShareText(size));
    const { budgets, waiters } = this.#admission;
    const evicted = waiters.makeRoom(0);
    // A model that the caller holds can leave only after the call.
    const evictRest = (): Promise<void> => budgets.outside(() => waiters.makeRoom(0));
    if (budgets.current()) evicted.then(evictRest).catch(() => undefined);
    return evicted;
  }

  /** Bounds the tag's buffers and budgets together, in all threads. Null lifts the bound. */
  setTagLimit(tag: string, size: Size | null): void {
    nameOf(tag, 'tag');
    const bytes = size === null ? 0 : parseSize(size);
    if (size !== null && bytes === 0) throw invalidArgument('size', 'above 0, or null', size);
    nativePools().setTagLimit(this.id, tag, bytes);
  }

  /** Sets how many requests may wait at once, over all threads. The default is 1024. */
  setQueueLimit(waiters: number): void {
    nativePools().setQueueLimit(this.id, wholeNumberOf(waiters, 'limit', MAX_QUEUE_LIMIT));
  }

  /** Raises the memory that the pool always holds to `size`, or to a share such as `'80%'`. */
  reserve(size: Size): void {
    nativePools().reserve(this.id, sizeOrShareText(size));
  }

  /** Like `reserve`, off the event loop. */
  async reserveAsync(size: Size): Promise<void> {
    await nativePools().reserveAsync(this.id, sizeOrShareText(size));
  }

  /** Gives idle memory above the reserve back to the device, and returns how many bytes. */
  trim(): number {
    return nativePools().trim(this.id);
  }

  /**
   * Runs `fn` with the GPU's primary context current on this thread, which your own driver calls on
   * the pool's addresses and streams need. Without a GPU it only calls `fn`.
   */
  withContext<T>(fn: () => T): T {
    return runInContext(this.#allocator, fn);
  }

  createStream(): Stream {
    return Stream.create(this.#allocator);
  }

  /** Wraps a `CUstream` made elsewhere, which must stay alive until the wrapper is closed. */
  adoptStream(handle: bigint | number): Stream {
    return Stream.adopt(this.#allocator, handle);
  }

  /**
   * Waits for the whole GPU, after which memory that other runtimes' streams have freed can be reused
   * or trimmed. It spoils any graph capture that the pool does not know of.
   */
  synchronize(): void {
    nativeStreams().synchronizeAll(this.id);
  }

  /**
   * Runs `fn`, in which you begin and end one CUDA graph capture on `stream`. What it allocates or
   * frees on the stream is not reused by others until the result is released.
   */
  capture(stream: Stream, fn: () => void): GraphMemory {
    return GraphMemory.capture(this.#allocator, stream, fn);
  }

  /** Releases the memory of all graphs that were captured outside `capture` and outside models. */
  releaseUndeclaredGraphs(): void {
    nativeStreams().releaseGraph(this.id, UNDECLARED_GRAPHS);
  }

  stats(): PoolStats {
    return inThisRealm(nativeStats().stats(this.id, true));
  }

  /** Sets each peak of the memory statistics to its current figure. */
  resetPeaks(): void {
    nativeStats().resetPeaks(this.id);
  }

  /**
   * Throws if an invariant of the allocator is broken.
   * @internal
   */
  validate(): void {
    nativeStats().validate(this.id);
  }

  /**
   * Waits for running copies, rejects waiters and gives all memory back, live buffers too.
   * Harmless when repeated. The shared pool cannot be closed.
   */
  close(): void {
    if (this.#allocator.closed) return;
    this.#allocator.close();
    this.#admission.waiters.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

function sizeOrShareText(size: unknown): string {
  return typeof size === 'string' && size.includes('%') ? size : String(parseSize(size));
}
