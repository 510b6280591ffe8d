import { formatCount, formatSize } from '../../../base/size';
import { table } from '../../../base/table';
import { describeLayout } from '../../../native/options';
import { progress } from '../../progress';
import { findMinCapacity } from '../../trace/min-capacity';
import { replay, type ReplayResult } from '../../trace/replay';
import type { Trace } from '../../trace/trace';
import { ExitCode, helpEnding, wholeNumber } from '../command';
import { warnOfFlags } from '../no-effect';
import type { Outcome } from '../output';
import { addPoolFlags, poolOptionsOf } from '../pool-flags';
import { misfitsText, replayJson, traceCommand } from '../trace-input';

function sizeOver(bytes: number, liveBytes: number): string {
  const ratio = liveBytes > 0 ? ` (${(bytes / liveBytes).toFixed(3)}x live)` : '';
  return formatSize(bytes) + ratio;
}

function resultRows(trace: Trace, result: ReplayResult): string[][] {
  const { backend, limit } = result.config;
  const lastPass = `${formatCount(result.warmDriverCalls)} in the last of ${result.passes} passes`;
  const swaps = `${formatCount(result.swaps)} (${formatSize(result.movedBytes)} moved)`;
  return [
    ['Result', result.completed ? 'completed' : 'out of memory'],
    ['Pool', `${backend}, ${describeLayout(result.config)}, limit ${formatSize(limit)}`],
    ['Events', formatCount(result.events)],
    ['Peak requested', formatSize(result.peakRequestedBytes)],
    ['Peak reserved', sizeOver(result.peakReservedBytes, result.peakRequestedBytes)],
    ['Driver calls', formatCount(result.driverCalls) + (result.passes > 1 ? ` (${lastPass})` : '')],
    ...(trace.models.length > 0 ? [['Swaps', swaps]] : []),
    ['Time per event', `${result.nsPerOp.toFixed(1)} ns (${result.passes > 1 ? 'warm' : 'cold'})`],
  ];
}

function run(trace: Trace, flags: { repeat?: number; minCapacity?: true }): Outcome {
  const { repeat, minCapacity, ...others } = flags;
  const options = poolOptionsOf(others);
  const onProgress = (fraction: number): void => progress.update('Replaying', fraction);
  const result = replay(trace, options, { repeat, onProgress });
  warnOfFlags(trace, options, result.config);
  const rows = resultRows(trace, result);

  let minCapacityBytes: number | null | undefined;
  if (minCapacity) {
    const onTry = (limit: number): void => progress.update(`Trying ${formatSize(limit)}`);
    minCapacityBytes = findMinCapacity(trace, options, { onTry });
    // How much is live depends on the limit if models take turns.
    const liveBytes = trace.models.length > 0 ? 0 : trace.peakLiveBytes;
    const found = minCapacityBytes && sizeOver(minCapacityBytes, liveBytes);
    rows.push(['Smallest limit', typeof found === 'string' ? found : 'none is large enough']);
  }

  return {
    json: { ...result, minCapacityBytes, ...replayJson(trace, result) },
    text: [table(rows), ...misfitsText(trace, result)],
    exitCode: result.completed ? ExitCode.ok : ExitCode.negative,
  };
}

const EXAMPLES = [
  'vrampool replay server.csv --limit 22GiB --repeat 3',
  'vrampool replay snapshot.pickle --min-capacity --json',
];

export const replayCommand = addPoolFlags(traceCommand('replay', run))
  .summary('Run a trace and measure it')
  .description(
    'Runs a trace through the allocator, and prints the memory, driver calls and time that it ' +
      'took. The device is simulated unless --backend names another. Settings come from the ' +
      'flags, then from the VRAMPOOL_* variables, except VRAMPOOL_BACKEND, VRAMPOOL_TRACE ' +
      'and the limits of tags and models.',
  )
  .option('--repeat <N>', 'Play it N times, freeing what is left in between', wholeNumber(1, 1e6))
  .option('--min-capacity', 'Also find the smallest limit that completes')
  .addHelpText('after', helpEnding(EXAMPLES, 'the replay ran out of memory'));
