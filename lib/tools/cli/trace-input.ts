// What the commands that take a trace have in common.
import { Command, Option } from 'commander';
import { formatCount, formatSize } from '../../base/size';
import { printable, table } from '../../base/table';
import { progress } from '../progress';
import { readTraces } from '../trace/merge';
import type { Refusals } from '../trace/refusals';
import { caveatOf, type Failure, type ReplayResult } from '../trace/replay';
import { describeLine, locate, type Trace } from '../trace/trace';
import { wholeNumber } from './command';
import { warnOfVariables } from './no-effect';
import { conclude, type Outcome, warn } from './output';

interface TraceFlags {
  snapshotDevice?: number;
  ignoreSleeps?: true;
  retry?: true;
}

function playedBy(trace: Trace, { ignoreSleeps, retry }: TraceFlags): Trace {
  if (retry) warn('--retry has no effect: idle models give way to any request.');
  if (ignoreSleeps && trace.models.length === 0 && !trace.setsLimit) {
    warn('--ignore-sleeps has no effect on a trace without models.');
  }
  return { ...trace, asRecorded: !ignoreSleeps };
}

/** A command that reads a trace, and concludes with what `run` makes of it. */
export function traceCommand(
  name: string,
  run: (trace: Trace, flags: object, paths: string[]) => Outcome,
): Command {
  return new Command(name)
    .argument(
      '<TRACE...>',
      "A CSV trace, RMM's log, or PyTorch's snapshot or profile, gzipped or not; or the traces of a group's members",
    )
    .option('--snapshot-device <N>', 'Which GPU of a PyTorch file to read', wholeNumber(0))
    .addOption(new Option('--retry').hideHelp())
    .action(
      async (paths: string[], { snapshotDevice, ignoreSleeps, retry, ...flags }: TraceFlags) => {
        warnOfVariables(flags);
        const onProgress = (fraction?: number): void =>
          progress.update('Reading the trace', fraction);
        const trace = await readTraces(paths, { snapshotDevice, onWarning: warn, onProgress });
        await conclude(run(playedBy(trace, { ignoreSleeps, retry }), flags, paths));
      },
    );
}

function failureJson(trace: Trace, failure: Failure | undefined): object | null {
  if (!failure) return null;
  const { row, line, bytes, tag, error } = failure;
  const { code, reason, message } = error;
  return { row: row + 1, ...locate(trace, line), bytes, tag, code, reason, message };
}

function failureText(trace: Trace, failure: Failure, pass: number): string {
  const { row, line, tag, error, ofBudget } = failure;
  const where = [
    `${describeLine(trace, line)} (row ${formatCount(row + 1)} of ${formatCount(trace.rows)})`,
    ...(pass > 1 ? [`in pass ${pass}`] : []),
    ...(tag ? [`${ofBudget ? 'a budget for' : 'tagged'} "${printable(tag)}"`] : []),
  ];
  const peak = `At its peak, the trace has ${formatSize(trace.peakLiveBytes)} live.`;
  const opening = `The replay ran out of memory at ${where.join(', ')}:`;
  return [opening, error.message, peak, caveatOf(failure)].filter(Boolean).join('\n');
}

/** A paragraph, or none if the trace has no refusals. */
function refusalsText(trace: Trace, { judged, fitting, examples }: Refusals): string[] {
  if (trace.refusals === 0) return [];
  const unjudged = trace.refusals - judged;
  const summary =
    `Requests refused when this was recorded: ${formatCount(trace.refusals)}. ` +
    `Would fit now: ${formatCount(fitting)}.` +
    (unjudged > 0 ? ` Not checked: ${formatCount(unjudged)}.` : '');
  if (examples.length === 0) return [summary];
  const rows = examples.map((refusal) => [
    describeLine(trace, refusal.line),
    ...[refusal.bytes, refusal.liveBytes, refusal.reservedBytes].map(formatSize),
    formatSize(refusal.largestAllocatableBytes),
    refusal.fits ? 'yes' : 'no',
    refusal.tag,
  ]);
  const header = ['Where', 'Request', 'Live', 'Reserved', 'Room for', 'Fits', 'Tag'];
  return [`${summary}\n${table([header, ...rows], { right: [1, 2, 3, 4], indent: '  ' })}`];
}

/** The fields that every command gives of a replay. */
export function replayJson(trace: Trace, result: ReplayResult): object {
  const { completed, peakRequestedBytes, peakReservedBytes, driverCalls } = result;
  const { judged, fitting, examples } = result.refusals;
  const listed = examples.map((refusal) => ({
    ...refusal,
    ...locate(trace, refusal.line),
    row: refusal.row + 1,
  }));
  return {
    completed,
    peakRequestedBytes,
    peakReservedBytes,
    driverCalls,
    swaps: result.swaps,
    movedBytes: result.movedBytes,
    failure: failureJson(trace, result.failure),
    refusals: { recorded: trace.refusals, judged, fitting, examples: listed },
  };
}

/** Paragraphs on the requests that did not fit, in the recording and in the replay. */
export function misfitsText(trace: Trace, { refusals, failure, passes }: ReplayResult): string[] {
  const failed = failure ? [failureText(trace, failure, passes)] : [];
  return [...refusalsText(trace, refusals), ...failed];
}
