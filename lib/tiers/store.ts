import { channel } from 'node:diagnostics_channel';
import { bytesOf, requireFunction } from '../base/arguments';
import { invalidArgument, makeError, quote } from '../base/errors';
import { Pool } from '../pool/pool';
import { parseSize, type Size } from '../base/size';
import { Entry } from './entry';
import { Loader } from './loader';
import {
  keyOf,
  keysOf,
  settingsOf,
  type TieredStoreOptions,
  type UseOptions,
  useOptionsOf,
} from './options';
import { Policy } from './policy';
import { hostShortage, requireCouldFit } from './shortage';
import { ledgerOf, statusOf, type TensorStatus, type TieredStoreStats } from './stats';
import type { StoredTensor } from './tensor';
import { Tiers } from './tiers';
import { Use } from './use';
import { Uses } from './uses';

const evictChannel = channel('vrampool:evict');

/** Named tensors that together exceed the device, kept there or in pinned host memory. */
export class TieredStore implements Disposable {
  readonly #tiers: Tiers;
  readonly #policy: Policy;
  readonly #loader: Loader;
  readonly #uses: Uses;

  /** The same as `pool.createTieredStore(options)`. */
  constructor(pool: Pool, options?: TieredStoreOptions) {
    Pool.of(pool);
    const settings = settingsOf(options, pool.device.integrated);
    pool.alloc(0, { stream: settings.stream, tag: settings.tag }).free(); // The pool judges both.
    if (pool.config.backend === 'simulated') {
      const message = 'The simulated backend holds no data, so it cannot have a tiered store.';
      throw makeError('INVALID_ARGUMENT', message);
    }
    if (pool.config.backend === 'cuda' && !pool.config.deviceWaits && !settings.stream) {
      const message = 'A store needs the stream option where deviceWaits is false.';
      throw makeError('INVALID_ARGUMENT', message);
    }
    const onMoved = (entry: Entry): void => {
      this.#policy.noteMove(entry);
      this.#uses.offer();
    };
    this.#tiers = new Tiers(pool, settings, onMoved, ({ key, byteLength }, copied) => {
      const policy = this.#policy.name;
      evictChannel.publish({ pool, store: this, key, bytes: byteLength, copied, policy });
    });
    this.#policy = new Policy(this.#tiers);
    this.#loader = new Loader(this.#tiers, this.#policy);
    this.#uses = new Uses(this.#tiers, this.#loader);
  }

  /**
   * Adds a tensor with a copy of `contents`, taken at once, or of the given size. A tensor without
   * contents reads as zeros, and takes no memory until its first use.
   */
  async add(key: string, contents: ArrayBufferView | Size): Promise<void> {
    const tiers = this.#tiers;
    const given = ArrayBuffer.isView(contents) ? bytesOf(contents) : undefined;
    if (!given && typeof contents === 'object') {
      throw invalidArgument('contents', 'a typed array, a Buffer, a DataView or a size', contents);
    }
    const entry = new Entry(keyOf(key), given?.length ?? parseSize(contents, 'contents'));
    tiers.requireOpen();
    requireCouldFit(tiers, entry.bytes);
    const bytes = given?.slice();
    await this.#change(async () => {
      if (tiers.entries.has(key)) {
        throw makeError('INVALID_ARGUMENT', `The store already has a tensor ${quote(key)}.`);
      }
      tiers.entries.set(key, entry);
      try {
        if (bytes?.length && !(await tiers.place(entry, bytes))) {
          throw hostShortage(tiers, bytes.length);
        }
      } catch (error) {
        tiers.entries.delete(key);
        throw error;
      }
    });
  }

  /**
   * Brings the tensors to the device, and keeps them there until `fn`, or its promise, ends. It
   * evicts idle tensors for them, and waits for other uses if it has to.
   */
  async use<const Keys extends readonly string[], T>(
    keys: Keys,
    fn: (tensors: { -readonly [I in keyof Keys]: StoredTensor }) => T,
    options?: UseOptions,
  ): Promise<Awaited<T>> {
    const names = keysOf(keys);
    requireFunction(fn);
    const { readOnly, ...patience } = useOptionsOf(options, names);
    this.#tiers.requireOpen();
    const use = new Use(this.#tiers, this.#policy, this.#loader, names);
    use.requirePossible();
    const run = (): T => fn(use.tensors(names, readOnly) as Parameters<typeof fn>[0]);
    return await this.#uses.run(use, patience, run);
  }

  /**
   * Runs one pass and records its uses and its other allocations. While later passes keep to that
   * order, the store evicts what is needed furthest ahead, and prefetches.
   */
  async warmUp<T>(pass: () => T): Promise<Awaited<T>> {
    requireFunction(pass);
    this.#tiers.requireOpen();
    if (this.#policy.name === 'warm-up') {
      throw makeError('INVALID_ARGUMENT', 'The store is already recording a warm-up pass.');
    }
    this.#policy.startRecording();
    let completed = false;
    try {
      await this.evict();
      const result = await pass();
      completed = true;
      return result;
    } finally {
      this.#policy.stopRecording(completed);
    }
  }

  /** Fills all of `view` from byte `offset` of the tensor, wherever that is. Nothing moves. */
  async read<View extends ArrayBufferView>(
    key: string,
    view: View,
    offset: Size = 0,
  ): Promise<View> {
    keyOf(key);
    const { length } = bytesOf(view);
    await this.#loader.moves.run(() => {
      const entry = this.#tiers.entryOf(key);
      return this.#tiers.read(entry, bytesOf(view), entry.offsetOf(offset, length));
    });
    return view;
  }

  /** Removes a tensor that is not in use, and tells whether the store had it. */
  async delete(key: string): Promise<boolean> {
    keyOf(key);
    return await this.#change(async () => {
      const entry = this.#tiers.entries.get(key);
      if (entry?.users) {
        throw makeError('INVALID_ARGUMENT', `The tensor ${quote(key)} is in use, so it stays.`);
      }
      if (entry) await this.#tiers.remove(entry);
      return entry !== undefined;
    });
  }

  /** Evicts idle tensors, by default all, until `size` has left the device. Gives the bytes. */
  async evict(size?: Size): Promise<number> {
    const bytes = size === undefined ? Infinity : parseSize(size);
    return await this.#loader.reclaim(bytes);
  }

  /** A tensor's tier and state, or undefined if the store does not have it. */
  status(key: string): TensorStatus | undefined {
    this.#tiers.requireOpen();
    const entry = this.#tiers.entries.get(keyOf(key));
    return entry && statusOf(entry);
  }

  stats(): TieredStoreStats {
    const { entries, settings, share, traffic } = this.#tiers;
    this.#tiers.requireOpen();
    return {
      tensors: entries.size,
      ...ledgerOf(entries.values()),
      hostLimitBytes: settings.hostLimit,
      policy: this.#policy.name,
      headroomBytes: share.headroom,
      waitingUses: this.#uses.waiting.size,
      prefetchedBytes: this.#loader.prefetchedBytes,
      ...traffic,
    };
  }

  /**
   * Rejects waiting calls and frees every tensor. A running use keeps its tensors until it ends.
   * Harmless when repeated.
   */
  close(): void {
    this.#uses.end();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** Runs a change to the set of tensors in its turn. */
  async #change<T>(task: () => Promise<T>): Promise<T> {
    const result = await this.#loader.moves.run(() => {
      this.#tiers.requireOpen();
      return task().finally(() => (this.#tiers.share.stranded = 0));
    });
    this.#uses.offer(true);
    return result;
  }
}
