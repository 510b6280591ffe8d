// What the tests' child processes use of the real runtimes, and the models that they load.
const fs = require('node:fs');
const { createRequire } = require('node:module');
const os = require('node:os');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { encoderModel } = require('../onnx/model');
const { writeLlama } = require('./gguf');

const MODULES = path.join(__dirname, '..', 'packages', 'node_modules');
/** scripts/check/releases.sh puts an earlier release in the place of a pinned one. */
const earlier = (name) => {
  const folder = path.join(process.env.EARLIER_RELEASE ?? '/dev/null', 'node_modules', name);
  return fs.existsSync(folder) ? folder : undefined;
};
const LLAMA = earlier('node-llama-cpp') ?? path.join(MODULES, 'node-llama-cpp');

/** A text encoder in a folder that transformers.js can load. */
function writePipeline(folder, shape) {
  const tokens = ['[PAD]', '[UNK]', ...'abcdefghijklmnopqrstuvwxyz'];
  const files = {
    'config.json': { model_type: 'bert' },
    'tokenizer_config.json': { pad_token: '[PAD]', unk_token: '[UNK]', model_max_length: 512 },
    'tokenizer.json': {
      added_tokens: [],
      normalizer: null,
      pre_tokenizer: { type: 'BertPreTokenizer' },
      post_processor: null,
      decoder: null,
      model: {
        type: 'WordPiece',
        unk_token: '[UNK]',
        continuing_subword_prefix: '',
        vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
      },
    },
  };
  fs.mkdirSync(path.join(folder, 'onnx'), { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    fs.writeFileSync(path.join(folder, name), JSON.stringify(content));
  }
  const model = encoderModel({ ...shape, vocabulary: tokens.length });
  fs.writeFileSync(path.join(folder, 'onnx', 'model.onnx'), model);
}

/** A temporary project that has vrampool, the runtimes, and three models of about 24 MiB. */
function makeProject() {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-runtimes-')));
  const link = (target, name) => {
    fs.mkdirSync(path.dirname(path.join(folder, 'node_modules', name)), { recursive: true });
    fs.symlinkSync(target, path.join(folder, 'node_modules', name));
  };
  link(path.join(__dirname, '..', '..'), 'vrampool');
  link(LLAMA, 'node-llama-cpp');
  link(path.join(MODULES, '@huggingface/transformers'), '@huggingface/transformers');
  // Two versions cannot load in one process.
  const transformers = path.join(MODULES, '@huggingface/transformers/package.json');
  link(
    earlier('onnxruntime-node') ??
      path.dirname(createRequire(transformers).resolve('onnxruntime-node/package.json')),
    'onnxruntime-node',
  );

  const models = path.join(folder, 'models');
  writePipeline(path.join(models, 'embedder'), { width: 512, layers: 2 });
  fs.writeFileSync(path.join(models, 'plain.onnx'), encoderModel({ width: 512, layers: 2 }));
  writeLlama(path.join(models, 'chat.gguf'));
  return folder;
}

/** node-llama-cpp, and a `Llama` of its CPU build that logs nothing. */
async function cpuLlama() {
  const llamaCpp = await import(pathToFileURL(path.join(LLAMA, 'dist/index.js')));
  const options = { gpu: false, build: 'never', maxThreads: 1, logLevel: 'disabled' };
  return { ...llamaCpp, llama: await llamaCpp.getLlama(options) };
}

/** Greedy tokens. `between` is awaited after each. */
async function generate(context, count, between = () => {}) {
  const sequence = context.getSequence();
  const tokens = [];
  for await (const token of sequence.evaluate(context.model.tokenize('once upon a time'))) {
    if (tokens.push(token) === count) break;
    await between(sequence);
  }
  await sequence.dispose();
  return tokens;
}

/** Waits until `test` holds. */
async function until(test) {
  while (!test()) await require('node:timers/promises').setTimeout(1);
}

/** All that a test's function gets. */
async function llamaKit(vrampool, files) {
  const { attachLlama } = require('../../dist/adapters/llama');
  const { llama: stock, ...llamaCpp } = await cpuLlama();
  const llama = attachLlama((await cpuLlama()).llama);
  const small = { contextSize: 256, batchSize: 64 };
  const open = async (from, modelPath, options) =>
    (await from.loadModel({ modelPath })).createContext({ ...small, ...options });
  /** Admits work that holds `size` until the function that this gives is called. */
  const occupy = (size) =>
    new Promise((held) => {
      const pool = vrampool.getPool();
      const work = pool.admission.budgets.outside(() =>
        pool.admit(size, () => new Promise((end) => held(() => (end(), work)))),
      );
    });
  const own = { attachLlama, files, llama, llamaCpp, occupy, open, small, stock };
  return { ...vrampool, ...require('../../dist/api/models'), ...module.exports, ...own };
}

module.exports = { MODULES, cpuLlama, generate, llamaKit, makeProject, until };
