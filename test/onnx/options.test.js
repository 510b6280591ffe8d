// What attachOnnxRuntime accepts and refuses.
const { env: standin } = require('../driver/standin');
const { inChild } = require('../support/child');
const { coded } = require('./failure');

const HOST = { VRAMPOOL_BACKEND: 'host' };
const SECOND_GPU = { ...standin({ devices: 2 }), VRAMPOOL_DEVICE: '1' };
const EXTRA = { session: { use_env_allocators: '1' } };

/** For each of the options, what attaching to the real runtime gives or throws. */
function attachWith(optionsList, env) {
  return inChild(
    (_, optionsList) => {
      const { attachOnnxRuntime } = require('./test/onnx/kit');
      return optionsList.map((options) => {
        try {
          return attachOnnxRuntime(options);
        } catch ({ code, message }) {
          return { code, message };
        }
      });
    },
    { args: [optionsList], env },
  );
}

const providers = (...executionProviders) => ({ sessionOptions: { executionProviders } });

test('a host pool names the CPU provider, and keeps the user’s other options', async () => {
  const sessionOptions = {
    logId: 'a',
    extra: { session: { disable_prepacking: '1' }, ep: { x: '2' } },
  };
  const ours = { executionProviders: [{ name: 'cpu' }], enableMemPattern: false, extra: EXTRA };
  expect(await attachWith([{}, providers('cpu'), { sessionOptions }], HOST)).toEqual([
    ours,
    ours,
    {
      ...ours,
      logId: 'a',
      extra: { session: { disable_prepacking: '1', use_env_allocators: '1' }, ep: { x: '2' } },
    },
  ]);
});

test('a cuda pool names its own GPU, and no provider to fall back on', async () => {
  const executionProviders = [{ name: 'cuda', deviceId: 1 }];
  const list = [{}, providers('cuda', 'cpu'), providers({ name: 'cuda', deviceId: 1 })];
  expect(await attachWith(list, SECOND_GPU)).toEqual(
    Array(3).fill({ executionProviders, enableMemPattern: false, extra: EXTRA }),
  );
});

test('a provider or GPU that the pool does not serve is an error', async () => {
  const list = [
    providers({ name: 'cuda', deviceId: 0 }),
    providers('cpu'),
    providers('cuda', 'tensorrt'),
  ];
  expect(await attachWith(list, SECOND_GPU)).toEqual([
    coded('CONFIG', /GPU 1.*deviceId 0/),
    coded('CONFIG', /cuda pool.*'cpu'/),
    coded('CONFIG', /cuda pool.*'tensorrt'/),
  ]);
  expect(await attachWith([providers('cuda')], HOST)).toEqual([
    coded('CONFIG', /host pool.*'cuda'/),
  ]);
});

test('bad options are refused, and a good call works afterwards', async () => {
  const cases = [
    ['cuda', coded('INVALID_ARGUMENT', /options must be an object/)],
    [{ devise: 0 }, coded('INVALID_ARGUMENT', /'devise'.*pool, tag, sessionOptions/)],
    [{ pool: {} }, coded('INVALID_ARGUMENT', /must be a Pool/)],
    [{ tag: 7 }, coded('INVALID_ARGUMENT', /tag.*7/)],
    [{ tag: 'x'.repeat(1000) }, coded('INVALID_ARGUMENT', /tag/i)],
    [{ sessionOptions: null }, coded('INVALID_ARGUMENT', /sessionOptions.*null/)],
    [{ sessionOptions: { executionProviders: 'cpu' } }, coded('INVALID_ARGUMENT', /an array/)],
    [providers(3), coded('INVALID_ARGUMENT', /provider.*3/)],
    [{ sessionOptions: { enableMemPattern: true } }, coded('CONFIG', /enableMemPattern/)],
    [{ sessionOptions: { extra: { 'session.use_env_allocators': '0' } } }, coded('CONFIG', /'0'/)],
    [{ tag: 'good' }, expect.objectContaining({ extra: EXTRA })],
  ];
  const results = await attachWith(
    cases.map(([options]) => options),
    HOST,
  );
  expect(results).toEqual(cases.map(([, expected]) => expected));
});

test('a simulated pool is refused', async () => {
  expect(await attachWith([{}], { VRAMPOOL_BACKEND: 'simulated' })).toEqual([
    coded('CONFIG', /simulated pool/),
  ]);
});

test('a missing or unsupported runtime, a refusal and a closed pool are errors', async () => {
  const errors = await inChild(
    async ({ createPool }) => {
      const { attachOnnxRuntime } = require('./dist/adapters/onnx');
      const { failure } = require('./test/onnx/failure');
      const errors = [await failure(attachOnnxRuntime)];
      const ort = require('./build/fixtures/onnx_mock.node');
      for (const [version, api] of [
        ['1.20.1', 20],
        ['2.0.0', 99],
        ['1.23.0', 0],
      ]) {
        ort.setVersion(version, api);
        errors.push(await failure(attachOnnxRuntime));
      }
      ort.setVersion('1.23.0', 23);
      ort.refuseWith('Not today.');
      const pool = createPool();
      errors.push(await failure(() => attachOnnxRuntime({ pool })));
      ort.refuseWith('');
      pool.close();
      return [
        ...errors,
        await failure(() => attachOnnxRuntime({ pool })),
        await failure(attachOnnxRuntime),
      ];
    },
    { env: HOST },
  );
  expect(errors).toEqual([
    coded('CONFIG', /not loaded.*onnxruntime-node/),
    coded('CONFIG', /1\.20\.1.*1\.21/),
    coded('CONFIG', /2\.0\.0/),
    coded('CONFIG', /1\.23\.0/),
    coded('CONFIG', /RegisterAllocator: Not today/),
    coded('CLOSED', /closed/),
    null,
  ]);
});
