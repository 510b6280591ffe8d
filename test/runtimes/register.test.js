// Unmodified programs under vrampool/register, with the real runtimes on the CPU.
const fs = require('node:fs');
const path = require('node:path');
const { env: standinEnv } = require('../driver/standin');
const { runNode } = require('../support/child');
const { makeProject } = require('./kit');

const MiB = 2 ** 20;
const IMPORT = ['--import', 'vrampool/register'];
const HOST = { VRAMPOOL_BACKEND: 'host' };
let cwd;
beforeAll(() => (cwd = makeProject()));
afterAll(() => fs.rmSync(cwd, { recursive: true }));

/** Runs a file with this text, and gives the last line that it prints, and the pool's warnings. */
async function run(flags, name, text, env = HOST) {
  fs.writeFileSync(path.join(cwd, name), text);
  const { status, stdout, stderr } = await runNode([...flags, name], { cwd, env });
  if (status !== 0) throw new Error(`The program ended with ${status}:\n${stdout}${stderr}`);
  const warnings = [...stderr.matchAll(/VrampoolWarning: (.*)/g)].map(([, message]) => message);
  return { value: JSON.parse(stdout.trim().split('\n').at(-1)), warnings, stdout, stderr };
}

/** `fn` gets onnxruntime-node, and a function that opens the plain session. */
function withOnnx(fn, env, flags = IMPORT) {
  const text = `const ort = require('onnxruntime-node');
    const open = (options) => ort.InferenceSession.create('models/plain.onnx', options);
    (${fn})(ort, open).then((value) => console.log(JSON.stringify(value)));`;
  return run(flags, 'program.cjs', text, env);
}

test('a file whose path has many wide characters loads, under the end of that path', async () => {
  const program = async (ort) => {
    const fs = require('node:fs');
    const wide = '\u{20000}'.repeat(50);
    fs.mkdirSync(wide);
    fs.copyFileSync('models/plain.onnx', `${wide}/${wide}.onnx`);
    const session = await ort.InferenceSession.create(`${wide}/${wide}.onnx`);
    const names = Object.keys(require('vrampool').stats().models);
    await session.release();
    return names;
  };
  const { value } = await withOnnx(program);
  expect(value).toEqual([`${'\u{20000}'.repeat(37)}.onnx`]);
});

test('a pipeline, a session and a chat give the same outputs in a limit that holds one', async () => {
  const program = fs.readFileSync(path.join(__dirname, 'server.mjs'), 'utf8');
  const watched = `${program}; console.log(JSON.stringify((await import('vrampool')).stats()));`;
  const stock = await run([], 'stock.mjs', program);
  const pooled = await run(IMPORT, 'pooled.mjs', watched, { ...HOST, VRAMPOOL_LIMIT: '36MiB' });
  expect(JSON.parse(pooled.stdout.split('\n')[0])).toEqual(stock.value);
  expect(pooled.warnings).toEqual([]);

  const { models, peakReservedBytes } = pooled.value;
  expect(peakReservedBytes).toBeLessThanOrEqual(36 * MiB);
  const names = ['embedder/model.onnx', 'models/chat.gguf', 'models/plain.onnx'];
  expect(Object.keys(models).sort()).toEqual(names);
  for (const { residentBytes, savedBytes, wakes, loads } of Object.values(models)) {
    expect(residentBytes + savedBytes).toBeGreaterThan(18 * MiB);
    expect([loads, wakes > 0]).toEqual([1, true]);
  }
});

describe.each([
  ['--import', IMPORT, {}],
  ['--require', ['--require', 'vrampool/register'], {}],
  ['NODE_OPTIONS', [], { NODE_OPTIONS: '--require vrampool/register' }],
])('%s', (_, flags, env) => {
  test('reaches the main thread, workers of every kind, and cluster workers', async () => {
    const program = async () => {
      const { once } = require('node:events');
      const cluster = require('node:cluster');
      const { Worker, isMainThread, parentPort } = require('node:worker_threads');
      const ort = require('onnxruntime-node');
      const session = await ort.InferenceSession.create('models/plain.onnx');
      const names = Object.keys(require('vrampool').stats().models);
      if (!isMainThread || cluster.isWorker) {
        await session.release();
        if (isMainThread) return process.send(names, () => process.disconnect());
        return parentPort.postMessage(names);
      }
      const answers = [names];
      for (const start of [
        () => new Worker(__filename),
        () => new Worker(__filename, { execArgv: [] }),
        () => new Worker(`require(${JSON.stringify(__filename)})`, { eval: true }),
        () => cluster.fork(),
      ]) {
        const child = start();
        const [[answer]] = await Promise.all([once(child, 'message'), once(child, 'exit')]);
        answers.push(answer);
      }
      await session.release();
      console.log(JSON.stringify(answers));
    };
    const { value } = await run(flags, 'threads.cjs', `(${program})()`, { ...HOST, ...env });
    const [one, two] = [['models/plain.onnx'], ['models/plain.onnx', 'models/plain.onnx #2']];
    expect(value).toEqual([one, two, two, two, one]);
  });
});

