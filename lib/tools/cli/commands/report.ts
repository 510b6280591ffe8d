import { statSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { badFile } from '../../../base/errors';
import { describeMoment, renderPage } from '../../report/page';
import { survey } from '../../report/survey';
import type { Trace } from '../../trace/trace';
import { helpEnding } from '../command';
import { warnOfFlags } from '../no-effect';
import type { Outcome } from '../output';
import { addReplayFlags, poolOptionsOf } from '../pool-flags';
import { misfitsText, replayJson, traceCommand } from '../trace-input';

const DEFAULT_OUTPUT = 'report.html';
const LISTED = 10;

function refuseToOverwrite(input: string, output: string): void {
  const [a, b] = [input, output].map((path) => statSync(path, { throwIfNoEntry: false }));
  if (a && b && a.dev === b.dev && a.ino === b.ino) {
    throw badFile(output, 'is the trace itself. Give -o another name.');
  }
}

function run(trace: Trace, flags: { output?: string }, inputs: string[]): Outcome {
  const { output = DEFAULT_OUTPUT, ...others } = flags;
  for (const input of inputs) refuseToOverwrite(input, output);
  const found = survey(trace, poolOptionsOf(others));
  warnOfFlags(trace, others, found.config);
  const { holdings } = found;
  writeFileSync(output, renderPage(inputs.map((input) => basename(input)).join(', '), found));
  const wrote = `Wrote ${output}, with a map of the pool ${describeMoment(found)}.`;
  return {
    json: {
      output,
      ...replayJson(trace, found),
      moment: found.moment.kind,
      tags: holdings.tags.slice(0, LISTED).map(({ key, ...held }) => ({ tag: key, ...held })),
      sizes: holdings.sizes.slice(0, LISTED).map(({ key, ...held }) => ({ size: key, ...held })),
    },
    text: [...misfitsText(trace, found), wrote],
  };
}

const EXAMPLES = [
  'vrampool report server.csv -o report.html',
  'vrampool report oom.pickle --limit 15GiB',
];

export const reportCommand = addReplayFlags(traceCommand('report', run))
  .summary('Draw a trace as a web page')
  .description(
    'Replays a trace on the simulated device and writes one self-contained page: live and ' +
      'reserved bytes over time, a lane for each model, a map of the pool, and the top tags and ' +
      'sizes. The map shows where the replay ran out of memory, else where a request was refused in the recording, ' +
      'else the peak.',
  )
  .option('-o, --output <FILE>', `Where to write (default ${DEFAULT_OUTPUT})`)
  .addHelpText('after', helpEnding(EXAMPLES));
