// Searches the settings for a trace, one knob at a time, starting from the defaults.
import { progress } from '../progress';
import { findMinCapacity } from '../trace/min-capacity';
import { REPEATABLE, replay, type OptionTexts, type ReplayResult } from '../trace/replay';
import type { Trace } from '../trace/trace';
import { capacityFor, planAt, planFor, survives, type Goal, type Knobs, type Plan } from './plan';

export const DEFAULT_KNOBS = { pageSize: 'auto', bucketsPerAlloc: '512', maxSplitSize: 'off' };

const PAGE_MEBIBYTES = [2, 4, 8, 16, 32, 64];
const PAGE_SIZES = PAGE_MEBIBYTES.map((size) => ({ pageSize: `${size}MiB` }));
const SPLIT_SIZES = [32, 128, 256, 512].map((size) => ({ maxSplitSize: `${size}MiB` }));
const BUCKET_COUNTS = [16, 64, 2048, 8192].map((count) => ({ bucketsPerAlloc: String(count) }));

// A smaller gain is an accident of one recording, and not worth a setting.
const MEMORY_GAIN = { share: 0.01, bytes: 4 * 2 ** 20 };
const CALLS_GAIN = { share: 0.25, calls: 100 };
/** What fewer driver calls may cost in memory. */
const MEMORY_COST = 0.005;

export interface Tuning {
  before: { result: ReplayResult; minCapacityBytes: number | null };
  /** Undefined if no limit will do. */
  after: Plan | undefined;
  /** The plan stays within the limit now in force. */
  fits: boolean;
  /** That limit does not hold all the models at once. */
  takesTurns: boolean;
  defaultsAreBest: boolean;
}

/** The driver calls that requests wait for, as opposed to those at start-up. */
export function servingCalls({ driverCalls, startupDriverCalls }: ReplayResult): number {
  return driverCalls - startupDriverCalls;
}

function fits(plan: Plan, ceiling: number): boolean {
  return plan.result.config.limit <= ceiling;
}

function smallEnoughToWin({ minCapacityBytes: bytes }: Plan): number {
  return bytes - Math.max(MEMORY_GAIN.bytes, MEMORY_GAIN.share * bytes);
}

/** The most that a rival may need. `least` is the smallest need of the plans accepted so far. */
function budgetOfRival(best: Plan, least: number, ceiling: number): number {
  const forFewerCalls =
    servingCalls(best.result) >= CALLS_GAIN.calls ? least * (1 + MEMORY_COST) : 0;
  return Math.max(smallEnoughToWin(best), forFewerCalls, fits(best, ceiling) ? 1 : ceiling);
}

function savesCalls(plan: Pick<Plan, 'result'>, best: Plan): boolean {
  const calls = servingCalls(best.result);
  return calls - servingCalls(plan.result) >= Math.max(CALLS_GAIN.calls, CALLS_GAIN.share * calls);
}

function beats(plan: Plan, best: Plan, least: number, ceiling: number): boolean {
  if (fits(plan, ceiling) !== fits(best, ceiling)) return fits(plan, ceiling);
  if (plan.minCapacityBytes <= smallEnoughToWin(best)) return true;
  return plan.minCapacityBytes <= least * (1 + MEMORY_COST) && savesCalls(plan, best);
}

/** Each page costs driver calls at every swap, so this takes the largest that cause no more. */
function withLargerPages(goal: Goal, best: Plan): Plan {
  const { config, movedBytes } = best.result;
  for (const mebibytes of PAGE_MEBIBYTES.toReversed()) {
    const pageBytes = mebibytes * 2 ** 20;
    if (pageBytes <= config.pageSize || pageBytes > config.limit) continue;
    const plan = planAt(goal, { ...best.knobs, pageSize: `${mebibytes}MiB` }, config.limit);
    if (!plan || plan.result.movedBytes > movedBytes) continue;
    if (!savesCalls(plan, best)) break;
    if (!survives(goal, plan)) continue;
    const { limit } = plan.result.config;
    return { ...plan, minCapacityBytes: Math.min(capacityFor(goal, plan.knobs) ?? limit, limit) };
  }
  return best;
}

function search(goal: Goal): Plan | undefined {
  const { ceiling } = goal;
  const changes: Partial<Knobs>[] = [
    ...(goal.fixed.layout === 'pages' ? PAGE_SIZES : [{ reserveAll: !goal.trace.parts }]),
    ...SPLIT_SIZES,
    ...BUCKET_COUNTS,
  ];
  let best = planFor(goal, { ...DEFAULT_KNOBS, reserveAll: false });
  if (!best) return undefined;
  let least = best.minCapacityBytes;
  for (const [index, change] of changes.entries()) {
    if (goal.takesTurns && fits(best, ceiling)) break;
    progress.update('Tuning', (index + 1) / (changes.length + 1));
    const holder: Plan = best;
    const budget = budgetOfRival(holder, least, ceiling);
    const wins = (rival: Plan): boolean => beats(rival, holder, least, ceiling);
    const plan = planFor(goal, { ...holder.knobs, ...change }, budget, wins);
    if (!plan) continue;
    best = plan;
    least = Math.min(least, plan.minCapacityBytes);
  }
  return goal.takesTurns ? withLargerPages(goal, best) : best;
}

/** Models take turns only if they cannot all stay within the ceiling, and if that needs less. */
function choose(
  goal: Omit<Goal, 'trace' | 'takesTurns'>,
  trace: Trace,
): Pick<Tuning, 'after' | 'takesTurns'> {
  const searchWith = (takesTurns: boolean): Plan | undefined =>
    search({ ...goal, trace: { ...trace, evicts: takesTurns }, takesTurns });
  const maySleep = trace.models.length > 0 && goal.fixed.layout === 'pages';
  const mustSleep = maySleep && trace.peakLiveBytes > goal.ceiling;
  let inTurns = mustSleep ? searchWith(true) : undefined;
  if (inTurns && fits(inTurns, goal.ceiling)) return { after: inTurns, takesTurns: true };

  const awake = searchWith(false);
  if (!awake || fits(awake, goal.ceiling)) return { after: awake, takesTurns: false };
  if (maySleep && !mustSleep) inTurns = searchWith(true);
  const takesTurns = inTurns !== undefined && inTurns.minCapacityBytes < awake.minCapacityBytes;
  return { after: takesTurns ? inTurns : awake, takesTurns };
}

/** `current` holds the settings to compare with; its layout stays, and its limit is a ceiling. */
export function tune(recorded: Trace, current: OptionTexts, headroom: number): Tuning {
  // Most recorded sleeps came of the limit that the trace was recorded under.
  const trace = { ...recorded, asRecorded: false };
  progress.update('Tuning', 0);
  const result = replay(trace, { ...current, ...REPEATABLE });
  const before = { result, minCapacityBytes: findMinCapacity(trace, current) };
  const { layout, limit: ceiling } = result.config;

  const { after, takesTurns } = choose({ fixed: { layout }, ceiling, headroom }, trace);
  if (!after) return { before, after, fits: false, takesTurns, defaultsAreBest: false };
  const chosen = after.options;
  const defaultsAreBest = Object.entries(DEFAULT_KNOBS).every(([knob, is]) => chosen[knob] === is);
  return { before, after, fits: fits(after, ceiling), takesTurns, defaultsAreBest };
}
