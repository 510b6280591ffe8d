// Runs one unmodified server on a real card: as it is, and with vrampool/register under a limit that
// holds only its largest model. The models take turns at every token, so each sleeps between any
// two. Prints JSON. The exit code is 0 if all held, and else 1, also if the stock runtime fails.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { isDeepStrictEqual, parseArgs } = require('node:util');
const { encoderModel } = require('../onnx/model');
const { ROOT, cleanEnv } = require('../support/child');
const { writeLlama } = require('./gguf');

const OPTIONS = {
  // The folder in which node-llama-cpp is installed.
  packages: { type: 'string', default: path.join(__dirname, '..', 'packages') },
  // One in which onnxruntime-node has its CUDA provider. Without it there are only llamas.
  'onnx-packages': { type: 'string' },
  // GGUF files of about one size, in place of the two generated ones.
  llama: { type: 'string', multiple: true },
  turns: { type: 'string', default: '24' },
  timed: { type: 'string', default: '200' },
  // The CPU builds on a host pool.
  cpu: { type: 'boolean', default: false },
};
const LLAMA = { width: 512, feedForward: 1408 };
const ENCODER = { width: 1024, layers: 2 };

function writeModels(folder, options) {
  const llamas =
    options.llama?.map((file) => path.resolve(file)) ??
    [1, 2].map((seed) => writeLlama(path.join(folder, `llama-${seed}.gguf`), { ...LLAMA, seed }));
  if (!options['onnx-packages']) return { llamas };
  const file = path.join(folder, 'encoder.onnx');
  fs.writeFileSync(file, encoderModel(ENCODER));
  return {
    llamas,
    onnxPackages: path.resolve(options['onnx-packages']),
    encoder: { file, ...ENCODER },
  };
}

/** With `settings`, which are variables, it has the flag. */
function serve(plan, settings) {
  const flag = settings ? ['--import', 'vrampool/register'] : [];
  const argument = JSON.stringify({ ...plan, vrampool: settings && ROOT });
  const { status, signal, stdout } = spawnSync(
    process.execPath,
    [...flag, path.join(__dirname, 'on-gpu-server.js'), argument],
    { cwd: ROOT, env: cleanEnv(settings), encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] },
  );
  if (status !== 0) {
    const which = settings ? 'with' : 'without';
    throw new Error(`The server ${which} vrampool ended with ${signal ?? status}.`);
  }
  return JSON.parse(stdout.trimEnd().split('\n').pop());
}

/** Room for the largest model at work, and for half of the smallest. */
function limitFor({ models }) {
  const all = Object.values(models);
  const largest = Math.max(...all.map((m) => m.residentBytes + m.runningBytes + m.budgetBytes));
  return Math.ceil(largest + Math.min(...all.map((m) => m.residentBytes)) / 2);
}

function compare(plan, stock) {
  const backend = { VRAMPOOL_BACKEND: plan.cpu ? 'host' : 'cuda' };
  const limitBytes = limitFor(serve({ ...plan, turns: 2, timed: 1 }, backend).stats);
  const { outputs, rates, stats } = serve(plan, { ...backend, VRAMPOOL_LIMIT: limitBytes });
  const models = Object.values(stats.models);
  const checks = {
    // The stand-in's kernels compute nothing, so its outputs are whatever the memory held.
    sameOutputs: stock.devices.includes('Stand-in GPU')
      ? null
      : isDeepStrictEqual(outputs, stock.outputs),
    allInPool: models.length === outputs.length,
    sleptEveryTurn: models.every(({ wakes }) => wakes >= plan.turns - 1),
    withinLimit: stats.peakReservedBytes <= limitBytes,
  };
  const speeds = rates.map(({ of, perSecond }, i) => {
    const stockPerSecond = stock.rates[i].perSecond;
    return { of, perSecond, stockPerSecond, ratio: perSecond / stockPerSecond };
  });
  const passed = !Object.values(checks).includes(false);
  const { peakReservedBytes } = stats;
  return { passed, checks, limitBytes, peakReservedBytes, speeds, models: stats.models };
}

function main() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-on-gpu-'));
  try {
    const { values: options } = parseArgs({ options: OPTIONS });
    const [packages, cpu] = [path.resolve(options.packages), options.cpu];
    const [turns, timed] = [options.turns, options.timed].map(Number);
    if (!(turns >= 2 && timed >= 1)) throw new Error('Give at least 2 --turns and 1 --timed.');
    const plan = { ...writeModels(folder, options), packages, cpu, turns, timed };
    const stock = serve(plan);
    return { devices: stock.devices, ...compare(plan, stock) };
  } catch (error) {
    return { passed: false, error: error.message };
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

const result = main();
console.log(JSON.stringify(result, null, 2));
process.exitCode = Number(!result.passed);