describe('copies of one file', () => {
  const NAME = 'models/plain.onnx';
  const env = { ...HOST, VRAMPOOL_MODEL_LIMITS: `${NAME}=60MiB` };
  const helpers = () => ({
    limits() {
      const models = Object.entries(require('vrampool').stats().models);
      return Object.fromEntries(models.map(([name, { limitBytes }]) => [name, limitBytes]));
    },
    /** Gives the name under which the session's model closes, which it does a moment later. */
    release: (session) =>
      new Promise((resolve) => {
        require('node:diagnostics_channel').subscribe('vrampool:model', ({ event, model }) => {
          if (event === 'close') resolve(model);
        });
        session.release();
      }),
  });
  const withCopies = (fn) => withOnnx(`(ort, open) => (${fn})(ort, open, (${helpers})())`, env);

  test('have its limit, and its label once they are alone, over many reloads', async () => {
    const program = async (ort, open, { limits, release }) => {
      const seen = [];
      let session = await open();
      for (let reload = 0; reload < 5; reload++) {
        const old = session;
        session = await open();
        const together = limits();
        await release(old);
        seen.push([together, limits()]);
      }
      return { seen, last: await release(session) };
    };
    const { value, warnings } = await withCopies(program);
    const alone = { [NAME]: 60 * MiB };
    const reload = [{ ...alone, [`${NAME} #2`]: 60 * MiB }, alone];
    expect(value).toEqual({ seen: Array(5).fill(reload), last: NAME });
    expect(warnings).toEqual([]);
  });

  test('are not confused with a name that really ends in a number', async () => {
    const program = async (ort, open, { limits, release }) => {
      require('node:fs').copyFileSync('models/plain.onnx', 'models/plain.onnx #2');
      await ort.InferenceSession.create('models/plain.onnx #2');
      const seen = [limits()];
      const [first] = [await open(), await open()];
      seen.push(limits());
      await release(first);
      return [...seen, limits()];
    };
    const other = { [`${NAME} #2`]: null };
    expect((await withCopies(program)).value).toEqual([
      other,
      { ...other, [NAME]: 60 * MiB, [`${NAME} #3`]: 60 * MiB },
      { ...other, [NAME]: 60 * MiB },
    ]);
  });
});

test('a program without a runtime loads no addon and no driver', async () => {
  const program = `console.log(JSON.stringify(require('node:fs').readFileSync('/proc/self/maps', 'utf8')))`;
  const { value } = await run(IMPORT, 'none.cjs', program, standinEnv());
  expect(value).toContain('libc');
  expect(value).not.toMatch(/\.node\b|libcuda/);
});

test("a session's options, errors and class are those of the runtime", async () => {
  const program = async (ort, open) => {
    const options = Object.freeze({ extra: Object.freeze({ session: {} }), logSeverityLevel: 4 });
    const session = await open(options);
    const errors = [
      await ort.InferenceSession.create('missing.onnx').catch((e) => e),
      await open({ intraOpNumThreads: 'many' }).catch((e) => e),
      await open({ extra: 3 }).catch((e) => e),
      await session.run({ x: new ort.Tensor(new Float32Array(1), [1]) }).catch((e) => e),
      await session.release().then(() => session.release().catch((e) => e)),
    ];
    const seen = errors.map((error) => [error?.constructor.name, error?.message]);
    return [seen, session instanceof ort.InferenceSession, session.inputNames];
  };
  expect((await withOnnx(program)).value).toEqual((await withOnnx(program, HOST, [])).value);
});

