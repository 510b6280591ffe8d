import { formatCount, formatSize } from '../../../base/size';
import { table } from '../../../base/table';
import type { ReplayResult } from '../../trace/replay';
import type { Trace } from '../../trace/trace';
import { inTurn } from '../../tune/in-turn';
import { sizeText, type Plan } from '../../tune/plan';
import { swapCost, swapCosts, type SwapCost } from '../../tune/swaps';
import { askGpu } from '../../tune/target';
import { servingCalls, tune, type Tuning } from '../../tune/tune';
import { variablesOf } from '../../tune/variables';
import { ExitCode, helpEnding, wholeNumber } from '../command';
import { warnOfFlags } from '../no-effect';
import { exportLines, type Outcome, warn } from '../output';
import { addPlacementFlags, poolOptionsOf } from '../pool-flags';
import { replayJson, traceCommand } from '../trace-input';

const DEFAULT_HEADROOM = 5;

type Side = Tuning['before'];

function sideJson(trace: Trace, { result, minCapacityBytes }: Side): object {
  const { startupDriverCalls, config } = result;
  return { ...replayJson(trace, result), startupDriverCalls, minCapacityBytes, config };
}

function comparison(trace: Trace, sides: Side[]): string {
  const row = (label: string, cell: (result: ReplayResult) => string): string[] => [
    label,
    ...sides.map(({ result }) => cell(result)),
  ];
  const rows = [
    ['', 'Before', 'After'],
    row('Result', ({ completed }) => (completed ? 'completed' : 'out of memory')),
    row('Limit', ({ config }) => formatSize(config.limit)),
    row('Peak requested', (result) => formatSize(result.peakRequestedBytes)),
    row('Peak reserved', (result) => formatSize(result.peakReservedBytes)),
    row('Driver calls', (result) => formatCount(result.driverCalls)),
    row('  after start-up', (result) => formatCount(servingCalls(result))),
  ];
  if (trace.refusals > 0) {
    rows.push(
      row('Refusals that fit', ({ refusals }) => `${refusals.fitting} of ${refusals.judged}`),
    );
  }
  return table(rows, { right: [1, 2] });
}

function needText(trace: Trace, { minCapacityBytes }: Plan, takesTurns: boolean): string {
  const needs = `With these settings the trace needs ${formatSize(minCapacityBytes)}`;
  if (takesTurns) return `${needs}, if its models take turns.`;
  if (trace.models.length > 0) return `${needs}, with no model evicted.`;
  const budgets =
    trace.peakBudgetBytes > 0 ? ` and ${formatSize(trace.peakBudgetBytes)} of budgets` : '';
  return `${needs}, for ${formatSize(trace.peakLiveBytes)} live${budgets} at once.`;
}

function verdict(
  trace: Trace,
  { before, after, fits, takesTurns, defaultsAreBest }: Tuning,
): string[] {
  const live = formatSize(trace.peakLiveBytes);
  if (!after) return [`No limit is large enough for this trace, which has ${live} live at once.`];
  const { limit, layout } = before.result.config;
  const knobs = `${layout === 'pages' ? 'pageSize, ' : ''}bucketsPerAlloc and maxSplitSize`;
  const lines = [needText(trace, after, takesTurns)];
  if (!fits) lines.push(`No settings were found that fit it in ${formatSize(limit)}.`);
  if (!fits && trace.peakBudgetBytes > 0) {
    lines.push('The server may still run in that, if requests that overlapped can wait instead.');
  }
  if (!after.result.refusals.allFit && !takesTurns) {
    const demand = formatSize(trace.peakDemandBytes);
    lines.push(`To serve the recorded refusals too, give --limit more than ${demand}.`);
  }
  if (defaultsAreBest && !takesTurns) lines.push(`The defaults are best for ${knobs}.`);
  return lines;
}

interface Swaps {
  leases: number;
  /** The leases that took more than their budgets. */
  outgrown: number;
  limits: SwapCost[];
  /** Under the printed limit. */
  after: SwapCost | null;
}

function swapsOf(recorded: Trace, { options, result }: Plan): Swaps {
  const { trace, leases, outgrown } = inTurn(recorded);
  const limits = swapCosts(trace);
  const after = swapCost(trace, options, result.config.limit) ?? null;
  return { leases, outgrown, limits, after };
}

function swapsText(trace: Trace, { leases, limits, after }: Swaps): string[] {
  const costs = limits.filter(({ limit }) => limit !== after?.limit).concat(after ?? []);
  const rows = costs
    .sort((a, b) => a.limit - b.limit)
    .map((cost) => [
      sizeText(cost.limit),
      formatCount(cost.swaps),
      (cost.swaps / Math.max(leases, 1)).toFixed(2),
      formatSize(cost.movedBytes),
      cost === after ? 'printed below' : '',
    ]);
  const header = ['Limit', 'Swaps', 'Per lease', 'Moved'];
  const counts = `Models: ${trace.models.length}. Leases: ${formatCount(leases)}.`;
  return [
    `${counts} What other limits would cost, one lease at a time:`,
    table([header, ...rows], { right: [0, 1, 2, 3], indent: '  ' }),
  ];
}

function run(trace: Trace, flags: { headroom?: number }): Outcome {
  if (trace.setsLimit) warn('The program calls setLimit(), which overrides the printed limit.');
  const { headroom = DEFAULT_HEADROOM, ...others } = flags;
  const given = poolOptionsOf(others);
  const ofGpu = askGpu(trace, given);
  const tuning = tune(trace, ofGpu ?? given, headroom / 100);
  const { before, after, fits, takesTurns, defaultsAreBest } = tuning;
  warnOfFlags(trace, given, before.result.config);
  const { layout } = before.result.config;
  const swaps = trace.models.length > 0 && after ? swapsOf(trace, after) : null;
  const variables = after ? variablesOf(after) : {};
  const source = ofGpu ? "as on this machine's GPU" : 'without asking a GPU';
  return {
    json: {
      fits,
      takesTurns,
      defaultsAreBest,
      layout,
      askedGpu: ofGpu !== undefined,
      variables,
      before: sideJson(trace, before),
      after: after ? sideJson(trace, after) : null,
      swaps,
    },
    text: [
      [`Tuned for the ${layout} layout, ${source}.`, ...verdict(trace, tuning)].join('\n'),
      after ? comparison(trace, [before, after]) : '',
      ...(swaps ? swapsText(trace, swaps) : []),
      exportLines(variables),
    ],
    exitCode: fits ? ExitCode.ok : ExitCode.negative,
  };
}

const EXAMPLES = [
  'vrampool tune server.csv',
  'vrampool tune oom.pickle --limit 15GiB --layout pages',
];

export const tuneCommand = addPlacementFlags(traceCommand('tune', run))
  .summary('Find the best settings for a trace')
  .description(
    'Searches the page size, bucketsPerAlloc, maxSplitSize, limit and reserve for a trace on ' +
      'the simulated device, and prints variables ready to paste. "Before" is the flags and the ' +
      'VRAMPOOL_* variables as they are now, and their limit is the most that is recommended. ' +
      "The layout and the limit are by default those of this machine's GPU, or pages and " +
      '80 GiB without one. For a trace with models, it also tells what each limit costs in swaps.',
  )
  .option('--device <N>', 'Which GPU to ask')
  .option(
    '--headroom <PERCENT>',
    `Room to spare in the limit (default ${DEFAULT_HEADROOM})`,
    wholeNumber(0, 1000),
  )
  .addHelpText('after', helpEnding(EXAMPLES, 'no settings fit the trace within the limit'));
