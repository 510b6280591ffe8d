// Times each interface on a small and a ten times larger input, each in a fresh process.
// Usage: npm run bench:interfaces -- [PART_OF_A_NAME]
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { runNode } = require('../../test/support/child');
const { installRuntimes } = require('../build/steps');

/**
 * By name: the `unit` whose cost is given, the `small` input's size, and `prepare(size, folder)`.
 * That gives the function to time, which gives the number of units that it has done.
 */
const CASES = { ...require('./interfaces/library'), ...require('./interfaces/programs') };
const ENV = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '4GiB', ORT_DISABLE_TELEMETRY: '1' };
const ROUNDS = 3;
const ROUND_MS = 300;
const MS_A_TICK = 10;

/** Of all threads, and of the child processes that have ended. */
function processorMs() {
  const { user, system } = process.cpuUsage();
  const fields = fs.readFileSync('/proc/self/stat', 'utf8').split(') ').pop().split(' ');
  return (user + system) / 1000 + (Number(fields[13]) + Number(fields[14])) * MS_A_TICK;
}

/** In the best round. */
async function microsecondsAUnit(run) {
  let best = Infinity;
  for (let round = 0; round < ROUNDS; round++) {
    const [began, before] = [performance.now(), processorMs()];
    let units = 0;
    while (performance.now() - began < ROUND_MS) units += await run();
    best = Math.min(best, ((processorMs() - before) * 1000) / units);
  }
  return best;
}

async function measure(name, size) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-'));
  try {
    const args = [__filename, '--case', name, String(size), folder];
    const { status, signal, stdout, stderr } = await runNode(args, { env: ENV });
    if (status === 0) return Number(stdout);
    console.error(`"${name}" at ${size} ended with ${signal ?? status}.\n${stderr}`);
    process.exitCode = 1;
    return NaN;
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

async function report(part = '') {
  installRuntimes();
  const show = (value) =>
    Number(value.toPrecision(3)).toLocaleString('en', { maximumFractionDigits: 4 });
  console.log(
    '| Interface | N | CPU µs for one | At N | At 10 N | Ratio |\n| - | -: | - | -: | -: | -: |',
  );
  for (const [name, { unit, small }] of Object.entries(CASES)) {
    if (!name.includes(part)) continue;
    const cost = await measure(name, small ?? 0);
    const large = small && (await measure(name, 10 * small));
    const rest = small ? [show(large), (large / cost).toFixed(2)] : ['', ''];
    console.log(`| ${[name, small ?? '', unit, show(cost), ...rest].join(' | ')} |`);
  }
}

async function main([first, name, size, folder]) {
  if (first !== '--case') return report(first);
  console.log(await microsecondsAUnit(await CASES[name].prepare(Number(size), folder)));
  process.exit();
}

void main(process.argv.slice(2));