test('a session that is released, collected or fails to load leaves nothing', async () => {
  const program = async (ort, open) => {
    const { stats } = require('vrampool');
    await ort.InferenceSession.create('missing.onnx').catch(() => {});
    await (await open()).release();
    await open();
    const kept = Object.keys(stats().models).length;
    for (let i = 0; i < 500 && Object.keys(stats().models).length > 0; i++) {
      globalThis.gc();
      await require('node:timers/promises').setTimeout(10);
    }
    return [kept > 0, stats().models, stats().allocatedBytes];
  };
  expect((await withOnnx(program, HOST, [...IMPORT, '--expose-gc'])).value).toEqual([true, {}, 0]);
});

test('a session that can never fit gets our error, and the others go on', async () => {
  const program = async (ort, open) => {
    const { isOutOfMemory, getPool } = require('vrampool');
    const refusal = await open().catch((e) => e);
    await getPool().setLimit('64MiB');
    return [isOutOfMemory(refusal), refusal.reason, (await open()).inputNames];
  };
  const { value } = await withOnnx(program, { ...HOST, VRAMPOOL_LIMIT: '16MiB' });
  expect(value).toEqual([true, 'limit', ['x']]);
});

test('sessions inside a load are that model, and admitted runs fit what they measured', async () => {
  const program = async (ort, open) => {
    const pool = require('vrampool').getPool();
    const { defineModel } = require('vrampool/models');
    const single = await open();
    const x = new ort.Tensor(new Float32Array(512 * 512), [4, 128, 512]);
    const peak = await pool.measure(() => single.run({ x }));
    await defineModel('pair', { load: () => Promise.all([open(), open()]) }).wake();
    await single.run({ x });
    await pool.admit(peak, () => {
      for (let size = 2 ** 26; size >= 1; size /= 2)
        while (pool.admission.budgets.outside(() => pool.tryAlloc(size)));
      return single.run({ x });
    });
    const { models } = pool.stats();
    return [peak > 0, Object.keys(models), models.pair.savedBytes + models.pair.residentBytes];
  };
  const { value } = await withOnnx(program, { ...HOST, VRAMPOOL_LIMIT: '56MiB' });
  expect(value).toEqual([true, ['models/plain.onnx', 'pair'], 44 * MiB]);
});

test("the timeout of an admit bounds a run's wait for its model", async () => {
  const program = async (ort, open) => {
    const pool = require('vrampool').getPool();
    const session = await open();
    const feeds = { x: new ort.Tensor(new Float32Array(512), [1, 1, 512]) };
    let finish;
    const other = pool.admit('30MiB', () => new Promise((resolve) => (finish = resolve)));
    while (!finish) await require('node:timers/promises').setTimeout(5);
    const run = (timeout) => pool.admit('1MiB', () => session.run(feeds), { timeout });
    const { code } = await run(50).catch((error) => error);
    finish();
    await other;
    return [code, Object.keys(await run(60_000))];
  };
  const { value } = await withOnnx(program, { ...HOST, VRAMPOOL_LIMIT: '36MiB' });
  expect(value).toEqual(['ERR_VRAMPOOL_TIMEOUT', ['y']]);
});

test('a start-up or a larger batch beside idle models causes no refusal, and no error in a log', async () => {
  const program = async (ort, open) => {
    const { getLlama } = await import('node-llama-cpp');
    const llama = await getLlama({ gpu: false, build: 'never', maxThreads: 1, logLevel: 'error' });
    const run = (session, rows) =>
      session.run({ x: new ort.Tensor(new Float32Array(rows * 512), [rows / 8, 8, 512]) });
    const sessions = [await open(), await open(), await open()];
    const model = await llama.loadModel({ modelPath: 'models/chat.gguf' });
    for (const rows of [8, 1024]) {
      for (const session of sessions) await run(session, rows);
      const context = await model.createContext({
        contextSize: Math.max(rows, 256),
        batchSize: 64,
      });
      await context.getSequence().evaluateWithoutGeneratingNewTokens([300, 301]);
    }
    return require('vrampool').stats();
  };
  const { value, stdout, stderr } = await withOnnx(program, { ...HOST, VRAMPOOL_LIMIT: '56MiB' });
  expect([value.outOfMemoryErrors, stderr, stdout.trim().split('\n').length]).toEqual([0, '', 1]);
  const models = Object.values(value.models);
  expect(models.map(({ loads, sleeps }) => [loads, sleeps > 0])).toEqual(Array(4).fill([1, true]));
});

