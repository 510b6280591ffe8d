// The real runtimes on the CPU, as they are and under vrampool/register.
const { fork } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { encoderModel } = require('../../test/onnx/model');
const { cleanEnv } = require('../../test/support/child');
const { writeLlama } = require('../../test/runtimes/gguf');
const { installRuntimes } = require('../build/steps');
const { measureChats } = require('./runtimes-chats');

const USAGE = `Usage: npm run bench:runtimes -- [--rounds N] [--onnx FILE.onnx] [--llama FILE.gguf]
                                 [--server PROGRAM] [--chats]

It generates the models that you do not give. The ONNX file is a text encoder, such as
all-MiniLM-L6-v2. --server names llama.cpp's llama-server, to compare first tokens with, and
--chats measures only the two chats. The exit code is 1 if a goal is missed.`;

const SESSIONS = 3;
const BATCHES = [1, 16, 4, 32, 2, 8];
const TOKENS = { steps: 8, each: 8 };
const WARM_ROUNDS = 2;
const ENCODER = { width: 256, layers: 2 };
const LLAMA = { width: 1024, feedForward: 2816, layers: 4 };

// Each session sees every batch size, in an order of its own.
const ENCODINGS = BATCHES.flatMap((_, turn) =>
  Array.from({ length: SESSIONS }, (_, session) => [
    'encode',
    session,
    BATCHES[(turn + 2 * session) % BATCHES.length],
  ]),
);
const GENERATIONS = Array.from({ length: TOKENS.steps }, (_, i) => ['generate', TOKENS.each, !i]);

const ratio = ({ stock, pool }) => pool / stock;

function startSide(name, variables) {
  const register =
    name === 'pool' ? ['--require', require.resolve('../../dist/adapters/register')] : [];
  const child = fork(path.join(__dirname, 'runtimes-side.js'), [name], {
    execArgv: ['--expose-gc', ...register],
    env: cleanEnv({ VRAMPOOL_BACKEND: 'host', ORT_DISABLE_TELEMETRY: '1', ...variables }),
  });
  child.on('exit', (status, signal) => {
    if (signal === 'SIGTERM') return;
    console.error(`The ${name} side ended with ${signal ?? status}.`);
    process.exit(2);
  });
  return {
    name,
    async call(method, ...args) {
      child.send({ method, args });
      return (await once(child, 'message'))[0];
    },
    stop: () => child.kill(),
  };
}

/**
 * The milliseconds of each side in the timed rounds. The sides take turns at
 * every step, and at going first, so that noise falls on both alike.
 */
async function timeRounds(sides, steps, count) {
  const rounds = [];
  for (let round = 0; round < WARM_ROUNDS + count; round++) {
    const times = { stock: 0, pool: 0 };
    for (const [index, step] of steps.entries()) {
      const outputs = new Set();
      for (const side of (round + index) % 2 === 0 ? sides : sides.toReversed()) {
        const { ms, output } = await side.call(...step);
        times[side.name] += ms;
        outputs.add(output);
      }
      if (outputs.size > 1) throw new Error(`The outputs of ${step.join(' ')} differ.`);
    }
    rounds.push(times);
  }
  return rounds.slice(WARM_ROUNDS);
}

/** The median round, with the ratios of the quartiles. */
function middleOf(rounds, convert = (ms) => ms) {
  rounds.sort((a, b) => ratio(a) - ratio(b));
  const [low, median, high] = [0.25, 0.5, 0.75]
    .map((share) => rounds[Math.round(share * (rounds.length - 1))])
    .map(({ stock, pool }) => ({ stock: convert(stock), pool: convert(pool) }));
  return { ...median, quartiles: [ratio(low), ratio(high)].sort((a, b) => a - b) };
}

async function measure(files, count) {
  const sides = ['stock', 'pool'].map(startSide);
  const both = (...call) => Promise.all(sides.map((side) => side.call(...call)));
  const rate = async (steps, amount) =>
    middleOf(await timeRounds(sides, steps, count), (ms) => (amount * 1000) / ms);
  const restart = async (runtime) =>
    middleOf(await timeRounds(sides, [['restart', runtime, files[runtime]]], count));

  await both('openSessions', files.onnx, SESSIONS, BATCHES);
  const sequences = await rate(ENCODINGS, SESSIONS * BATCHES.reduce((a, b) => a + b));
  const [stock, pool] = await both('memory');
  const mib = (key) => ({ stock: stock[key] / 2 ** 20, pool: pool[key] / 2 ** 20 });
  await both('openChat', files.llama);
  const rows = [
    ['ONNX: sequences a second', sequences, { least: 0.97 }],
    ['ONNX: MiB that the runs left held', mib('runBytes'), { most: 0.5 }],
    ['ONNX: MiB in all, with Node and weights', mib('processBytes'), {}],
    ['ONNX: ms to load again, or to wake', await restart('onnx'), { most: 0.2 }],
    [
      'llama: tokens a second',
      await rate(GENERATIONS, TOKENS.steps * TOKENS.each),
      { least: 0.97 },
    ],
    ['llama: ms to load again, or to wake', await restart('llama'), {}],
  ];
  for (const side of sides) side.stop();
  return rows;
}

function report(other, rows) {
  console.log(
    `| | ${other} | Pool | Ratio | Quartiles | Goal |\n| --- | --: | --: | --: | --- | --- |`,
  );
  for (const [label, pair, { least, most }] of rows) {
    const figures = [pair.stock.toFixed(1), pair.pool.toFixed(1), ratio(pair).toFixed(2)];
    const spread = pair.quartiles?.map((value) => value.toFixed(2)).join(' to ');
    const goal = least ? `at least ${least}` : most && `at most ${most}`;
    console.log(`| ${[label, ...figures, spread, goal].join(' | ')} |`);
  }
  console.log();
  return rows.every(([, pair, { least = 0, most = Infinity }]) => {
    return ratio(pair) >= least && ratio(pair) <= most;
  });
}

async function main() {
  const { values } = parseArgs({
    options: {
      rounds: { type: 'string', default: '15' },
      onnx: { type: 'string' },
      llama: { type: 'string' },
      server: { type: 'string' },
      chats: { type: 'boolean' },
      help: { type: 'boolean' },
    },
  });
  if (values.help) return console.log(USAGE);
  const rounds = Number(values.rounds);
  if (!Number.isInteger(rounds) || rounds < 1)
    throw new Error(`--rounds must be a whole number above 0, not ${values.rounds}.`);
  for (const file of [values.onnx, values.llama]) if (file) fs.accessSync(file);
  installRuntimes();

  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-bench-'));
  process.on('exit', () => fs.rmSync(folder, { recursive: true }));
  const onnx = values.onnx ?? path.join(folder, 'generated.onnx');
  if (!values.onnx) fs.writeFileSync(onnx, encoderModel(ENCODER));
  const llama = values.llama ?? writeLlama(path.join(folder, 'generated.gguf'), LLAMA);

  const alone = values.chats || report('Stock', await measure({ onnx, llama }, rounds));
  const setting = { file: llama, folder: path.join(folder, 'chats'), server: values.server };
  const chats = await measureChats(startSide, setting, rounds);
  const together = report(
    'Other',
    chats.map(([label, times, goal]) => [label, middleOf(times), goal]),
  );
  process.exitCode = alone && together ? 0 : 1;
  const names = (values.chats ? [llama] : [onnx, llama])
    .map((file) => path.basename(file))
    .join(' and ');
  console.log(`${rounds} rounds of ${names}, one thread, ${os.cpus()[0].model}.`);
}

main().catch((error) => {
  console.error(error.message);
  process.exit(2);
});
