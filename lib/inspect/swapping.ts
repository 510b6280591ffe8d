// The warning for a thread whose models spend much of their time moving.
import { attempt, quoteName, warn } from '../base/errors';
import { sum } from '../base/numbers';
import { formatSize } from '../base/size';
import { type MemberStatus, nativeGroups } from '../native/groups';
import type { PoolStats } from '../native/stats';

const WINDOW_MS = 60_000;
const MOST_MS = WINDOW_MS / 10;
const NAMED_MODELS = 8;

interface Source {
  readonly closed: boolean;
  readonly config: { readonly pageSize: number };
  stats(): PoolStats;
}

interface Stretch {
  from: number;
  to: number;
}

/** What the other members would hold with all their models awake. */
function neededByOthers({ group }: PoolStats): number {
  if (!group || group.members.length === 1) return 0;
  const all = attempt(() => nativeGroups().status(group.name));
  const members = Array.isArray(all) ? all.find((one) => one.device === group.device)?.members : [];
  const isOwn = ({ pid, reservedBytes }: MemberStatus): boolean =>
    pid === process.pid && reservedBytes === group.members[0]?.reservedBytes;
  const own = members?.find(isOwn) ?? members?.find(({ pid }) => pid === process.pid);
  const needOf = ({ keptBytes, models }: MemberStatus): number =>
    keptBytes +
    sum(models.map((one) => one.savedBytes + one.budgetBytes + (one.pinned ? 0 : one.deviceBytes)));
  return sum((members ?? []).filter((member) => member !== own).map(needOf));
}

/** One pool's moves in the last minute. */
class Moves {
  /** In order and apart, so that moves which overlap count once. */
  private readonly stretches: Stretch[] = [];
  private totalMs = 0;
  private readonly lastMoved = new Map<string, number>();
  /** The size of each model that has been unloaded, which its next load shows. */
  private readonly reloaded = new Map<string, number>();

  constructor(private readonly pool: Source) {}

  /** Gives the time spent in the last minute. A first load is no swap. */
  note(model: string, event: string, durationMs: number, now: number): number {
    if (event === 'close') {
      this.lastMoved.delete(model);
      this.reloaded.delete(model);
    } else if (event !== 'load' || this.reloaded.has(model)) {
      if (event === 'unload' && !this.reloaded.has(model)) this.reloaded.set(model, 0);
      if (event === 'load' && this.reloaded.get(model) === 0) {
        this.reloaded.set(model, this.pool.stats().models[model]?.residentBytes ?? 0);
      }
      this.lastMoved.set(model, now);
      this.add({ from: now - durationMs, to: now });
    }
    return this.spentSince(now - WINDOW_MS);
  }

  describe(spentMs: number, now: number): string {
    const stats = this.pool.stats();
    const { pageSize } = this.pool.config;
    const inPages = (bytes: number): number => Math.ceil(bytes / pageSize) * pageSize;
    const moved = [...this.lastMoved].flatMap(([name, at]) => (at > now - WINDOW_MS ? name : []));
    const models = Object.entries(stats.models);
    const ofModels = sum(models.map(([, model]) => model.residentBytes + model.runningBytes));
    const needs = models.map(([name, { state, residentBytes, savedBytes, budgetBytes }]) => {
      if (state !== 'awake' && !moved.includes(name)) return 0;
      const bytes = Math.max(residentBytes + savedBytes, this.reloaded.get(name) ?? 0);
      return inPages(bytes) + inPages(budgetBytes);
    });
    const buffers = Math.max(stats.allocatedBytes - ofModels, 0) + stats.externalBytes;
    const need = sum(needs) + inPages(buffers) + neededByOthers(stats);
    const limit = stats.group?.limitBytes ?? stats.limitBytes;

    const names = moved.slice(0, NAMED_MODELS).map(quoteName).join(', ');
    const more = moved.length > NAMED_MODELS ? ` and ${moved.length - NAMED_MODELS} more` : '';
    const beside = (stats.group?.members.length ?? 1) > 1 ? " with the other members' models" : '';
    const advice =
      need > limit
        ? `The limit (VRAMPOOL_LIMIT) is ${formatSize(limit)}.`
        : `The limit is ${formatSize(limit)}, so look for a short idleMs, calls of sleep(), ` +
          'large requests, or another program on the device.';
    return (
      `This process spent ${(spentMs / 1000).toFixed(1)} s of the last minute swapping models: ` +
      `${names}${more}. They would fit together${beside} in ${formatSize(need)}. ${advice}`
    );
  }

  private add(stretch: Stretch): void {
    let last: Stretch | undefined;
    while ((last = this.stretches.at(-1)) && last.to >= stretch.from) {
      this.stretches.pop();
      this.totalMs -= last.to - last.from;
      stretch.from = Math.min(stretch.from, last.from);
    }
    this.stretches.push(stretch);
    this.totalMs += stretch.to - stretch.from;
  }

  private spentSince(start: number): number {
    let first: Stretch | undefined;
    while ((first = this.stretches[0]) && first.from < start) {
      this.totalMs -= Math.min(first.to, start) - first.from;
      first.from = start;
      if (first.to <= start) this.stretches.shift();
    }
    return this.totalMs;
  }
}

const movesByPool = new WeakMap<Source, Moves>();
let warned = false;

/** Takes each event of the `vrampool:model` channel, as it ends. */
export function watchSwapping(pool: Source, model: string, event: string, ms: number): void {
  if (warned || pool.closed) return;
  const moves = movesByPool.get(pool) ?? new Moves(pool);
  movesByPool.set(pool, moves);
  const now = performance.now();
  const spentMs = moves.note(model, event, ms, now);
  if (spentMs <= MOST_MS) return;
  warned = true;
  warn(moves.describe(spentMs, now));
}
