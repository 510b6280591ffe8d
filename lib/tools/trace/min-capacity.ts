// Searches for the smallest limit under which a trace completes.
import { VrampoolError } from '../../base/errors';
import { REPEATABLE, replay, type OptionTexts } from './replay';
import type { Trace } from './trace';

const SMALLEST_PAGE = 2 ** 21;
const LARGEST_PAGE = 2 ** 30;
export const LARGEST_LIMIT = 2 ** 44;
/** The answer is usually within a few pages of the live bytes, where trying each one is exact. */
const SINGLE_STEPS = 8;
const SCAN_STEP = 0.002;

export interface SearchOptions {
  /** The most limits to try below the one that bisection finds. */
  scanPoints?: number;
  /** The recorded refusals must fit too. */
  withRefusals?: boolean;
  /** Each pool reserves its whole limit. */
  reserveAll?: boolean;
  /** Give up at once unless this limit completes. */
  atMost?: number;
  onTry?: (limit: number) => void;
}

interface Attempt {
  /** Rounded down to `pageSize`, the smallest page. */
  limit: number;
  pageSize: number;
  completed: boolean;
}

export function roundUp(bytes: number, unit: number): number {
  return Math.ceil(bytes / unit) * unit;
}

/**
 * A cold pass on the simulated device, with a new pool for each limit, since the automatic page
 * size follows the limit. Gives null if no limit will do.
 */
export function findMinCapacity(
  trace: Trace,
  options: OptionTexts,
  { scanPoints = 256, withRefusals = false, reserveAll = false, atMost, onTry }: SearchOptions = {},
): number | null {
  const evicts = trace.models.length > 0 && trace.evicts;
  const live = withRefusals ? trace.peakDemandBytes : trace.peakLiveBytes;
  const needed = Math.max(evicts ? 0 : live, trace.peakBudgetBytes);

  function play(bytes: number): Attempt {
    const reserve = reserveAll ? '100%' : '0';
    const settings = { ...options, ...REPEATABLE, reserve, limit: String(bytes) };
    try {
      const { config, completed, refusals } = replay(trace, settings);
      const { limit, pageSize } = config;
      onTry?.(limit);
      const served = !withRefusals || (limit >= needed && refusals.allFit);
      return { limit, pageSize, completed: completed && served };
    } catch (error) {
      // A limit below a chosen page size is refused. Page sizes are powers of two.
      const refused = error instanceof VrampoolError && error.code === 'ERR_VRAMPOOL_CONFIG';
      if (!refused || bytes >= LARGEST_PAGE) throw error;
      return play(2 ** (Math.floor(Math.log2(bytes)) + 1));
    }
  }
  // The search often ends at the limit that it tried first.
  const attempts = new Map<number, Attempt>();
  function attempt(bytes: number): Attempt {
    const tried = attempts.get(bytes) ?? play(bytes);
    attempts.set(tried.limit, tried);
    return tried;
  }
  const pagesAbove = ({ limit, pageSize }: Attempt, pages: number): number =>
    Math.min(limit + pages * pageSize, LARGEST_LIMIT);

  if (needed > (atMost ?? LARGEST_LIMIT)) return null;
  if (atMost && !attempt(Math.max(Math.floor(atMost), SMALLEST_PAGE)).completed) return null;
  let high = attempt(roundUp(Math.max(needed, 1), SMALLEST_PAGE));
  let low = high;
  let scanFrom = low;
  for (let step = 0; !high.completed; step++) {
    if (high.limit >= LARGEST_LIMIT) return null;
    low = high;
    if (step <= SINGLE_STEPS) scanFrom = low;
    high = attempt(pagesAbove(low, 2 ** Math.max(0, step - SINGLE_STEPS)));
  }
  for (;;) {
    const middle = pagesAbove(low, Math.floor((high.limit - low.limit) / low.pageSize / 2));
    const tried = middle > low.limit ? attempt(middle) : low;
    if (tried.limit <= low.limit) break;
    if (tried.completed) high = tried;
    else low = tried;
  }

  // Success is not monotonic: a smaller limit can force a luckier placement.
  const step = Math.max(needed * SCAN_STEP, (low.limit - scanFrom.limit) / scanPoints);
  const stride = roundUp(Math.max(step, 1), scanFrom.pageSize);
  for (let bytes = scanFrom.limit + stride; bytes < low.limit; bytes += stride) {
    const tried = attempt(bytes);
    if (tried.completed) return tried.limit;
  }
  return high.limit;
}
