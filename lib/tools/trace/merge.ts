// Joins the traces of a group's members into one, by their times.
import { badFile } from '../../base/errors';
import { namesModel, Op, opensBudget, TIME } from './batch';
import { TraceBuilder } from './builder';
import { limits } from './limits';
import { type ReadOptions, readTrace } from './read';
import type { Part, Trace } from './trace';

/** Leaves room for a label within a name's limit. */
const MAX_NAME_BYTES = limits.tagBytes - 32;

/** Where the copying of a member has paused. */
interface Pause {
  /** Of the rows that come next. */
  time: number;
  /** The open budget that they draw on. */
  budget?: number;
}

/**
 * Copies one member's rows to the merged trace, with ids and names that no other member has. It
 * pauses at each time, and at its end it gives everything back.
 */
function* copyMember(
  trace: Trace,
  { linesBefore }: Part,
  label: string,
  idOf: (own: number) => number,
  builder: TraceBuilder,
): Generator<Pause, Pause> {
  const models = trace.models.map(
    ({ name }) => `${Buffer.from(name).toString('utf8', 0, MAX_NAME_BYTES)} (${label})`,
  );
  const open = new Set<number>();
  let current: number | undefined;
  for (const batch of trace.batches) {
    for (let at = 0; at < batch.length; at++) {
      const [slot, stream] = [batch.slot[at] ?? 0, batch.stream[at] ?? 0];
      const [op, bytes] = [batch.op[at] as Op | typeof TIME, batch.bytes[at] ?? 0];
      if (op === TIME) {
        yield { time: bytes, budget: current };
        continue;
      }
      const [id, tag] = [idOf(slot), trace.tags[batch.tag[at] ?? 0] ?? ''];
      builder.line = linesBefore + (batch.line[at] ?? 0);
      if (op === Op.alloc) builder.alloc(id, bytes, stream && idOf(stream), tag);
      else if (op === Op.free) builder.free(id);
      else if (op === Op.refused) builder.refused(bytes, stream && idOf(stream), tag);
      else {
        const budget = slot === 0 ? undefined : id;
        if (opensBudget(op)) open.add(id);
        if (op === Op.for) current = budget;
        if (op === Op.end) open.delete(id);
        if (op === Op.end && id === current) current = undefined;
        builder.happen(op, budget, bytes, namesModel(op) ? (models[stream - 1] ?? '') : tag);
      }
    }
  }
  for (let slot = 0; slot < trace.slots; slot++) builder.freeIfLive(idOf(slot));
  for (const id of open) builder.happen(Op.end, id, 0, '');
  for (const name of models) builder.happen(Op.unload, undefined, 0, name);
  return { time: Infinity };
}

/** The process ids in the files' names, if those tell them apart. */
function labelsOf(paths: string[]): string[] {
  const ids = paths.map((path) => /\.(\d[\d-]{0,15})(\.[^/]*)?$/.exec(path)?.[1] ?? '');
  const distinct = !ids.includes('') && new Set(ids).size === ids.length;
  return distinct ? ids : paths.map((_, index) => String(index + 1));
}

function lastLineOf(trace: Trace, path: string): number {
  let [line, timed] = [0, false];
  for (const { op, length, line: lines } of trace.batches) {
    timed ||= op.subarray(0, length).includes(TIME);
    line = lines[length - 1] ?? 0;
  }
  if (timed) return line;
  throw badFile(
    path,
    "has no times, so it cannot go with other traces. A group's members record them",
  );
}

function merge(traces: Trace[], paths: string[]): Trace {
  const builder = new TraceBuilder('The traces together', 'csv');
  const labels = labelsOf(paths);
  const parts: Part[] = [];
  let linesBefore = 0;
  const members = traces.map((trace, index) => {
    const part = { path: paths[index] ?? '', linesBefore };
    parts.push(part);
    linesBefore += lastLineOf(trace, part.path);
    const idOf = (own: number): number => own * traces.length + index;
    const pause: Pause = { time: -Infinity };
    return { pause, copying: copyMember(trace, part, labels[index] ?? '', idOf, builder) };
  });
  for (let last: Pause | undefined; ;) {
    const next = members.reduce((first, one) => (one.pause.time < first.pause.time ? one : first));
    const { time, budget } = next.pause;
    if (time === Infinity) return { ...builder.finish(), parts };
    if ((budget ?? last?.budget) !== undefined) builder.happen(Op.for, budget, 0, '');
    last = next.pause = next.copying.next().value;
  }
}

/** Reads one trace, or several as one. */
export async function readTraces(paths: string[], options: ReadOptions): Promise<Trace> {
  if (paths.length === 1) return readTrace(paths[0] ?? '', options);
  const traces: Trace[] = [];
  for (const path of paths) traces.push(await readTrace(path, { ...options, withTimes: true }));
  const merged = merge(traces, paths);
  for (const trace of traces) trace.close();
  return merged;
}