test('a wait with no timeout ends at waitTimeoutMs, and advice and the log are for an operator', async () => {
  const program = async (ort, open) => {
    const pool = require('vrampool').getPool();
    const { getLlama } = await import('node-llama-cpp');
    const llama = await getLlama({ gpu: false, build: 'never', maxThreads: 1 });
    const load = () => llama.loadModel({ modelPath: 'models/chat.gguf' });
    // Each of these takes longer than the timeout, which bounds only a wait.
    const session = await open({ logSeverityLevel: 4 });
    const run = (rows) =>
      session.run({ x: new ort.Tensor(new Float32Array(rows * 512), [1, rows, 512]) });
    const failures = [];
    const note = ({ code, message }) => failures.push([code, message]);
    let finish;
    await new Promise((held) =>
      pool.admit('30MiB', () => new Promise((end) => held((finish = end)))),
    );
    for (const call of [() => run(1), open, load]) await call().catch(note);
    pool.setQueueLimit(0);
    await run(1).catch(note);
    pool.setQueueLimit(8);
    finish();
    await pool.setLimit('16MiB');
    await open({ logSeverityLevel: 4 }).catch(note);
    return failures;
  };
  const env = { VRAMPOOL_LIMIT: '36MiB', VRAMPOOL_WAIT_TIMEOUT_MS: '1', VRAMPOOL_LOG: '1' };
  const { value, stderr } = await withOnnx(program, { ...HOST, ...env });
  const failure = (code, advice) => [`ERR_VRAMPOOL_${code}`, expect.stringContaining(advice)];
  expect(value).toEqual([
    ...Array(3).fill(failure('TIMEOUT', 'within 1 ms (VRAMPOOL_WAIT_TIMEOUT_MS)')),
    failure('QUEUE_FULL', 'raise VRAMPOOL_QUEUE_LIMIT'),
    failure('OUT_OF_MEMORY', 'aise VRAMPOOL_LIMIT to at least'),
  ]);
  expect(value.join()).not.toMatch(/\w\(\)|retry/);
  expect(stderr.match(/Serving \D+/g)).toEqual([
    'Serving ONNX Runtime ',
    'Serving node-llama-cpp ',
  ]);
});

test('with strict, each load that cannot be served fails', async () => {
  const program = async (ort, open) => {
    const { getLlama } = await import('node-llama-cpp');
    const llama = await getLlama({ gpu: false, build: 'never' });
    const chat = () => llama.loadModel({ modelPath: 'models/chat.gguf', useMmap: true });
    const outcomes = [];
    for (const load of [chat, chat, () => open({ executionProviders: ['webgpu', 'cpu'] })])
      outcomes.push(await load().catch(({ code, message }) => `${code} ${message}`));
    return outcomes;
  };
  for (const [env, reason] of [
    [HOST, 'useMmap'],
    [standinEnv(), 'runs on the CPU'],
  ]) {
    const { value, warnings } = await withOnnx(program, { ...env, VRAMPOOL_STRICT: '1' });
    const refusal = (why) =>
      expect.stringMatching(`^ERR_VRAMPOOL_CONFIG .*VRAMPOOL_STRICT.*${why}`);
    expect([value, warnings]).toEqual([[reason, reason, 'webgpu'].map(refusal), []]);
  }
});

test.each([
  ['the CPU provider beside a GPU', {}, standinEnv(), /runs on the CPU.*backend is cuda/],
  ['a missing CUDA provider', { executionProviders: ['cuda'] }, standinEnv(), /not installed/],
  ['another provider', { executionProviders: ['webgpu', 'cpu'] }, HOST, /'webgpu' provider/],
  ['its own arena', { extra: { session: { use_env_allocators: '0' } } }, HOST, /turns use_env/],
])('%s gets one warning, and opens no pool', async (_, options, env, reason) => {
  const program = `async (ort, open) => {
    const outcome = () => open(${JSON.stringify(options)}).then(() => 'opened', (e) => e.message);
    return [await outcome(), await outcome()];
  }`;
  const report = path.join(cwd, 'report.json');
  const reporting = env === HOST ? env : standinEnv({ report });
  const { value, warnings } = await withOnnx(program, reporting);
  if (env !== HOST) expect(JSON.parse(fs.readFileSync(report)).contextsCreated).toEqual([0]);
  expect(warnings).toEqual([expect.stringMatching(reason)]);
  expect(warnings[0]).toContain('"models/plain.onnx"');
  expect(value).toEqual((await withOnnx(program, env, [])).value);
});

