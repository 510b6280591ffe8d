// What each limit would cost in swaps, from the smallest at which the models can take turns.
import { progress } from '../progress';
import { findMinCapacity, roundUp } from '../trace/min-capacity';
import { REPEATABLE, replay, type OptionTexts } from '../trace/replay';
import type { Trace } from '../trace/trace';
import { DEFAULT_KNOBS } from './tune';

const MOST_ROWS = 8;
const PAGE = 2 ** 21;
/** Of a limit: a row is placed no more exactly than this. */
const PRECISION = 0.005;
/** A replay's time goes by its swaps, so a row with more stays where it was first tried. */
const MOST_SWAPS_TO_REFINE = 2000;

export interface SwapCost {
  limit: number;
  swaps: number;
  movedBytes: number;
}

/** Segments cannot sleep, but the same models leave. */
const SETTINGS = { ...REPEATABLE, layout: 'pages', reserve: '0' };

/** Undefined if the limit is too small. */
export function swapCost(trace: Trace, options: OptionTexts, limit: number): SwapCost | undefined {
  const result = replay(trace, { ...options, ...SETTINGS, limit: String(limit) });
  const { completed, config, swaps, movedBytes } = result;
  return completed ? { limit: config.limit, swaps, movedBytes } : undefined;
}

/** For a trace whose budgets run in turn. A row has the smallest limit found for its cost. */
export function swapCosts(trace: Trace): SwapCost[] {
  progress.update('Counting swaps');
  const options = DEFAULT_KNOBS;
  const [least, most] = [true, false].map((evicts) =>
    findMinCapacity({ ...trace, evicts }, { ...options, ...SETTINGS }, { scanPoints: 16 }),
  );
  if (!least || !most) return [];

  const rows: SwapCost[] = [];
  let low = least;
  for (let point = 0; point < MOST_ROWS; point++) {
    const last = point === MOST_ROWS - 1;
    const limit = last ? most : roundUp(least + ((most - least) * point) / (MOST_ROWS - 1), PAGE);
    let row = swapCost(trace, options, limit);
    if (row && row.movedBytes !== rows.at(-1)?.movedBytes) {
      for (
        let high = row.swaps > MOST_SWAPS_TO_REFINE ? low : limit;
        high - low > Math.max(PAGE, high * PRECISION);
      ) {
        const middle = roundUp((low + high) / 2, PAGE);
        const lower = swapCost(trace, options, middle);
        if (lower?.movedBytes === row.movedBytes) [row, high] = [lower, middle];
        else low = middle;
      }
      rows.push(row);
    }
    low = limit;
  }
  return rows;
}
