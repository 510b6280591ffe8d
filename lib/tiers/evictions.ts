import type { Entry } from './entry';
import type { Demand } from './policy';
import type { Tiers } from './tiers';

/** The evictions that make room for one set of tensors. */
export class Evictions {
  /** Tensors that stayed because the host tier is full. */
  readonly stuck = new Set<Entry>();
  private chosen: Entry[] = [];

  constructor(
    private readonly tiers: Tiers,
    private readonly step: number,
    private readonly choose: (demand: Demand) => Entry[],
    private readonly kept: ReadonlySet<Entry> = new Set(),
  ) {}

  private readonly mayLeave = (entry: Entry): boolean =>
    entry.users === 0 && entry.bytes > 0 && !this.kept.has(entry) && !this.stuck.has(entry);

  /** Chooses the victims, and tells whether there are any. */
  prepare(shortBytes: number, missingBytes: number): boolean {
    const { step, mayLeave } = this;
    const demand = { step, shortBytes: Math.max(shortBytes, 1), missingBytes, mayLeave };
    this.chosen = this.choose(demand).reverse();
    return this.chosen.length > 0;
  }

  /**
   * Tries the next victim, or gives false if there is none. One at a time, since each tensor that
   * comes in meanwhile leaves host memory that the next victim can have.
   */
  async next(shortBytes: number, missingBytes: number): Promise<boolean> {
    const planned = this.chosen.at(-1);
    if (!planned || !this.mayLeave(planned)) this.prepare(shortBytes, missingBytes);
    const victim = this.chosen.pop();
    if (victim && !(await this.tiers.evict(victim))) this.stuck.add(victim);
    return victim !== undefined;
  }
}
