import { notConstructible } from '../base/errors';
import type { BucketPoolOptions } from '../buckets/options';
import { LeakTracker } from '../inspect/leaks';
import { outsideThePool } from '../inspect/outside';
import { type Snapshot, toSnapshot } from '../inspect/snapshot';
import { summarize } from '../inspect/summary';
import { announcePool } from '../native/copies';
import { type PoolOptions, settingsInput } from '../native/options';
import { nativePools, type OpenedPool } from '../native/pools';
import { nativeStats } from '../native/stats';
import { Pool as BasePool } from '../pool/pool';
import type { TieredStoreOptions } from '../tiers/options';
import { BucketPool, TieredStore } from './lazy';

const OPENING = Symbol('opening');

/** A caching allocator on one device. Get the shared one with `getPool`, or use `createPool`. */
export class Pool extends BasePool {
  private constructor(key: symbol, opened: OpenedPool) {
    if (key !== OPENING) throw notConstructible('Pool', 'createPool(options) or getPool()');
    const forModel = (): boolean => this.admission.budgets.current()?.residents !== undefined;
    super(opened, opened.config.debug ? new LeakTracker(forModel) : undefined);
  }

  /** @internal */
  static wrap(opened: OpenedPool): Pool {
    announcePool(opened.shared ? opened.config.device : null);
    return new Pool(OPENING, opened);
  }

  /** Equal buckets with integer ids, for paged KV caches and hash tables. */
  createBucketPool(options: BucketPoolOptions): BucketPool {
    return new BucketPool(this, options);
  }

  /** Named tensors that together exceed the device, and spill to pinned host memory. */
  createTieredStore(options?: TieredStoreOptions): TieredStore {
    return new TieredStore(this, options);
  }

  /** A few lines for people: totals, buffers by size class and by tag, and models. */
  summary(): string {
    const map = nativeStats().memoryMap(this.id);
    return summarize(this.config, this.device, this.stats(), map, outsideThePool());
  }

  /** Every block of the pool, as JSON that PyTorch's memory_viz also opens. */
  snapshot(): Snapshot {
    return toSnapshot(nativeStats().memoryMap(this.id), this.config, this.stats().models);
  }
}

/** Opens a private pool, for this thread alone. Close it when done. */
export function createPool(options?: PoolOptions): Pool {
  const input = settingsInput(options);
  return Pool.wrap(nativePools().create(input));
}
