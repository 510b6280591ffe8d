// The real onnxruntime-node, on a host pool.
const { inChild, runScript } = require('../support/child');
const { coded } = require('./failure');

const MiB = 2 ** 20;
const onHost = (fn, env) => inChild(fn, { env: { VRAMPOOL_BACKEND: 'host', ...env } });

test.each([
  ['pages', {}],
  ['segments', { VRAMPOOL_LAYOUT: 'segments' }],
  ['debug mode', { VRAMPOOL_DEBUG: '1' }],
])('outputs equal the stock run bit for bit, and the pool serves them: %s', async (_, env) => {
  const result = await onHost(async ({ stats }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const runAll = async (session) => [
      await run(session, 1),
      await run(session, 64),
      await run(session, 7),
    ];
    const stock = await runAll(await open());
    const options = attachOnnxRuntime();
    await runAll(await open());
    const withoutOptions = stats().peakRequestedBytes;
    const session = await open(options);
    const pooled = await runAll(session);
    const during = stats();
    await session.release();
    return { stock, pooled, withoutOptions, during };
  }, env);
  expect(result.pooled).toEqual(result.stock);
  expect(new Set(result.stock).size).toBe(3);
  expect(result.withoutOptions).toBe(0);
  // The widest activation is 64 x 32 x 256 floats.
  expect(result.during.peakRequestedBytes).toBeGreaterThan(2 * MiB);
  expect(result.during.tags.onnxruntime.requestedBytes).toBe(result.during.requestedBytes);
});

test('sessions reuse one another’s memory', async () => {
  const [first, third] = await onHost(async ({ stats }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const sessions = await Promise.all([1, 2, 3].map(() => open(attachOnnxRuntime())));
    await run(sessions[0], 512);
    const before = stats().reservedBytes;
    await run(sessions[1], 512);
    await run(sessions[2], 512);
    return [before, stats().reservedBytes];
  });
  expect(first).toBeGreaterThan(16 * MiB);
  expect(third).toBeLessThanOrEqual(first + 2 * MiB);
});

test.each([
  ['the limit', { VRAMPOOL_LIMIT: '16MiB' }, /VRAMPOOL_LIMIT/],
  ['the tag’s limit', { TAG_LIMIT: '16MiB' }, /onnxruntime/],
])('past %s a run rejects with the reason, and a smaller one works', async (_, env, cause) => {
  const result = await onHost(async ({ getPool, stats }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const { failure } = require('./test/onnx/failure');
    getPool().setTagLimit('onnxruntime', process.env.TAG_LIMIT ?? null);
    const session = await open(attachOnnxRuntime());
    const idle = stats().requestedBytes;
    const error = await failure(() => run(session, 512));
    const leaked = stats().requestedBytes - idle;
    getPool().validate();
    return { error, leaked, next: await run(session, 8), stock: await run(await open(), 8) };
  }, env);
  expect(result.error.message).toMatch(/ERR_VRAMPOOL_OUT_OF_MEMORY: .*16 MiB/s);
  expect(result.error.message.split('ERR_VRAMPOOL')[1]).toMatch(cause);
  expect(result.leaked).toBe(0);
  expect(result.next).toBe(result.stock);
});

test('an empty batch works', async () => {
  const [pooled, stock] = await onHost(async () => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    return [await run(await open(attachOnnxRuntime()), 0), await run(await open(), 0)];
  });
  expect(pooled).toBe(stock);
});

test('attaching again is harmless, and a conflict is an error', async () => {
  const result = await onHost(async ({ createPool, getPool, stats }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const { failure } = require('./test/onnx/failure');
    const first = attachOnnxRuntime({ tag: 'models' });
    const session = await open(first);
    const again = [attachOnnxRuntime(), attachOnnxRuntime({ pool: getPool(), tag: 'models' })];
    const other = createPool();
    const errors = [
      await failure(() => attachOnnxRuntime({ tag: 'others' })),
      await failure(() => attachOnnxRuntime({ pool: other })),
    ];
    other.close();
    const same = (await run(session, 2)) === (await run(await open(again[0]), 2));
    return { first, again, errors, same, tags: Object.keys(stats().tags) };
  });
  expect(result).toMatchObject({ again: [result.first, result.first], same: true });
  expect(result.tags).toEqual(['models']);
  expect(result.errors).toEqual([
    coded('CONFIG', /"models".*"others"/),
    coded('CONFIG', /another pool/),
  ]);
});

test('a private pool serves too, and then stays open', async () => {
  const result = await onHost(async ({ createPool }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const { failure } = require('./test/onnx/failure');
    const pool = createPool({ limit: '64MiB' });
    const session = await open(attachOnnxRuntime({ pool }));
    const error = await failure(() => pool.close());
    await run(session, 64);
    return { error, peak: pool.stats().peakRequestedBytes };
  });
  expect(result.error).toEqual(coded('INVALID_ARGUMENT', /ONNX Runtime/));
  expect(result.peak).toBeGreaterThan(2 * MiB);
});

test('1,000 cycles of creating and releasing a session leave no live bytes', async () => {
  const { stats, served } = await onHost(async ({ getPool }) => {
    const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
    const pool = getPool();
    let served = 0;
    for (let cycle = 0; cycle < 1000; cycle++) {
      const session = await open({ ...attachOnnxRuntime(), graphOptimizationLevel: 'disabled' });
      if ((await pool.measure(() => run(session, 1))) > 0) served++;
      await session.release();
    }
    pool.trim();
    return { stats: pool.stats(), served };
  });
  expect(served).toBe(1000);
  expect(stats).toMatchObject({ liveBuffers: 0, requestedBytes: 0, reservedBytes: 0 });
});

test('a run inside admit draws on the budget, which no other allocation can take', async () => {
  const result = await onHost(
    async ({ getPool }) => {
      const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
      const pool = getPool();
      const session = await open(attachOnnxRuntime());
      const need = await pool.measure(() => run(session, 512));
      let start;
      const started = new Promise((resolve) => (start = resolve));
      const admitted = pool.admit(need + 4 * 2 ** 20, async () => {
        await started;
        return run(session, 512);
      });
      while (pool.stats().budgetBytes === 0) await new Promise(setImmediate);
      while (pool.tryAlloc('2MiB'));
      const { allocatedBytes, budgetBytes } = pool.stats();
      start();
      const same = (await admitted) === (await run(await open(), 512));
      return { need, allocatedBytes, budgetBytes, same, after: pool.stats().budgetBytes };
    },
    { VRAMPOOL_LIMIT: '128MiB' },
  );
  expect(result.need).toBeGreaterThan(16 * MiB);
  // Counted twice, the run could not have fitted.
  expect(128 * MiB - result.allocatedBytes - result.budgetBytes).toBeLessThan(result.need);
  expect(result).toMatchObject({ same: true, after: 0 });
});

test.each([
  ['verbose', true],
  ['error', false],
])('the user’s log level %s survives', async (level, talks) => {
  const { status, stderr } = await runScript(
    (_, level) => {
      const { attachOnnxRuntime, open, ort } = require('./test/onnx/kit');
      ort.env.logLevel = level;
      return open(attachOnnxRuntime());
    },
    { args: [level], env: { VRAMPOOL_BACKEND: 'host' } },
  );
  expect(status).toBe(0);
  expect(/\[[IV]:onnxruntime/.test(stderr)).toBe(talks);
});
