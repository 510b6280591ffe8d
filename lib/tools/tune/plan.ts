// Completes a choice of the allocator's knobs with a limit and a reserve, and measures the whole.
import { findMinCapacity, LARGEST_LIMIT, roundUp } from '../trace/min-capacity';
import { REPEATABLE, replay, type OptionTexts, type ReplayResult } from '../trace/replay';
import type { Trace } from '../trace/trace';

const MiB = 2 ** 20;
/** A server repeats its work, and a warm pool is laid out differently from a cold one. */
const PASSES_TO_SURVIVE = 3;
const STEP = 1.02;

export interface Knobs {
  pageSize: string;
  bucketsPerAlloc: string;
  maxSplitSize: string;
  /** Reserve the whole limit, not only what the trace needs. Segments then start as one. */
  reserveAll: boolean;
}

export interface Goal {
  trace: Trace;
  /** The options that are not searched. */
  fixed: OptionTexts;
  /** The limit now in force, which a plan exceeds only if it must. */
  ceiling: number;
  /** The share to add to the smallest limit that completes. */
  headroom: number;
  /** The ceiling cannot hold all the models, so the plan takes as much of it as works. */
  takesTurns: boolean;
}

export interface Plan {
  knobs: Knobs;
  options: OptionTexts;
  minCapacityBytes: number;
  /** One pass with exactly `options`. */
  result: ReplayResult;
}

/** Exact, unlike formatSize: every size here is a whole number of pages. */
export function sizeText(bytes: number): string {
  if (bytes === 0) return '0';
  return bytes % (1024 * MiB) === 0 ? `${bytes / MiB / 1024}GiB` : `${bytes / MiB}MiB`;
}

function* limitsToTry({ ceiling, headroom, takesTurns }: Goal, least: number): Generator<number> {
  const unit = least < 1024 * MiB ? 2 * MiB : 16 * MiB;
  // A limit at which one more model just fits leaves no room for a first lease, which has no budget.
  for (
    let limit = ceiling;
    takesTurns && limit >= least;
    limit = roundUp(limit / STEP, unit) - unit
  ) {
    yield limit;
  }
  let limit = roundUp(least * (1 + headroom), unit);
  if (least <= ceiling) limit = Math.min(limit, ceiling);
  while (limit <= LARGEST_LIMIT) {
    yield limit;
    const next = roundUp(limit * STEP, unit);
    limit = limit < ceiling ? Math.min(next, ceiling) : next;
  }
}

function optionsOf(goal: Goal, { pageSize, bucketsPerAlloc, maxSplitSize }: Knobs): OptionTexts {
  return { ...goal.fixed, pageSize, bucketsPerAlloc, maxSplitSize, ...REPEATABLE };
}

/**
 * A reserve comes in smaller automatic pages than growth does. So a search must have the plan's
 * reserve, and models that take turns get none, since each page costs them at every swap.
 */
function hasAutomaticPages({ fixed }: Goal, { pageSize }: Knobs): boolean {
  return fixed.layout === 'pages' && pageSize === 'auto';
}

function servesRefusals({ takesTurns, trace, ceiling }: Goal): boolean {
  return !takesTurns && trace.peakDemandBytes <= ceiling;
}

/** Null if no limit will do, or if `atMost` will not. */
export function capacityFor(goal: Goal, knobs: Knobs, atMost?: number): number | null {
  return findMinCapacity(goal.trace, optionsOf(goal, knobs), {
    scanPoints: 16,
    withRefusals: servesRefusals(goal),
    reserveAll:
      knobs.reserveAll || (hasAutomaticPages(goal, knobs) && !goal.takesTurns && !goal.trace.parts),
    atMost,
  });
}

function serves(goal: Goal, { completed, refusals }: ReplayResult): boolean {
  return completed && (!servesRefusals(goal) || refusals.allFit);
}

/** Undefined if that limit will not do for one pass. */
export function planAt(
  goal: Goal,
  knobs: Knobs,
  limit: number,
): Omit<Plan, 'minCapacityBytes'> | undefined {
  const { trace } = goal;
  const base = optionsOf(goal, knobs);
  const limited = { ...base, limit: sizeText(limit), reserve: knobs.reserveAll ? '100%' : '0' };
  const trial = replay(trace, limited);
  const grown = serves(goal, trial) ? trial.peakReservedBytes : trial.config.limit;
  // Each member of a group would keep a reserve for itself.
  const unreserved = trace.parts ?? (goal.takesTurns && hasAutomaticPages(goal, knobs));
  const reserve = sizeText(unreserved ? 0 : grown);
  const options = { ...base, limit: sizeText(trial.config.limit), reserve };
  const result = replay(trace, options);
  return serves(goal, result) ? { knobs, options, result } : undefined;
}

/** This is the dearest test of a plan, so it comes last. */
export function survives(goal: Goal, { options }: Pick<Plan, 'options'>): boolean {
  return serves(goal, replay(goal.trace, options, { repeat: PASSES_TO_SURVIVE }));
}

/** Gives undefined if no limit will do, if `atMost` will not, or if the plan is not wanted. */
export function planFor(
  goal: Goal,
  knobs: Knobs,
  atMost?: number,
  isWanted: (plan: Plan) => boolean = () => true,
): Plan | undefined {
  const minCapacityBytes = capacityFor(goal, knobs, atMost);
  if (minCapacityBytes === null) return undefined;
  for (const limit of limitsToTry(goal, minCapacityBytes)) {
    const tried = planAt(goal, knobs, limit);
    if (!tried) continue;
    const plan = { ...tried, minCapacityBytes };
    if (!isWanted(plan)) return undefined;
    if (survives(goal, plan)) return plan;
  }
  return undefined;
}
