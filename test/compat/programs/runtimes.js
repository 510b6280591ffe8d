// The real runtimes on the CPU, under vrampool/register or attached by hand.
const { execFileSync } = require('node:child_process');
const { pick, printValues } = require('../facts');

const OPTIONS = { gpu: false, build: 'never', maxThreads: 1, logLevel: 'disabled' };

/** A model ends when the garbage collector takes its runtime's object. */
const kept = [];

async function chat(attach = (llama) => llama) {
  const { getLlama } = await import('node-llama-cpp');
  const model = await attach(await getLlama(OPTIONS)).loadModel({ modelPath: 'files/chat.gguf' });
  const sequence = (await model.createContext({ contextSize: 256 })).getSequence();
  kept.push(sequence);
  const tokens = [];
  for await (const token of sequence.evaluate([300, 301], { yieldEogToken: true })) {
    if (tokens.push(token) === 2) break;
  }
  return tokens.length;
}

async function embed(session) {
  kept.push(session);
  const { Tensor } = require('onnxruntime-node');
  const x = new Tensor('float32', new Float32Array(4 * 256), [1, 4, 256]);
  return Object.values(await session.run({ x }))[0].dims;
}

const open = (options) =>
  require('onnxruntime-node').InferenceSession.create('files/embedder.onnx', options);

const programs = {
  async flag() {
    printValues('a session under the flag gives', await embed(await open()));
    printValues('a chat under the flag gives', await chat());
    const { models, tags } = require('vrampool').stats();
    printValues('the flag makes the models', Object.keys(models).sort());
    printValues('the flag uses the tags', Object.keys(tags).sort());
    printValues('a limit by file name', pick(models['files/embedder.onnx'], 'limitBytes'));
  },

  async attached() {
    const { createPool } = require('vrampool');
    const { attachLlama } = require('vrampool/llama');
    const { defineModel } = require('vrampool/models');
    const { attachOnnxRuntime } = require('vrampool/onnx');
    const pool = createPool();
    require('onnxruntime-node');
    const embedder = defineModel('embedder', {
      pool,
      load: () => open(attachOnnxRuntime({ pool })),
      unload: (session) => session.release(),
    });
    await embedder.wake();
    await embedder.sleep();
    printValues('a session that has slept gives', await embedder.use(embed));
    printValues(
      'an attached llama gives',
      await chat((llama) => attachLlama(llama, { pool, tag: 'chat' })),
    );
    const { models, tags } = pool.stats();
    printValues('attaching makes the models', Object.keys(models).sort());
    printValues('attaching uses the tags', Object.keys(tags).sort());
  },
};

function run(flags, name, variables) {
  const env = { ...process.env, VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '256MiB', ...variables };
  execFileSync(process.execPath, [...flags, __filename, name], { env, stdio: 'inherit' });
}

if (process.argv[2]) {
  programs[process.argv[2]]();
} else {
  run(['--import', 'vrampool/register'], 'flag', {
    VRAMPOOL_MODEL_LIMITS: 'files/embedder.onnx=64MiB',
  });
  run([], 'attached');
}