test.each([
  ['no GPU', standinEnv({ initError: 100 }), 'ERR_VRAMPOOL_DRIVER'],
  ['no such GPU', { ...standinEnv(), VRAMPOOL_DEVICE: '1' }, 'ERR_VRAMPOOL_CONFIG'],
])('with the backend cuda and %s, every load of either runtime fails', async (_, env, code) => {
  const program = async (ort, open) => {
    const { getLlama } = await import('node-llama-cpp');
    const llama = await getLlama({ gpu: false, build: 'never' });
    const chat = () => llama.loadModel({ modelPath: 'models/chat.gguf' });
    const fallingBack = () => open({ executionProviders: ['cuda', 'cpu'] });
    const codes = [];
    for (const load of [chat, chat, open, fallingBack])
      codes.push(await load().catch((e) => e.code));
    return codes;
  };
  const { value, warnings } = await withOnnx(program, { ...env, VRAMPOOL_BACKEND: 'cuda' });
  expect([value, warnings]).toEqual([Array(4).fill(code), []]);
});

async function runtimesIn(folder, env) {
  const main = path.join(__dirname, '../../dist/tools/cli/main.js');
  const { stdout } = await runNode([main, 'doctor', '--json'], { cwd: folder, env });
  const checks = JSON.parse(stdout).checks.filter(({ name }) => name === 'Runtime');
  return checks.map(({ status, detail }) => `${status}: ${detail}`);
}

