// The real onnxruntime-node inside budgets and models.
const { inChild } = require('../support/child');
const { coded } = require('./failure');

const MiB = 2 ** 20;
const within = (limit, fn) =>
  inChild(fn, { env: { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: limit } });

test('a session that is created outside admit takes nothing from its budget', async () => {
  const result = await within('100MiB', async ({ getPool, stats }) => {
    const { attachOnnxRuntime, openLarge } = require('./test/onnx/kit');
    const { gate } = require('./test/support/pools');
    const loaded = gate();
    const work = getPool().admit('80MiB', (scope) =>
      loaded.then(() => scope.alloc('80MiB').byteLength),
    );
    await openLarge(attachOnnxRuntime());
    const { allocatedBytes, budgetBytes } = stats();
    loaded.open();
    return { allocatedBytes, budgetBytes, drawn: await work };
  });
  expect(result.allocatedBytes).toBeGreaterThan(10 * MiB);
  expect(result).toMatchObject({ budgetBytes: 80 * MiB, drawn: 80 * MiB });
});

test("a run counts under its work's tag, whose limit binds, and fails with our error", async () => {
  const result = await within('200MiB', async ({ getPool, isOutOfMemory }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const session = await open(attachOnnxRuntime());
    getPool().setTagLimit('embedder', '8MiB');
    const error = await getPool()
      .admit('4MiB', () => run(session, 512), { tag: 'embedder' })
      .catch((e) => e);
    await run(session, 512);
    return { ...error, message: error.message, ours: isOutOfMemory(error) };
  });
  expect(result).toMatchObject({ ours: true, reason: 'limit', limitedTag: 'embedder' });
  expect(result).toMatchObject(coded('OUT_OF_MEMORY', /node[^]*ERR_VRAMPOOL_OUT_OF_MEMORY/));
});

test('a run that is admitted with what it measured needs no byte more', async () => {
  const [stock, pooled] = await within('64MiB', async ({ getPool }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const pool = getPool();
    const session = await open(attachOnnxRuntime());
    const work = pool.admit(await pool.measure(() => run(session, 300)), () => run(session, 300));
    for (let size = 2 ** 26; size >= 1; size /= 2) while (pool.tryAlloc(size));
    return [await run(await open(), 300), await work];
  });
  expect(pooled).toBe(stock);
});

test('three sessions take turns in a limit that holds two, from their first run on', async () => {
  const result = await within('32MiB', async ({ stats }) => {
    const { defineModel } = require('./dist/api/models');
    const { attachOnnxRuntime, openLarge, runLarge } = require('./test/onnx/kit');
    const seeds = [1, 2, 3];
    const models = seeds.map((seed) =>
      defineModel(`m${seed}`, {
        load: () => openLarge(attachOnnxRuntime(), seed),
        unload: (one) => one.release(),
      }),
    );
    const pooled = [];
    for (const batch of [1, 24]) {
      for (const model of models) pooled.push(await model.use((one) => runLarge(one, batch)));
    }
    pooled.push(
      ...(await Promise.all(models.map((model) => model.use((one) => runLarge(one, 1))))),
    );
    const stock = [];
    for (const batch of [1, 24, 1]) {
      for (const seed of seeds) stock.push(await runLarge(await openLarge({}, seed), batch));
    }
    const figures = Object.values(stats().models);
    for (const model of models) await model.close();
    return { pooled, stock, figures, left: stats().allocatedBytes };
  });
  expect(result.pooled).toEqual(result.stock);
  for (const { loads, sleeps } of result.figures) expect([loads, sleeps > 0]).toEqual([1, true]);
  expect(result.left).toBe(0);
});

test('a run outside use is a lease, and ends as it would without us once the model has', async () => {
  const result = await within('64MiB', async ({ stats }) => {
    const { defineModel } = require('./dist/api/models');
    const { attachOnnxRuntime, openLarge, runLarge } = require('./test/onnx/kit');
    const load = () => openLarge(attachOnnxRuntime());
    const model = defineModel('m', { load, unload: (one) => one.release() });
    const session = await model.use((one) => one);
    const outputs = [await runLarge(session, 1)];
    await model.sleep();
    outputs.push(await runLarge(session, 1));
    const { wakes } = stats().models.m;
    await model.unload();
    return { outputs, wakes, error: await runLarge(session, 1).catch((e) => e.message) };
  });
  expect(result).toMatchObject({ wakes: 1, error: 'Session already disposed.' });
  expect(result.outputs[1]).toBe(result.outputs[0]);
});

test('a repeated run starts from the state that the refused one updated in place', async () => {
  const result = await within('32MiB', async ({ alloc, stats }) => {
    const { defineModel } = require('./dist/api/models');
    const { attachOnnxRuntime, ort } = require('./test/onnx/kit');
    const bytes = require('./test/onnx/model').steppingModel();
    const load = () => ort.InferenceSession.create(bytes, attachOnnxRuntime());
    const session = await defineModel('stepper', { load }).use((one) => one);
    await defineModel('idle', { load: () => alloc('24MiB') }).wake();
    const state = new ort.Tensor('float32', [1]);
    const copies = new ort.Tensor('int64', [2n ** 22n]);
    const { sum } = await session.run({ state, copies }, { next: state, sum: null });
    return { state: state.data[0], sum: sum.data[0], sleeps: stats().models.idle.sleeps };
  });
  expect(result).toEqual({ state: 2, sum: 2 ** 23, sleeps: 1 });
});

test('a CPU session gives the stock output after a refusal at any point of a run', async () => {
  const result = await within('64MiB', async ({ getPool, stats }) => {
    const { attachOnnxRuntime, open, ort, run } = require('./test/onnx/kit');
    ort.env.logLevel = 'fatal';
    const session = await open({ ...attachOnnxRuntime(), logSeverityLevel: 4 });
    const [outputs, refusedAt] = [new Set(), new Set()];
    for (let room = 0; room < 2 ** 20; room += 2 ** 15) {
      await run(session, 1);
      getPool().setTagLimit('onnxruntime', stats().allocatedBytes + room);
      await run(session, 16).catch(({ message }) =>
        refusedAt.add(/running (\w+)/.exec(message)[1]),
      );
      getPool().setTagLimit('onnxruntime', '64MiB');
      outputs.add(await run(session, 16));
    }
    return { outputs: [...outputs], kinds: refusedAt.size, stock: await run(await open(), 16) };
  });
  expect(result.kinds).toBeGreaterThan(1);
  expect(result.outputs).toEqual([result.stock]);
});
