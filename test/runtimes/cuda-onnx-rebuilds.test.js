// What follows a refused run on ONNX Runtime's genuine CUDA provider. The stand-in cuDNN fills an
// output with the batch size of the plan that it executes.
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { coded } = require('../onnx/failure');
const { convolutionModel } = require('../onnx/model');
const { MiB } = require('./cuda-kit');
const { describeProvider, withProvider } = require('./cuda-onnx-kit');

describeProvider('a refused CUDA session', () => {
  const weights = createHash('sha256').update(convolutionModel().data).digest('hex');
  const right = (plan) => ({ plan, weights });
  const kit = withProvider((folder) => {
    fs.writeFileSync(path.join(folder, 'conv.onnx'), convolutionModel().model);
  });
  const run = (fn, options) =>
    kit.run(
      `(child, ...args) => (${fn})({ ...child, ...require('./test/onnx/convolutions'),
        pool: child.vrampool.getPool(), fs: require('node:fs') }, ...args)`,
      { limit: '48MiB', ...options },
    );

  test.each([[[1, 24, 24, 1]], [[24, 24]]])(
    'is repeated with the right plan once other work has made room: %j',
    async (batches) => {
      const result = await run(
        async ({ open, convolve, file, modelNamed, pool, stats, warnings }, batches) => {
          const session = await open(file('conv.onnx'));
          const { until } = require('./test/runtimes/kit');
          const work = pool.admit('24MiB', () => until(() => stats().outOfMemoryErrors > 0));
          const before = modelNamed('conv').residentBytes;
          const outputs = [];
          for (const batch of batches) outputs.push(await convolve(session, batch));
          const { residentBytes, runningBytes } = modelNamed('conv');
          await Promise.all([session.release(), work]);
          return { outputs, grown: residentBytes - before, runningBytes, warnings, ...stats() };
        },
        { args: [batches] },
      );
      expect(result.outOfMemoryErrors).toBeGreaterThan(0);
      expect(result).toMatchObject({ outputs: batches.map(right), grown: 0, runningBytes: 0 });
      expect(result).toMatchObject({ allocatedBytes: 0, warnings: [] });
    },
  );

  test.each([true, false])('serves concurrent runs, with the flag: %s', async (flag) => {
    const batches = [24, 24, 100, 2, 100, 100, 24, 1];
    const outputs = await run(
      async ({ open, convolve, spoil, file, pool }, flag, batches) => {
        const options = flag ? {} : require('vrampool/onnx').attachOnnxRuntime();
        const session = await open(file('conv.onnx'), options);
        await spoil(pool, session);
        return Promise.all(batches.map((batch) => convolve(session, batch)));
      },
      { flag, args: [flag, batches] },
    );
    const refused = coded('OUT_OF_MEMORY', /Conv/);
    expect(outputs).toEqual(batches.map((batch) => (batch === 100 ? refused : right(batch))));
  });

  test.each([
    ['the bytes and options are changed', right(24)],
    ['external data in memory is changed', right(24)],
    ['the working directory is changed', right(24)],
    ['the file is deleted', right(24)],
    ['the file is replaced', right(24)],
    ['the file is touched', right(24)],
    ['the file is overwritten', coded('CLOSED', /cannot be rebuilt: .*m\.onnx has been overwr/)],
    ['external data stays', right(24)],
    ['external data stays and the file is deleted', right(24)],
    ['external data is deleted', coded('CLOSED', /cannot be rebuilt: .*m\.data has changed/)],
    ['external data is overwritten', coded('CLOSED', /cannot be rebuilt: .*m\.data has changed/)],
  ])('has its own weights or fails, when %s', async (when, expected) => {
    const result = await run(
      async ({ open, convolve, spoil, file, fs, pool, stats }, when) => {
        const { convolutionModel } = require('./test/onnx/model');
        const options = require('vrampool/onnx').attachOnnxRuntime();
        const external = when.includes('external') ? 'm.data' : undefined;
        const [own, other] = [1, 2].map((seed) => convolutionModel({ seed, external }));
        const folder = fs.mkdtempSync(file('model-'));
        process.chdir(folder);
        fs.writeFileSync('m.onnx', own.model);
        if (when.includes('in memory')) options.externalData = [{ path: 'm.data', data: own.data }];
        else fs.writeFileSync('m.data', own.data);
        const session = await open(/bytes|memory/.test(when) ? own.model : 'm.onnx', options);

        other.model.copy(own.model);
        other.data.copy(own.data);
        options.extra.session.use_env_allocators = '0';
        const victim = /data is/.test(when) ? 'm.data' : 'm.onnx';
        if (/deleted|replaced/.test(when)) fs.rmSync(victim);
        if (/overwritten|replaced/.test(when)) {
          fs.writeFileSync(victim, victim === 'm.data' ? other.data : other.model);
        }
        if (/touched/.test(when)) fs.utimesSync(victim, 1, 1);
        process.chdir('/');

        await spoil(pool, session);
        const outputs = [await convolve(session, 24), await convolve(session, 24)];
        const inPool = stats().allocatedBytes > 0;
        await session.release();
        const link = (name) => fs.existsSync(name) && fs.readlinkSync(name).includes(folder);
        const files = fs.readdirSync('/proc/self/fd').filter((n) => link(`/proc/self/fd/${n}`));
        return { outputs, inPool, files, left: stats().allocatedBytes };
      },
      { flag: false, args: [when] },
    );
    const inPool = 'plan' in expected;
    expect(result).toEqual({ outputs: [expected, expected], inPool, files: [], left: 0 });
  });

  test('keeps its owner, whichever work it is rebuilt in', async () => {
    const result = await run(
      async ({ open, convolve, spoil, file, pool, stats, modelNamed }) => {
        const { defineModel } = require('vrampool/models');
        const options = require('vrampool/onnx').attachOnnxRuntime();
        const create = () => open(file('conv.onnx'), options);
        const plain = await pool.admit(0, create, { tag: 'vision' });
        const own = await defineModel('own', { load: create, pinned: true }).use((one) => one);
        const figures = () => ({
          tags: ['vision', 'onnxruntime'].map((tag) => stats().tags[tag].allocatedBytes),
          own: modelNamed('own').residentBytes,
        });
        const before = figures();
        for (const session of [plain, own]) await spoil(pool, session);
        const load = async () => [await convolve(plain, 24)];
        const outputs = await defineModel('other', { load }).use((first) => first);
        outputs.push(await pool.admit(0, () => convolve(own, 24), { tag: 'request' }));
        return { outputs, before, after: figures(), other: modelNamed('other').residentBytes };
      },
      { flag: false },
    );
    expect(result.before.own).toBeGreaterThan(4 * MiB);
    expect(result).toMatchObject({ outputs: [24, 24].map(right), after: result.before, other: 0 });
  });

  test.each(['pages', 'segments'])('still leaves for another model, on %s', async (layout) => {
    const result = await run(
      async ({ open, convolve, file, pool, modelNamed }) => {
        const { defineModel } = require('vrampool/models');
        const load = () => open(file('conv.onnx'), require('vrampool/onnx').attachOnnxRuntime());
        const model = defineModel('conv', { load, unload: (session) => session.release() });
        const convolveIn = (batch) => model.use((session) => convolve(session, batch));
        const outputs = [await convolveIn(100), await convolveIn(2)];
        await defineModel('large', { load: () => pool.alloc('46MiB') }).wake();
        const { state } = modelNamed('conv');
        return { outputs, state, layout: pool.config.layout };
      },
      { flag: false, variables: { VRAMPOOL_LAYOUT: layout } },
    );
    expect(result).toEqual({
      outputs: [coded('OUT_OF_MEMORY', /Conv/), right(2)],
      state: layout === 'pages' ? 'asleep' : 'unloaded',
      layout,
    });
  });

  test('whose rebuild is refused too is rebuilt by a later run', async () => {
    const outputs = await run(
      async ({ open, convolve, spoil, file, pool }) => {
        const session = await open(file('conv.onnx'), require('vrampool/onnx').attachOnnxRuntime());
        await spoil(pool, session);
        pool.setTagLimit('onnxruntime', '1MiB');
        const refused = await convolve(session, 1);
        pool.setTagLimit('onnxruntime', '48MiB');
        return [refused, await convolve(session, 24)];
      },
      { flag: false },
    );
    expect(outputs).toEqual([coded('OUT_OF_MEMORY', /onnxruntime/), right(24)]);
  });

  test.each([true, false])('can be released at any step, with the flag: %s', async (flag) => {
    const result = await run(
      async ({ open, convolve, file, stats }, flag) => {
        const options = flag ? {} : require('vrampool/onnx').attachOnnxRuntime();
        const endings = new Set();
        for (let steps = 0; steps < 40; steps++) {
          const session = await open(file('conv.onnx'), options);
          await convolve(session, 100);
          const running = convolve(session, 2);
          if (steps > 0) await new Promise(setImmediate);
          for (let step = 1; step < steps; step++) await null;
          await session.release();
          const { plan, code, message } = await running;
          endings.add(plan ?? code ?? message).add((await convolve(session, 2)).message);
        }
        await new Promise((resolve) => setTimeout(resolve, 100));
        return { endings: [...endings], left: stats().allocatedBytes, models: stats().models };
      },
      { flag, args: [flag] },
    );
    const allowed = [2, 'Session already disposed.', 'ERR_VRAMPOOL_CLOSED'];
    expect(result.endings).toEqual(expect.arrayContaining(allowed.slice(0, 2)));
    expect(allowed).toEqual(expect.arrayContaining(result.endings));
    expect([result.left, result.models]).toEqual([0, {}]);
  });

  test.each([
    ['attaches', right(24)],
    ['only has the options', { message: expect.stringMatching(/attachOnnxRuntime\(\) in every/) }],
  ])('is never wrong in a worker that %s', async (how, expected) => {
    const output = await run(
      async ({ file }, how) => {
        const { Worker } = require('node:worker_threads');
        const options = require('vrampool/onnx').attachOnnxRuntime();
        const work = async () => {
          const { parentPort, workerData } = require('node:worker_threads');
          const { open, convolve } = require('./test/onnx/convolutions');
          if (workerData.how === 'attaches') require('vrampool/onnx').attachOnnxRuntime();
          const session = await open(workerData.file, workerData.options);
          await convolve(session, 1);
          const blocker = require('vrampool').alloc('24MiB');
          await convolve(session, 24);
          blocker.free();
          parentPort.postMessage(await convolve(session, 24));
        };
        const workerData = { how, options, file: file('conv.onnx') };
        const worker = new Worker(`(${work})()`, { eval: true, workerData });
        return (await require('node:events').once(worker, 'message'))[0];
      },
      { flag: false, args: [how] },
    );
    expect(output).toEqual(expected);
  });

  test.each(['released', 'rebuilt', 'outside the pool', 'collected', 'ended with a worker'])(
    'a capture on another thread survives a session that is %s',
    async (how) => {
      // The child fails if the stand-in driver sees a broken capture.
      const result = await run(
        async ({ open, convolve, file, standin, stats }, how) => {
          const { Worker } = require('node:worker_threads');
          const { once } = require('node:events');
          const start = (work, workerData) => new Worker(`(${work})()`, { eval: true, workerData });
          const stop = new Int32Array(new SharedArrayBuffer(4));
          const capturer = start(() => {
            const { parentPort, workerData: stop } = require('node:worker_threads');
            const standin = require('./test/driver/standin');
            const pool = require('vrampool').getPool();
            const handle = standin.createStream();
            const stream = pool.adoptStream(handle);
            const capture = () => {
              standin.beginCapture(handle, 'relaxed');
              parentPort.postMessage('capturing');
              Atomics.wait(stop, 0, 0, 30);
              if (!standin.endCapture(handle)) throw new Error('The capture was spoiled.');
            };
            while (Atomics.load(stop, 0) === 0) pool.capture(stream, capture).release();
          }, stop);
          await once(capturer, 'message');
          const waits = standin.calls('cuCtxSynchronize');
          const outputs = [];
          const useOne = async () => {
            const extra = { session: { use_env_allocators: '0' } };
            const session = await open(file('conv.onnx'), /outside/.test(how) ? { extra } : {});
            if (how === 'rebuilt') await convolve(session, 100);
            outputs.push(await convolve(session, 2));
            if (how !== 'collected') await session.release();
          };
          const inWorker = async () => {
            const { parentPort, workerData } = require('node:worker_threads');
            const { open, convolve } = require('./test/onnx/convolutions');
            const options = require('vrampool/onnx').attachOnnxRuntime();
            globalThis.session = await open(workerData, options);
            parentPort.on('message', () => {}).postMessage(await convolve(globalThis.session, 2));
          };
          for (let round = 0; round < 3; round++) {
            if (/worker/.test(how)) {
              const worker = start(inWorker, file('conv.onnx'));
              outputs.push((await once(worker, 'message'))[0]);
              await worker.terminate();
            } else await useOne();
          }
          require('node:v8').setFlagsFromString('--expose-gc');
          while (stats().allocatedBytes > 0) {
            require('node:vm').runInNewContext('gc')();
            await new Promise((resolve) => setTimeout(resolve, 10));
          }
          Atomics.store(stop, 0, 1);
          await once(capturer, 'exit');
          return { outputs, waits: standin.calls('cuCtxSynchronize') - waits };
        },
        { args: [how] },
      );
      expect(result.outputs).toEqual(Array(3).fill(right(2)));
      expect(result.waits).toBeGreaterThanOrEqual(6);
    },
  );

  test('a chat’s captures survive sessions that come and go', async () => {
    const captures = await run(
      async ({ open, getLlama, openChat, decode, standin }) => {
        const bytes = require('./test/onnx/model').steppingModel();
        const { sequence } = await openChat(await getLlama(), 'chat');
        let sessions = 0;
        const chat = (async () => {
          for (let round = 0; sessions < 500; round++) {
            if (sequence.nextTokenIndex > 450) await sequence.clearHistory();
            await decode(sequence, 1 + (round % 3), 4);
          }
        })();
        for (; sessions < 500; sessions++) {
          await (await open(bytes)).release();
          await new Promise((resolve) => setTimeout(resolve, 2));
        }
        await chat;
        return standin.calls('cuStreamBeginCapture');
      },
      { limit: '256MiB' },
    );
    expect(captures).toBeGreaterThan(5);
  });
});
