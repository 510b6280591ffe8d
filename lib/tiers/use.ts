import { type Entry, totalBytes } from './entry';
import type { Loader } from './loader';
import type { Policy } from './policy';
import { requireCouldFit } from './shortage';
import { StoredTensor } from './tensor';
import type { Tiers } from './tiers';

/** The tensors of one use. */
export class Use {
  ended = false;
  private readonly keys: string[];
  private taken: Entry[] = [];
  private noted = false;

  constructor(
    private readonly tiers: Tiers,
    private readonly policy: Policy,
    private readonly loader: Loader,
    keys: readonly string[],
  ) {
    this.keys = [...new Set(keys)];
  }

  get bytes(): number {
    return Math.min(totalBytes(this.known()), this.tiers.pool.config.limit);
  }

  /** Refuses what no wait can help, unless an `add` or a `delete` may still change that. */
  requirePossible(): void {
    if (this.loader.moves.idle) requireCouldFit(this.tiers, totalBytes(this.entries()));
  }

  /** Takes the tensors at once if nothing has to move. */
  tryNow(overtaking: boolean): boolean {
    // Passing a use that is being loaded would break the recorded order.
    if (overtaking && this.policy.name !== 'lru') return false;
    const entries = this.known();
    if (entries.length < this.keys.length || !this.loader.ready(entries)) return false;
    this.take(entries);
    return true;
  }

  /** After a shortage: what others must give up, or 0 if a limit of the store is in the way. */
  lack(): number {
    const { idle, pool, share } = this.tiers;
    const own = this.known().filter(({ users }) => users === 0);
    const short = totalBytes(own) - idle.bytes - share.space().inPool;
    return short > -pool.config.pageSize ? Math.max(short, 1) : 0;
  }

  /** Brings the tensors in and takes them, or gives the shortage and keeps nothing. */
  bringIn(): Promise<Error | undefined> {
    return this.loader.moves.run(async () => {
      const entries = this.entries();
      this.take(entries);
      let kept = false;
      try {
        const shortage = await this.loader.bringIn(entries);
        this.tiers.requireOpen();
        kept = !shortage;
        return shortage;
      } finally {
        if (!kept) this.letGo();
      }
    });
  }

  tensors(keys: readonly string[], readOnly: ReadonlySet<string>): StoredTensor[] {
    const { tiers } = this;
    return keys.map(
      (key) => new StoredTensor(tiers.entryOf(key), tiers.kernels, readOnly.has(key), this),
    );
  }

  release(): void {
    this.ended = true;
    for (const entry of this.taken) this.tiers.kernels.markEnd(entry);
    this.letGo();
  }

  private entries(): Entry[] {
    return this.keys.map((key) => this.tiers.entryOf(key));
  }

  private known(): Entry[] {
    return this.keys.flatMap((key) => this.tiers.entries.get(key) ?? []);
  }

  private take(entries: Entry[]): void {
    if (!this.noted) this.policy.noteUse(this.keys);
    this.noted = true;
    this.taken = entries;
    for (const entry of entries) this.tiers.addUsers(entry, 1);
  }

  private letGo(): void {
    const entries = this.taken.splice(0);
    for (const entry of entries) this.tiers.addUsers(entry, -1);
    if (this.tiers.closed) this.tiers.close(entries);
  }
}
