import type { OutOfMemoryError } from '../base/errors';
import { type Entry, totalBytes } from './entry';
import { Evictions } from './evictions';
import type { Policy } from './policy';
import { deviceShortage, hostShortage } from './shortage';
import { TaskChain } from './task-chain';
import type { Tiers } from './tiers';

/** Brings tensors to the device, on demand or ahead of it, and evicts others for them. */
export class Loader {
  /** Everything that moves, adds or removes a tensor runs here. */
  readonly moves = new TaskChain();
  prefetchedBytes = 0;

  constructor(
    private readonly tiers: Tiers,
    private readonly policy: Policy,
  ) {}

  /** Whether a use of these tensors needs nothing moved. */
  ready(wanted: readonly Entry[]): boolean {
    const { share } = this.tiers;
    if (this.policy.name === 'warm-up') return false;
    if (!wanted.every(({ onDevice, leaving }) => onDevice && !leaving)) return false;
    return share.headroom === 0 || !share.space().cramped;
  }

  /** In `moves`, for tensors that are marked as in use. Gives the shortage if they do not fit. */
  async bringIn(wanted: readonly Entry[]): Promise<OutOfMemoryError | undefined> {
    const { tiers } = this;
    const missing = wanted.filter(({ onDevice }) => !onDevice);
    const bytes = totalBytes(missing);
    if (bytes > 0 && bytes > tiers.share.space().free + tiers.idle.bytes)
      return deviceShortage(tiers, bytes);
    // How much the pass allocates is not known yet, so it gets all the room there is.
    if (this.policy.name === 'warm-up') await this.evict(Infinity);

    const evictions = new Evictions(tiers, this.policy.victims);
    if (!(await this.fetch(missing, evictions, true))) {
      const [stuck] = evictions.stuck;
      const left = totalBytes(missing.filter(({ onDevice }) => !onDevice));
      return stuck ? hostShortage(tiers, stuck.byteLength) : deviceShortage(tiers, left);
    }
    while (tiers.share.headroom > 0) {
      const { cramped, spare } = tiers.share.space();
      if (!cramped || !(await evictions.next(-spare))) break;
    }
    return undefined;
  }

  reclaim(bytes: number): Promise<number> {
    return this.moves.run(() => {
      this.tiers.requireOpen();
      return this.evict(bytes);
    });
  }

  /** Starts on the tensors of the pass's next step, if nothing else is moving. */
  prefetch(): void {
    const { tiers } = this;
    const upcoming = this.policy.followed?.upcoming;
    if (!upcoming || !this.moves.idle || tiers.closed) return;
    const missing = upcoming
      .flatMap((key) => tiers.entries.get(key) ?? [])
      .filter(({ onDevice }) => !onDevice);
    if (missing.length === 0) return;
    // Fixed now, so that what moves does not depend on when the running uses end.
    const evictions = new Evictions(tiers, this.policy.victimsForPrefetch, tiers.releases);
    // A task that declines at once must leave `moves` idle for the next chance to prefetch.
    const { spare } = tiers.share.space();
    const missingBytes = totalBytes(missing);
    if (spare < missingBytes && !evictions.prepare(missingBytes - spare)) return;
    // The use itself tries again, and reports the failure if it lasts.
    this.moves.run(() => this.fetch(missing, evictions, false)).catch(() => undefined);
  }

  /** In `moves`. Evicts idle tensors until `bytes` have left, and gives how many did. */
  private async evict(bytes: number): Promise<number> {
    const { share } = this.tiers;
    const before = share.heldBytes;
    const left = (): number => bytes - (before - share.heldBytes);
    const evictions = new Evictions(this.tiers, this.policy.victims);
    while (left() > 0 && (await evictions.next(left())));
    return before - share.heldBytes;
  }

  /** Only what is `needed` now may take the room of the pass's other allocations. */
  private async fetch(missing: Entry[], evictions: Evictions, needed: boolean): Promise<boolean> {
    const { tiers } = this;
    const { share } = tiers;
    let missingBytes = totalBytes(missing);
    for (const entry of missing) {
      for (;;) {
        const { spare } = share.space();
        if (spare >= entry.bytes) {
          if (await this.takeLeavingHeadroom(entry)) break;
          share.noteStranded(spare - entry.bytes);
        }
        if (await evictions.next(missingBytes - spare)) continue;
        if (needed && Math.max(share.space().free, 0) >= entry.bytes && (await tiers.take(entry)))
          break;
        return false;
      }
      await tiers.load(entry);
      if (!needed && entry.host) this.prefetchedBytes += entry.byteLength;
      missingBytes -= entry.bytes;
    }
    return true;
  }

  private async takeLeavingHeadroom(entry: Entry): Promise<boolean> {
    const { share } = this.tiers;
    if (!(await this.tiers.take(entry))) return false;
    if (share.headroom === 0 || !share.space().cramped) return true;
    share.give(entry);
    return false;
  }
}
