// Replays a trace on a pool of its own, once or several times, and sums up what it cost.
import type { OutOfMemoryError } from '../../base/errors';
import type { MemoryMap } from '../../native/memory-map';
import { settingsInput, type PoolConfig, type SettingsInput } from '../../native/options';
import { progress } from '../progress';
import { Op } from './batch';
import { native } from './binding';
import { Refusals } from './refusals';
import type { Request, Sample, Trace } from './trace';

/** Pool options as command-line text. One that is left out comes from the environment. */
export type OptionTexts = Readonly<Record<string, string>>;

/** A server's environment is often at hand, but a replay must not take its GPU, record or join it. */
const DEFAULTS = { backend: 'simulated', trace: 'off', group: 'off' };
/** Overrides what would make one replay differ from the next, or act outside the process. */
export const REPEATABLE = { ...DEFAULTS, idleReleaseMs: 'off' };
/** The recording has obeyed the limits, and a share would be one of another device. */
const NEVER_APPLIED = /^VRAMPOOL_(TAG|MODEL)_LIMITS$/;
const NOT_SIMULATED = /^VRAMPOOL_SLEEP_(LIMIT|DIR)$/;

export interface Failure extends Request {
  error: OutOfMemoryError;
  /** It is a budget that did not fit, with its model. Otherwise it is a buffer. */
  ofBudget: boolean;
}

export interface ReplayResult {
  completed: boolean;
  /** The trace's allocations and frees. */
  events: number;
  peakRequestedBytes: number;
  peakReservedBytes: number;
  /** Over all passes, with those of the reserve. */
  driverCalls: number;
  /** Those that took the reserve, before the first row. */
  startupDriverCalls: number;
  /** Those of the last pass. */
  warmDriverCalls: number;
  /** How often a model was woken, and the bytes that sleeps and wakes copied, in the last pass. */
  swaps: number;
  movedBytes: number;
  /** The median of the passes after the first, or else of the only one. */
  nsPerOp: number;
  /** The passes that were begun. */
  passes: number;
  config: PoolConfig;
  failure: Failure | undefined;
  /** From the first pass. */
  refusals: Refusals;
}

export interface ReplayOptions {
  repeat?: number;
  /** The rows in a sample. */
  step?: number;
  /** Where the first sample ends, if it is longer. */
  from?: number;
  onProgress?: (fraction: number, sample: Sample) => void;
  /** Is shown the pool as the last row left it. */
  onEnd?: (map: MemoryMap) => void;
}

/** How a server could fare better than the replay did, or an empty text. */
export function caveatOf({ ofBudget }: Failure): string {
  return ofBudget ? 'A server would wait here for running work, if that could make room.' : '';
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? 0;
}

/** Plays one pass, and gives the request that ran out of memory, if one did. */
function play(
  handle: object,
  trace: Trace,
  endOfStep: (row: number) => number,
  onRefusal: (request: Request) => void,
  onStep: (endRow: number) => void,
): Failure | undefined {
  let row = 0;
  for (const batch of trace.batches) {
    const first = row;
    while (row < Math.min(first + batch.length, trace.rows)) {
      const stepEnd = Math.min(endOfStep(row), trace.rows);
      const to = Math.min(batch.length, stepEnd - first);
      const { row: at, error } = native().play(handle, batch.memory, row - first, to);
      row = first + at;
      if (at < to) {
        const tag = trace.tags[batch.tag[at] ?? 0] ?? '';
        const request = { row, line: batch.line[at] ?? 0, bytes: batch.bytes[at] ?? 0, tag };
        if (error) {
          onStep(row);
          return { ...request, error, ofBudget: batch.op[at] !== Op.alloc };
        }
        if (!trace.repeatedRows.has(row)) onRefusal(request);
        row++;
      }
      if (row === stepEnd) onStep(row);
    }
  }
  return undefined;
}

function settingsOf(options: OptionTexts): SettingsInput {
  const all = { ...DEFAULTS, ...options };
  const input = settingsInput(all, true);
  const applies = (name: string): boolean =>
    !NEVER_APPLIED.test(name) && !(all.backend === 'simulated' && NOT_SIMULATED.test(name));
  return { ...input, environment: input.environment.filter(([name]) => applies(name)) };
}

export function replay(
  trace: Trace,
  options: OptionTexts,
  { repeat = 1, step = 65_536, from = 0, onProgress, onEnd }: ReplayOptions = {},
): ReplayResult {
  const { handle, config } = native().open(settingsOf(options), trace);
  const figures = () => native().figures(handle);
  try {
    const refusals = new Refusals();
    const { events } = trace;
    const endOfStep = (row: number): number => Math.max(row - (row % step) + step, from);
    const start = figures();
    let [before, after] = [start, start];
    let { peakRequestedBytes, peakReservedBytes } = start;
    const timesPerOp: number[] = [];
    let failure: Failure | undefined;
    const onRefusal = (request: Request): void => {
      if (timesPerOp.length === 0) refusals.note(request, figures);
    };
    const onStep = (endRow: number): void => {
      const {
        peakRequestedBytes: liveBytes,
        peakReservedBytes: reservedBytes,
        modelRows,
      } = figures();
      native().resetPeaks(handle);
      peakRequestedBytes = Math.max(peakRequestedBytes, liveBytes);
      peakReservedBytes = Math.max(peakReservedBytes, reservedBytes);
      const passes = timesPerOp.length + endRow / trace.rows;
      onProgress?.(passes / repeat, { endRow, liveBytes, reservedBytes, modelRows });
      progress.redraw();
    };
    while (timesPerOp.length < repeat && !failure) {
      native().freeAll(handle);
      failure = play(handle, trace, endOfStep, onRefusal, onStep);
      [before, after] = [after, figures()];
      const played = failure ? failure.row + 1 : events;
      timesPerOp.push(played > 0 ? (after.nanoseconds - before.nanoseconds) / played : 0);
    }
    onEnd?.(native().memoryMap(handle));
    return {
      completed: !failure,
      events,
      peakRequestedBytes,
      peakReservedBytes,
      driverCalls: after.driverCalls,
      startupDriverCalls: start.driverCalls,
      warmDriverCalls: after.driverCalls - before.driverCalls,
      swaps: after.swaps - before.swaps,
      movedBytes: after.movedBytes - before.movedBytes,
      nsPerOp: Math.round(10 * median(timesPerOp.slice(timesPerOp.length > 1 ? 1 : 0))) / 10,
      passes: timesPerOp.length,
      config,
      failure,
      refusals,
    };
  } finally {
    native().close(handle);
  }
}
