// Replays a trace for a report: once for its course, and once more up to the moment to show.
import { largest } from '../../base/numbers';
import type { MemoryMap } from '../../native/memory-map';
import { progress } from '../progress';
import { movesModel, Op } from '../trace/batch';
import { REPEATABLE, replay, type OptionTexts, type ReplayResult } from '../trace/replay';
import type { Request, Sample, Trace } from '../trace/trace';
import { type Holdings, holdingsOf } from './holdings';

const SAMPLES = 480;

export interface Moment {
  kind: 'failure' | 'refusal' | 'peak';
  /** The rows played before it. */
  row: number;
  /** What was asked for, unless this is the peak. */
  request?: Request;
}

export interface Survey extends ReplayResult {
  trace: Trace;
  samples: Sample[];
  /** What the trace goes on to have live after a failure. */
  unreached: Sample[];
  moment: Moment;
  map: MemoryMap;
  holdings: Holdings;
}

/** Which models are awake, and so where the peak is, depends on the settings. */
function rowAfterPeak(trace: Trace, settings: OptionTexts, samples: Sample[]): number {
  if (trace.models.length === 0) return Math.min(trace.peakRow + 1, trace.rows);
  const live = samples.map(({ liveBytes }) => liveBytes);
  const at = live.indexOf(largest(live));
  let peak = { endRow: 0, liveBytes: -1 };
  replay({ ...trace, rows: samples[at]?.endRow ?? 0 }, settings, {
    step: 1,
    from: samples[at - 1]?.endRow,
    onProgress: (_, sample) => {
      if (sample.liveBytes > peak.liveBytes) peak = sample;
    },
  });
  return peak.endRow;
}

function chooseMoment({ failure, refusals }: ReplayResult): Moment | undefined {
  if (failure) return { kind: 'failure', row: failure.row, request: failure };
  const refusal = refusals.examples.find(({ fits }) => !fits) ?? refusals.examples[0];
  return refusal && { kind: 'refusal', row: refusal.row, request: refusal };
}

function samplesFrom(trace: Trace, firstRow: number, step: number): Sample[] {
  const samples: Sample[] = [];
  let [row, live, peak] = [0, 0, 0];
  const away: number[] = [];
  for (const { length, op, bytes, stream } of trace.batches) {
    for (let at = 0; at < length; at++) {
      if (op[at] === Op.alloc) live += bytes[at] ?? 0;
      else if (op[at] === Op.free) live -= bytes[at] ?? 0;
      else if (movesModel(op[at] ?? 0)) {
        const model = stream[at] ?? 0;
        live += away[model] ?? 0;
        live -= away[model] = op[at] === Op.sleep ? (bytes[at] ?? 0) : 0;
      }
      if (row++ < firstRow) continue;
      peak = Math.max(peak, live);
      if (row % step > 0 && row < trace.rows) continue;
      samples.push({ endRow: row, liveBytes: peak, reservedBytes: 0, modelRows: [] });
      peak = 0;
    }
  }
  return samples;
}

export function survey(trace: Trace, options: OptionTexts): Survey {
  const settings = { ...options, ...REPEATABLE };
  const step = Math.ceil(trace.rows / SAMPLES);
  const samples: Sample[] = [];
  const result = replay(trace, settings, {
    step,
    onProgress: (fraction, sample) => {
      samples.push(sample);
      progress.update('Replaying', fraction / 2);
    },
  });

  const moment = chooseMoment(result) ?? {
    kind: 'peak',
    row: rowAfterPeak(trace, settings, samples),
  };
  let map!: MemoryMap;
  replay({ ...trace, rows: moment.row }, settings, {
    onProgress: (fraction) => progress.update('Replaying', (1 + fraction) / 2),
    onEnd: (last) => (map = last),
  });
  const unreached = result.failure ? samplesFrom(trace, result.failure.row, step) : [];
  return { ...result, trace, samples, unreached, moment, map, holdings: holdingsOf(map) };
}