describe('another release', () => {
  const OUT_OF_MEMORY = 'ERR_VRAMPOOL_OUT_OF_MEMORY';

  /** A project with a copy of onnxruntime-node, whose native session has the members `more` too. */
  function withRelease(version, more = '') {
    const real = fs.realpathSync(path.join(cwd, 'node_modules/onnxruntime-node'));
    const folder = fs.mkdtempSync(path.join(cwd, 'release-'));
    const copy = path.join(folder, 'node_modules/onnxruntime-node');
    const binaries = path.join('bin/napi-v6', process.platform, process.arch);
    fs.cpSync(`${real}/dist`, `${copy}/dist`, { recursive: true });
    fs.cpSync(path.join(real, binaries), path.join(copy, binaries), { recursive: true });
    fs.writeFileSync(`${copy}/package.json`, JSON.stringify({ version, main: 'dist/index.js' }));
    fs.appendFileSync(
      `${copy}/dist/binding.js`,
      `\nObject.assign(exports.binding.InferenceSession.prototype, { ${more} });`,
    );
    const common = require.resolve('onnxruntime-common', { paths: [real] });
    fs.symlinkSync(common.replace(/\/dist\/.*/, ''), path.join(copy, '../onnxruntime-common'));
    return path.basename(folder);
  }

  const program = `(${async () => {
    const ort = require('onnxruntime-node');
    const { stats } = require('vrampool');
    const open = () => ort.InferenceSession.create('models/plain.onnx');
    const first = await open();
    const second = await open().catch((error) => error);
    const pinned = Object.values(stats().models).map((model) => model.pinned);
    console.log(JSON.stringify([second.code ?? first.inputNames, pinned]));
  }})()`;

  test.each([
    ['1.20.1', '', [['x'], []], [/outside the pool.* from 1.21 on, and this is 1.20.1/]],
    ['2.0.0', '', [['x'], [false, false]], []],
    ['1.99.0', 'peek() {}', [OUT_OF_MEMORY, [true]], [/will not sleep.*\(InferenceSession.peek\)/]],
  ])('of ONNX Runtime, %s, is judged by its shape', async (version, more, expected, patterns) => {
    const file = `${withRelease(version, more)}/program.cjs`;
    const env = { ...HOST, VRAMPOOL_LIMIT: '36MiB' };
    const { value, warnings } = await run(IMPORT, file, program, env);
    expect([value, warnings]).toEqual([expected, patterns.map((p) => expect.stringMatching(p))]);
  });

  test('that is not served fails all the same with the backend cuda and no GPU', async () => {
    const text = `require('onnxruntime-node').InferenceSession.create('models/plain.onnx')
      .then(() => 'opened', (error) => error.code).then((end) => console.log(JSON.stringify(end)))`;
    const env = { ...standinEnv({ initError: 100 }), VRAMPOOL_BACKEND: 'cuda' };
    const { value, warnings } = await run(IMPORT, `${withRelease('1.20.1')}/open.cjs`, text, env);
    expect([value, warnings]).toEqual(['ERR_VRAMPOOL_DRIVER', []]);
  });

  test("with an unknown call, keeps it, and keeps the weights out of the caller's model", async () => {
    const attached = async () => {
      const ort = require('onnxruntime-node');
      const options = require('vrampool/onnx').attachOnnxRuntime();
      const { InferenceSession } = require('onnxruntime-node/dist/binding').binding;
      const load = () => ort.InferenceSession.create('models/plain.onnx', options);
      const model = require('vrampool/models').defineModel('own', { load });
      await model.wake();
      await model.sleep();
      const { allocatedBytes, models } = require('vrampool').stats();
      const answer = new InferenceSession().peek(2);
      console.log(JSON.stringify([answer, models.own.savedBytes, allocatedBytes > 2 ** 24]));
    };
    const file = `${withRelease('1.99.0', 'peek: (n) => n + 1')}/program.cjs`;
    for (const flags of [[], IMPORT]) {
      const { value, warnings } = await run(flags, file, `(${attached})()`);
      expect([value, warnings]).toEqual([[3, 0, true], [expect.stringMatching(/will not sleep/)]]);
    }
  });

  test('is named by the doctor, and so is an addon that has no adapter', async () => {
    const folder = path.join(cwd, withRelease('1.99.0', 'peek() {}'));
    const addon = path.join(folder, 'node_modules/sherpa-onnx-node');
    fs.mkdirSync(addon);
    fs.writeFileSync(path.join(addon, 'package.json'), '{ "version": "1.12.0" }');
    expect(await runtimesIn(folder, HOST)).toEqual(
      expect.arrayContaining([
        expect.stringMatching(/^warning: .* 1.99.0 .* will not sleep.*InferenceSession.peek/),
        expect.stringMatching(/^warning: sherpa-onnx-node 1.12.0 .* cannot be served/),
      ]),
    );
  });

  test.each([
    [
      'bindings.AddonContext.prototype.peek = () => {}',
      [OUT_OF_MEMORY, [true]],
      /\(AddonContext.peek\)/,
    ],
    ['delete bindings.getGpuDeviceInfo', ['loaded', []], /no limit holds.* lacks getGpuDeviceInfo/],
  ])('of node-llama-cpp is judged by its shape: %s', async (change, expected, pattern) => {
    const text = `import { getLlama } from 'node-llama-cpp';
      import { stats } from 'vrampool';
      import { attachLlama } from 'vrampool/llama';
      const llama = await getLlama({ gpu: false, build: 'never' });
      const real = llama._bindings;
      const entries = Object.getOwnPropertyNames(real).map((name) => [name, real[name]]);
      const bindings = (llama._bindings = Object.fromEntries(entries));
      ${change};
      attachLlama(llama);
      const load = () => llama.loadModel({ modelPath: 'models/chat.gguf' });
      const first = await load();
      const second = await load().then(() => 'loaded', (error) => error.code);
      console.log(JSON.stringify([second, Object.values(stats().models).map((m) => m.pinned)]));
      await first.dispose();
      await real.dispose();`;
    const { value, warnings } = await run([], 'shape.mjs', text, {
      ...HOST,
      VRAMPOOL_LIMIT: '36MiB',
    });
    expect([value, warnings]).toEqual([expected, [expect.stringMatching(pattern)]]);
  });
});

test('the doctor names each runtime, and a clash of two versions', async () => {
  expect(await runtimesIn(cwd, HOST)).toEqual([
    expect.stringMatching(/^ok: onnxruntime-node 1\.30\.0 .* on the CPU/),
    expect.stringMatching(/^ok: node-llama-cpp 3\.22\.3 .* on the CPU/),
  ]);
  const onGpu = await runtimesIn(path.join(__dirname, '../packages'), standinEnv());
  expect(onGpu).toContainEqual(expect.stringMatching(/^warning: .*transformers.*CUDA provider/));
  expect(onGpu).toContainEqual(expect.stringMatching(/^warning: .* 1.30.0 and 1.31.1 clash/));
});
