// What models cost, each figure beside its baseline. Exits with 1 if a goal is missed.
const { execFile } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs, promisify } = require('node:util');
const { parseSize } = require('../../dist/base/size');
const { buildWithCMake, hasCMake } = require('../build/steps');
const { readModelLog } = require('./models/log');
const { REPORTS, render } = require('./models/report');
const { STAND_IN_DRIVER, withoutSettings } = require('./runner');

const GROUPS = Object.keys(REPORTS).filter((name) => name !== 'log');
const USAGE = `Usage: node scripts/bench/models.js [OPTIONS] [GROUP...] [LOG.csv:LIMIT[:streaming]...]
  Groups: ${GROUPS.join(', ')}
  --against FOLDER  Also measure another built checkout
  --seconds N       Play only the first N seconds of each log`;

/** The checkouts alternate for this many rounds of `costs`, and the least of each figure counts. */
const COST_ROUNDS = 5;

/** Gives a group's figures from a process of its own, on the stand-in that takes modelled time. */
async function measureGroup(group, scale = {}, checkout = undefined) {
  const own = ['leases', 'costs', 'swaps', 'many', 'traffic'].includes(group);
  const file = path.join(__dirname, 'models', own ? group : 'turns');
  const source = `require(process.argv[1]).measure(JSON.parse(process.argv[2]))
    .then((figures) => console.log(JSON.stringify(figures)))`;
  const env = {
    ...withoutSettings(process.env),
    LD_LIBRARY_PATH: path.dirname(STAND_IN_DRIVER),
    BENCH_STANDIN_SLEEPS: '1',
    BENCH_CHECKOUT: checkout,
  };
  const args = ['-e', source, file, JSON.stringify({ workload: group, ...scale })];
  return JSON.parse((await promisify(execFile)(process.execPath, args, { env })).stdout);
}

/** Gives the figures of each checkout. */
async function measureEach({ group, scale }, checkouts) {
  const least = [];
  for (let round = 0; round < (group === 'costs' ? COST_ROUNDS : 1); round++) {
    for (const [i, checkout] of checkouts.entries()) {
      const figures = await measureGroup(group, scale, checkout);
      for (const key in least[i]) figures[key] = Math.min(figures[key], least[i][key]);
      least[i] = figures;
    }
  }
  return least;
}

function jobOf(argument, seconds) {
  if (GROUPS.includes(argument)) return { group: argument };
  const [, file, limit, streaming] = /^(.+\.csv):([^:]+)(:streaming)?$/.exec(argument) ?? [];
  if (!file) throw new Error(`"${argument}" is neither a group nor a log with a limit.\n${USAGE}`);
  readModelLog(file);
  return { group: 'log', scale: { file, limit: parseSize(limit), streaming, seconds } };
}

async function main() {
  const { values, positionals } = parseArgs({
    options: { against: { type: 'string' }, seconds: { type: 'string' } },
    allowPositionals: true,
  });
  const seconds = values.seconds && Number(values.seconds);
  if (values.seconds !== undefined && !(seconds > 0)) throw new Error(USAGE);
  const checkouts = [undefined, ...(values.against ? [path.resolve(values.against)] : [])];
  if (values.against && !fs.existsSync(path.join(values.against, 'dist'))) {
    throw new Error(`${values.against} is not a built checkout`);
  }
  const jobs = (positionals.length > 0 ? positionals : GROUPS).map((each) => jobOf(each, seconds));
  if (!hasCMake()) throw new Error('the benchmark needs CMake 3.19 or later');
  buildWithCMake(['vrampool_bench_standin']);

  const reports = [];
  for (const job of jobs) {
    console.error(`Measuring ${job.scale?.file ?? job.group}.`);
    const [ours, theirs] = await measureEach(job, checkouts);
    const report = (figures, other) => REPORTS[job.group](figures, { other, ...job.scale });
    reports.push({ ...report(ours, theirs), otherRows: theirs && report(theirs).rows });
  }
  const machine = `${os.cpus()[0].model.trim()}, ${os.availableParallelism()} cores`;
  console.log(
    `Measured on the stand-in driver, with no GPU: ${machine} at a load of ` +
      `${os.loadavg()[0].toFixed(1)}, Node ${process.versions.node}.\n\n${render(reports)}`,
  );
  process.exitCode = reports.every(({ goals }) => goals.every(({ met }) => met)) ? 0 : 1;
}

module.exports = { measureGroup };

if (require.main === module) {
  main().catch((error) => {
    console.error(`bench:models: ${error.message}`);
    process.exitCode = 2;
  });
}
