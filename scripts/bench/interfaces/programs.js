// Start-up, the real runtimes under the flag, and the commands.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { encoderInput, encoderModel } = require('../../../test/onnx/model');
const models = require('../../../test/plan/models');
const { writeLlama } = require('../../../test/runtimes/gguf');
const { cpuLlama } = require('../../../test/runtimes/kit');
const { root } = require('../../build/tools');

const REGISTER = path.join(root, 'dist/adapters/register');
const COMMAND = path.join(root, 'dist/tools/cli/main.js');
const MiB = 2 ** 20;

const range = (count) => Array.from({ length: count }, (_, i) => i);
const node = (units, args) => () => (
  execFileSync(process.execPath, args, { stdio: 'pipe' }),
  units
);
const starting = (source) => ({ unit: 'start', prepare: () => node(1, ['-e', source]) });

const program = (flags) => ({
  unit: 'start',
  small: 100,
  prepare(count, folder) {
    for (const i of range(count)) fs.writeFileSync(`${folder}/${i}.js`, `exports.value = ${i};`);
    const source = range(count).map((i) => `require('./${i}.js');`);
    fs.writeFileSync(`${folder}/main.js`, source.join(''));
    return node(1, [...flags, `${folder}/main.js`]);
  },
});

async function sessions(count) {
  require(REGISTER);
  const ort = require('onnxruntime-node');
  const bytes = encoderModel({ layers: 1 });
  const create = () => ort.InferenceSession.create(bytes, { intraOpNumThreads: 1 });
  const kept = [];
  while (kept.length < count) kept.push(await create());
  return { create, kept, input: encoderInput(ort, 1, { tokens: 2 }) };
}

const planning = (unit, small, filesOf) => ({
  unit,
  small,
  prepare(count, folder) {
    for (const [name, content] of Object.entries(filesOf(count))) {
      models.write(path.join(folder, name), content);
    }
    const { planMemory } = require(root);
    return async () => (await planMemory(folder, models.MACHINE), count);
  },
});

const tensors = (count, type) =>
  Object.fromEntries(
    range(count).map((i) => [`blk.${i % 32}.expert.${i}.weight`, [type, 256, 64]]),
  );

/** A server that has twelve models and keeps some results, recorded as a user would. */
async function record(requests, trace) {
  const { defineModel } = require('../../../dist/api/models');
  const pool = require(root).createPool({ backend: 'simulated', limit: '8GiB', trace });
  const all = range(12).map((i) =>
    defineModel(`model ${i}`, { pool, load: () => pool.alloc((40 + 24 * i) * MiB) }),
  );
  let seed = 7;
  const below = (bound) => (seed = (seed * 48271) % 2147483647) % bound;
  const work = (scope) => range(20).map(() => scope.alloc(1 + below(2 ** (10 + below(14)))));
  const results = [];
  for (const i of range(requests)) {
    await all[below(1 + below(all.length))].use(() => pool.scope(work));
    results[i % 500]?.free();
    results[i % 500] = pool.alloc(1 + below(100_000), { tag: 'results' });
  }
  pool.close();
}

const command = (small, name, ...flags) => ({
  unit: 'request',
  small,
  async prepare(count, folder) {
    const file = path.join(folder, 'trace.csv');
    await record(count, file);
    process.chdir(folder);
    delete process.env.VRAMPOOL_BACKEND;
    return node(count, [COMMAND, name, file, ...flags]);
  },
});

module.exports = {
  'Node alone': starting('0'),
  import: starting(`require(${JSON.stringify(root)})`),
  'import and first alloc': starting(`require(${JSON.stringify(root)}).alloc(1)`),
  'program of N modules, alone': program([]),
  'program of N modules, under the flag': program(['--require', REGISTER]),
  'ONNX session beside N': {
    unit: 'create and release',
    small: 50,
    async prepare(count) {
      const { create, kept } = await sessions(count);
      return async () => (await kept.shift().release(), kept.push(await create()), 1);
    },
  },
  'ONNX run among N sessions': {
    unit: 'run',
    small: 50,
    async prepare(count) {
      const { kept, input } = await sessions(count);
      return async () => {
        for (const session of kept) await session.run(input);
        return count;
      };
    },
  },
  'llama context beside N': {
    unit: 'create and dispose',
    small: 5,
    async prepare(count, folder) {
      require(REGISTER);
      const modelPath = path.join(folder, 'model.gguf');
      writeLlama(modelPath);
      const model = await (await cpuLlama()).llama.loadModel({ modelPath });
      const create = () => model.createContext({ contextSize: 256, batchSize: 64 });
      const kept = [];
      while (kept.length < count) kept.push(await create());
      return async () => (await kept.shift().dispose(), kept.push(await create()), 1);
    },
  },
  'plan, N safetensors': planning('tensor', 5000, (count) => ({
    ...models.sharded(tensors(count, 'BF16'), 8),
    'config.json': models.LLAMA_8B_CONFIG,
  })),
  'plan, GGUF with N tokens': planning('token', 25_000, (count) => ({
    'model.gguf': models.gguf(
      {
        'general.architecture': 'llama',
        'tokenizer.ggml.tokens': range(count).map((i) => `t${i}`),
      },
      tensors(500, 'Q4_K'),
    ),
  })),
  'plan, ONNX with N weights': planning('tensor', 2000, (count) => ({
    'model.onnx': models.onnx.model(
      range(count).map(() => models.onnx.initializer(models.onnx.inline('fp16', 4096))),
    ),
  })),
  'replay, N requests': command(2000, 'replay', '--limit', '8GiB'),
  'replay in turns, N requests': command(2000, 'replay', '--limit', '1GiB'),
  'tune, N requests': command(500, 'tune', '--limit', '8GiB'),
  'tune in turns, N requests': command(500, 'tune', '--limit', '1GiB'),
  'report, N requests': command(2000, 'report', '--limit', '1GiB', '--output', 'report.html'),
};
