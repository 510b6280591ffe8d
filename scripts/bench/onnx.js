// Three ONNX Runtime sessions with mixed batch sizes: on their own arenas, and on one pool.
const { fork } = require('node:child_process');
const { once } = require('node:events');
const { accessSync } = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');

const USAGE = `Usage: node scripts/bench/onnx.js [--rounds N] [--model FILE.onnx]

Without --model it generates a small encoder. FILE is a text encoder, such as all-MiniLM-L6-v2.
The exit code is 1 if a goal is missed.`;

const SESSIONS = 3;
const BATCHES = [1, 16, 4, 32, 2, 8];
const WARM_ROUNDS = 2;
const GOALS = { memory: 0.5, throughput: 0.97 };

// Each session sees every batch size, in an order of its own.
const STEPS = BATCHES.flatMap((_, turn) =>
  Array.from({ length: SESSIONS }, (_, session) => ({
    session,
    batch: BATCHES[(turn + 2 * session) % BATCHES.length],
  })),
);

const sum = (values) => values.reduce((total, value) => total + value, 0);
const ratio = ({ stock, pool }) => pool / stock;

function startSide(name, model) {
  const child = fork(path.join(__dirname, 'onnx-side.js'), [name, model], {
    execArgv: ['--expose-gc'],
    env: { ...process.env, VRAMPOOL_BACKEND: 'host', ORT_DISABLE_TELEMETRY: '1' },
  });
  child.on('exit', (status) => {
    if (status === 0) return;
    console.error(`The ${name} side failed.`);
    process.exit(2);
  });
  return {
    roundMs: [],
    async call(method, ...args) {
      child.send({ method, args });
      return (await once(child, 'message'))[0];
    },
    stop: () => child.disconnect(),
  };
}

/** The sides take turns at every run, and at going first, so that noise falls on both alike. */
async function runRound(sides, round) {
  for (const side of sides) side.roundMs.push(0);
  for (const [step, { session, batch }] of STEPS.entries()) {
    const digests = new Set();
    for (const side of (round + step) % 2 === 0 ? sides : sides.toReversed()) {
      const { ms, digest } = await side.call('run', session, batch);
      side.roundMs[round] += ms;
      digests.add(digest);
    }
    if (digests.size > 1) throw new Error(`The outputs differ at batch size ${batch}.`);
  }
}

/** The timed rounds as sequences a second, from the worst for the pool to the best. */
function rankRounds([stock, pool]) {
  const sequences = sum(STEPS.map(({ batch }) => batch));
  const rate = (side, round) => (sequences * 1000) / side.roundMs[round];
  return stock.roundMs
    .map((_, round) => ({ stock: rate(stock, round), pool: rate(pool, round) }))
    .slice(WARM_ROUNDS)
    .sort((a, b) => ratio(a) - ratio(b));
}

function report([stock, pool], rounds, setup) {
  const [low, median, high] = [0.25, 0.5, 0.75].map(
    (q) => rounds[Math.round(q * (rounds.length - 1))],
  );
  const mib = (key) => ({ stock: stock[key] / 2 ** 20, pool: pool[key] / 2 ** 20 });
  const row = (label, pair, goal) =>
    `| ${label} | ${pair.stock.toFixed(1)} | ${pair.pool.toFixed(1)} | ${ratio(pair).toFixed(2)} | ${goal} |`;
  const spread = `${ratio(low).toFixed(2)} and ${ratio(high).toFixed(2)}`;
  console.log(
    [
      '| | Stock arenas | Pool | Ratio | Goal |',
      '| --- | ---: | ---: | ---: | --- |',
      row('MiB that the runs left held', mib('runBytes'), `at most ${GOALS.memory}`),
      row('MiB in all, with Node and weights', mib('processBytes'), ''),
      row('Sequences a second', median, `at least ${GOALS.throughput}`),
      '',
      `${setup}\nIn half of the rounds the throughput ratio lay between ${spread}.`,
    ].join('\n'),
  );
  return ratio(mib('runBytes')) <= GOALS.memory && ratio(median) >= GOALS.throughput;
}

async function main() {
  const { values } = parseArgs({
    options: {
      rounds: { type: 'string', default: '15' },
      model: { type: 'string', default: '' },
      help: { type: 'boolean' },
    },
  });
  if (values.help) return console.log(USAGE);
  const rounds = Number(values.rounds);
  if (!Number.isInteger(rounds) || rounds < 1)
    throw new Error(`--rounds must be a whole number above 0, not ${values.rounds}.`);

  if (values.model) accessSync(values.model);

  const sides = ['stock', 'pool'].map((name) => startSide(name, values.model));
  const [version] = await Promise.all(sides.map((side) => side.call('load', SESSIONS, BATCHES)));
  for (let round = 0; round < WARM_ROUNDS + rounds; round++) await runRound(sides, round);
  const memory = await Promise.all(sides.map((side) => side.call('memory')));
  for (const side of sides) side.stop();

  const model = values.model ? path.basename(values.model) : 'a generated encoder';
  const setup = `${rounds} rounds of ${model}, onnxruntime-node ${version}, ${os.cpus()[0].model}.`;
  process.exitCode = report(memory, rankRounds(sides), setup) ? 0 : 1;
}

main().catch((error) => {
  console.error(error.message);
  process.exit(2);
});
