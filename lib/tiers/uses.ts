import { isOutOfMemory, makeError, VrampoolError } from '../base/errors';
import { Flag, Kind, native, type Notice, type Outcome } from '../pool/admission/binding';
import type { Patience } from '../pool/admission/patience';
import type { Evictable } from '../pool/admission/waiters';
import type { Loader } from './loader';
import type { Tiers } from './tiers';
import type { Use } from './use';

/** A store's link to the pool's queue: its uses wait there, and its idle tensors are on offer. */
export class Uses implements Evictable {
  readonly waiting = new Set<Use>();
  private readonly id: number;
  /** Why the latest try of each waiting use failed. */
  private readonly refusals = new Map<Use, Error>();
  private readonly running = new WeakSet<object>();

  constructor(
    private readonly tiers: Tiers,
    private readonly loader: Loader,
  ) {
    this.id = native().defineStore(tiers.pool.id);
    tiers.pool.admission.waiters.evictables.set(this.id, this);
  }

  async run<T>(use: Use, patience: Patience, fn: () => T): Promise<Awaited<T>> {
    const { budgets } = this.tiers.pool.admission;
    patience.signal?.throwIfAborted();
    const work = budgets.inner(await this.wait(use, patience));
    this.running.add(work);
    try {
      this.prefetchIfQuiet();
      return await budgets.enter(work, fn);
    } finally {
      this.release(use);
      budgets.release(work);
      this.prefetchIfQuiet();
    }
  }

  /** To be called when tensors have become idle or busy. `changed` has refused uses tried again. */
  offer(changed = false): void {
    const { closed, idle, idleDirty, pool } = this.tiers;
    const percentDirty = Math.round((100 * idleDirty.bytes) / Math.max(idle.bytes, 1));
    if (!closed && !pool.closed)
      native().offer(pool.id, this.id, idle.bytes, percentDirty, changed);
  }

  onNotice({ amount }: Notice): void {
    void this.evict(amount);
  }

  end(): void {
    this.tiers.close();
    const { pool } = this.tiers;
    const { waiters } = pool.admission;
    if (!waiters.evictables.delete(this.id)) return;
    waiters.rejectWork(this.id, this.tiers.closedError());
    if (!pool.closed) native().close(pool.id, this.id);
  }

  private async wait(use: Use, patience: Patience): Promise<Outcome> {
    const { budgets, waiters } = this.tiers.pool.admission;
    const mayPass = this.refusals.size === 0 || this.running.has(budgets.parent() ?? this);
    const ready = mayPass && use.tryNow(this.waiting.size > 0);
    if (ready) this.offer();
    else this.waiting.add(use);
    const tensors = { attempt: () => this.attempt(use), release: () => this.release(use) };
    try {
      const flags = ready ? Flag.Ready : 0;
      const request = { kind: Kind.Use, sizes: [use.bytes], flags, evictable: this.id, tensors };
      return await waiters.wait(request, patience);
    } catch (error) {
      if (ready) this.release(use);
      throw this.explained(error, use, patience.timeout);
    } finally {
      this.waiting.delete(use);
      this.refusals.delete(use);
    }
  }

  private async attempt(use: Use): Promise<number | undefined> {
    const shortage = await use.bringIn();
    this.offer();
    if (!shortage) return undefined;
    if (this.waiting.has(use)) this.refusals.set(use, shortage);
    return use.lack();
  }

  /** Only the store knows which of its limits a use has met. */
  private explained(error: unknown, use: Use, timeout: number): unknown {
    const [first] = this.refusals.values();
    const cause = this.refusals.get(use) ?? first;
    if (cause && isOutOfMemory(error)) return cause;
    if (!cause || !(error instanceof VrampoolError) || error.code !== 'ERR_VRAMPOOL_TIMEOUT') {
      return error;
    }
    const message = `Other uses left no room within ${timeout} ms:\n${cause.message}`;
    return makeError('TIMEOUT', message, { cause });
  }

  private release(use: Use): void {
    use.release();
    this.offer();
  }

  private async evict(bytes: number): Promise<void> {
    // A failed eviction loses nothing, and the store's own next call reports a lasting failure.
    const freed = await this.loader.reclaim(bytes).catch(() => 0);
    const { closed, pool } = this.tiers;
    if (!closed) native().endEviction(pool.id, this.id, freed > 0);
  }

  private prefetchIfQuiet(): void {
    if (this.waiting.size === 0) this.loader.prefetch();
  }
}
