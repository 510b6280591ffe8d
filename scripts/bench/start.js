// How much later a Node program starts under `vrampool run`. The exit code is 1 if a goal is missed.
const { execFileSync } = require('node:child_process');
const path = require('node:path');
const { cleanEnv } = require('../../test/support/child');
const { root } = require('../build/tools');
const { median } = require('./report/statistics');

const ROUNDS = 41;
const GOAL_MS = 100;
const RUN = [path.join(root, 'dist/tools/cli/main.js'), 'run', '--limit', '1GiB'];
// The monotonic clock is the same in every process.
const PROGRAM = ['-p', 'String(process.hrtime.bigint())'];
const WAYS = {
  node: PROGRAM,
  'vrampool run': [...RUN, '--', process.execPath, ...PROGRAM],
  'vrampool run --metrics': [...RUN, '--metrics', '0', '--', process.execPath, ...PROGRAM],
};

function msToFirstLine(args) {
  const options = { env: cleanEnv(), encoding: 'utf8', stdio: 'pipe' };
  const start = process.hrtime.bigint();
  return Number(BigInt(execFileSync(process.execPath, args, options)) - start) / 1e6;
}

// The ways take turns, so that a change in the machine's load meets them all.
const rounds = Array.from({ length: ROUNDS }, () => Object.values(WAYS).map(msToFirstLine));
Object.keys(WAYS).forEach((name, way) => {
  const total = median(rounds.map((round) => round[way]));
  const added = median(rounds.map((round) => round[way] - round[0]));
  const verdict = way === 0 ? '' : `, ${added.toFixed(0)} ms more (goal: ${GOAL_MS})`;
  console.log(`${name}: ${total.toFixed(0)} ms to the program's first line${verdict}`);
  if (added > GOAL_MS) process.exitCode = 1;
});
