// A trace that has been read and checked, ready for any number of replays.
import type { Batch } from './batch';

export interface TracedModel {
  readonly name: string;
  readonly pinned: boolean;
}

/** One of the files of a merged trace, whose lines are numbered on from file to file. */
export interface Part {
  readonly path: string;
  readonly linesBefore: number;
}

export interface Trace {
  readonly format: 'csv' | 'snapshot' | 'profile';
  readonly parts?: readonly Part[];
  readonly rows: number;
  /** Allocations and frees. */
  readonly events: number;
  /** Without those in `repeatedRows`. */
  readonly refusals: number;
  /** The refusals of loads that the pool then ran again. */
  readonly repeatedRows: ReadonlySet<number>;
  /** The most buffers live at once. */
  readonly slots: number;
  /** With the default stream, whether it is used or not. */
  readonly streams: number;
  /** The first is the empty name of untagged buffers. */
  readonly tags: readonly string[];
  readonly models: readonly TracedModel[];
  /** The program called `setLimit`. */
  readonly setsLimit: boolean;
  /** The most that open budgets of `admit` and of leases kept at once. */
  readonly peakBudgetBytes: number;
  /** Without the bytes that models had saved off the device. */
  readonly peakLiveBytes: number;
  /** The first row, counted from 0, after which that much is live. */
  readonly peakRow: number;
  /** The peak, if each refused request had been live for a moment. */
  readonly peakDemandBytes: number;
  /** Each is valid only until the next is asked for. */
  readonly batches: Iterable<Batch, void, undefined>;
  /** Gives back the disk space of a long trace before the process ends. */
  close(): void;

  // How to play it.
  /** Idle models give way to a request that lacks room. */
  readonly evicts: boolean;
  /** The recorded sleeps and changes of the limit are repeated. */
  readonly asRecorded: boolean;
}

/** A request in the trace. */
export interface Request {
  /** Counted from 0, refusals included. */
  row: number;
  line: number;
  bytes: number;
  tag: string;
}

/** For how many rows a model has been in each state. It was unloaded for the rest. */
export interface ModelRows {
  awake: number;
  asleep: number;
}

/** The peaks within a stretch of rows, so that no spike is lost between samples. */
export interface Sample {
  endRow: number;
  liveBytes: number;
  reservedBytes: number;
  /** From the first row on. */
  modelRows: readonly ModelRows[];
}

type Source = Pick<Trace, 'format' | 'parts'>;

/** The line within its own file, and that file if there are several. */
export function locate({ parts }: Source, line: number): { line: number; file?: string } {
  const part = parts?.findLast(({ linesBefore }) => linesBefore < line);
  return part ? { line: line - part.linesBefore, file: part.path } : { line };
}

/** Where a row came from, as the user would look it up. */
export function describeLine(source: Source, merged: number): string {
  const { format } = source;
  const { line, file } = locate(source, merged);
  if (format === 'csv') return file ? `line ${line} in ${file}` : `line ${line}`;
  if (line === 0) return 'a block that the history does not cover';
  return format === 'profile' ? `memory event ${line}` : `history entry ${line}`;
}
