const assert = require('node:assert/strict');
const { createPool } = require('../..');
const { inChild, runNode, runScript, standinEnv } = require('../support/child');
const { GiB, MiB, closePools, coded, openPool, times } = require('../support/pools');

afterEach(closePools);

const SIMULATED = { VRAMPOOL_BACKEND: 'simulated', VRAMPOOL_LIMIT: '1GiB' };

test('config holds the resolved settings in bytes, and opens the same pool again', () => {
  const { config, device } = openPool({
    limit: '1.5 gb',
    reserve: 3n * 2n ** 20n,
    maxSplitSize: '256M',
  });
  expect(config).toStrictEqual({
    backend: 'simulated',
    device: 0,
    reserve: 4 * MiB,
    limit: 1.5 * GiB,
    maxSplitSize: 256 * MiB,
    bucketsPerAlloc: 512,
    layout: 'pages',
    pageSize: 2 * MiB,
    idleReleaseMs: null,
    trace: null,
    debug: false,
    queueLimit: 1024,
    tagLimits: {},
    modelLimits: {},
    modelPriorities: {},
    pinnedModels: [],
    waitTimeoutMs: 120_000,
    strict: false,
    log: false,
    modelIdleMs: null,
    sleepLimit: 0,
    sleepDir: '/var/tmp',
    deviceWaits: true,
    group: null,
  });
  expect(device).toMatchObject({ backend: 'simulated', totalBytes: 1.5 * GiB, cudaVersion: null });
  expect(Object.isFrozen(config)).toBe(true);
  expect(openPool(config).config).toEqual(config);
  const segments = openPool({ layout: 'segments' }).config;
  expect(openPool(segments).config).toEqual(segments);
});

test.each([
  [{ limt: '1GiB' }, /limt.*limit/],
  [{ limit: -1 }, /limit.*-1/],
  [{ limit: NaN }, /limit.*NaN/],
  [{ limit: {} }, /limit.*an object/],
  [{ trace: true }, /trace.*true/],
  [{ backend: 'gpu' }, /gpu.*backend/],
  ['1GiB', /options.*'1GiB'/],
  [null, /options.*null/],
])('the options %j are refused', (options, message) => {
  assert.throws(() => createPool(options), coded('CONFIG', message));
});

test('sizes are numbers, bigints or text', () => {
  const pool = openPool();
  const sizes = [1536, 1536n, '1536', '1.5KiB', '1.5 kb', ' 1.5K '];
  expect(sizes.map((size) => pool.alloc(size).byteLength)).toEqual(sizes.map(() => 1536));
  expect(pool.alloc(-0).byteLength).toBe(0);
  expect(pool.alloc('5GiB').byteLength).toBe(5 * GiB);
  // More texts than the cache keeps.
  expect(times(3000, (i) => pool.alloc(`${i}KiB`).byteLength / 1024)).toEqual(
    times(3000, (i) => i),
  );
});

test('reserve takes a share of the device, and only ever raises the floor', () => {
  const pool = openPool({ limit: '1GiB' });
  pool.reserve('50%');
  pool.reserve('2MiB');
  expect(pool.stats()).toMatchObject({ reserveBytes: 512 * MiB, reservedBytes: 512 * MiB });
});

describe('the shared pool', () => {
  test('is opened from the environment by its first use, and cannot be closed', async () => {
    const result = await inChild(
      ({ reserve, alloc, free, stats, getPool }) => {
        reserve('64MiB');
        free(alloc('48MiB', { tag: 'kv' }));
        const { thrownBy } = require('./test/support/pools');
        return [
          stats(),
          getPool() === getPool(0),
          thrownBy(() => getPool().close()).code,
          alloc(1).byteLength,
        ];
      },
      { env: SIMULATED },
    );
    expect(result).toMatchObject([
      { limitBytes: GiB, reservedBytes: 64 * MiB, peakAllocatedBytes: 48 * MiB, allocatedBytes: 0 },
      true,
      'ERR_VRAMPOOL_INVALID_ARGUMENT',
      1,
    ]);
  });

  test('takes options from init over variables, and refuses a conflicting second call', async () => {
    const result = await inChild(
      async ({ init, getPool }) => {
        const options = { limit: '512MiB', reserve: '128MiB' };
        const [first, second] = await Promise.all([init(options), init(options)]);
        const conflict = await init({ limit: '256MiB' }).catch((error) => error);
        return [
          first === second && first === getPool(),
          first.config,
          conflict.code,
          conflict.message,
        ];
      },
      { env: SIMULATED },
    );
    expect(result).toMatchObject([
      true,
      { limit: 512 * MiB, reserve: 128 * MiB },
      'ERR_VRAMPOOL_CONFIG',
      expect.stringMatching(/limit.*256MiB.*512MiB/),
    ]);
  });

  test('takes the same settings again from each thread, and warns of another variable', async () => {
    const { stdout, stderr } = await runScript(
      async () => {
        const { startWorker } = require('./test/support/workers');
        const configure = async ({ init }, variables) => {
          Object.assign(process.env, variables);
          const options = { limit: '50%', reserve: '10%', tagLimits: { a: '5%' }, layout: 'auto' };
          const pool = await init(options);
          await pool.setLimit('200MiB');
          console.log((await init(options)) === pool, pool.config.queueLimit);
        };
        for (const VRAMPOOL_QUEUE_LIMIT of ['7', '7', '8']) {
          await startWorker(configure, { VRAMPOOL_QUEUE_LIMIT, VRAMPOOL_LIMIT: '1MiB' }).exited;
        }
      },
      { env: standinEnv({ CUDA_STANDIN: 'capacity=1GiB' }) },
    );
    expect(stdout).toBe('true 7\n'.repeat(3));
    expect(stderr.match(/VRAMPOOL_.*/g)).toEqual([
      expect.stringMatching(/^VRAMPOOL_QUEUE_LIMIT is ignored: .* already open with 7 /),
    ]);
  });

  test('can be configured again after init has failed', async () => {
    const result = await inChild(
      async ({ init }) => [
        await init({ reserve: '900MiB' }).catch((error) => error.reason),
        (await init({ reserve: '100MiB' })).stats().reservedBytes,
      ],
      { env: standinEnv({ CUDA_STANDIN: 'capacity=1GiB neighbourBytes=512MiB' }) },
    );
    expect(result).toEqual(['device', 100 * MiB]);
  });

  test('is on the device that init named, in workers too', async () => {
    const result = await inChild(
      async ({ init, getPool }) => {
        await init({ device: 1 });
        const { startWorker } = require('./test/support/workers');
        /* global send */
        const inWorker = await startWorker((vrampool) => send(vrampool.getPool().device)).next();
        return [getPool(0).device.ordinal, getPool().device.ordinal, inWorker];
      },
      { env: standinEnv({ CUDA_STANDIN: 'devices=2' }) },
    );
    expect(result).toMatchObject([
      0,
      1,
      { backend: 'cuda', ordinal: 1, cudaVersion: '12.4', computeCapability: '8.0' },
    ]);
  });

  test('names a malformed variable', async () => {
    const { status, stderr } = await runScript(({ alloc }) => alloc(1), {
      env: { VRAMPOOL_LIMIT: '24576' },
    });
    expect(status).toBe(1);
    expect(stderr).toMatch(/VRAMPOOL_LIMIT[^]*24576MiB[^]*ERR_VRAMPOOL_CONFIG/);
  });
});

test.each([
  ['createPool', ({ createPool }) => [createPool(), createPool()]],
  ['init', ({ init }) => init()],
])(
  'a native warning in %s is one process warning, even if the script ends at once',
  async (_, script) => {
    const { stderr } = await runScript(script, { env: { ...SIMULATED, VRAMPOOL_LIMT: '1GiB' } });
    expect(stderr.match(/VrampoolWarning: .*VRAMPOOL_LIMT.*VRAMPOOL_LIMIT/g)).toHaveLength(1);
  },
);

describe('loading', () => {
  test('works by import, and opens no addon', async () => {
    const source = `
      import { readFileSync } from 'node:fs';
      import { alloc } from 'vrampool';
      const loaded = () => readFileSync('/proc/self/maps', 'utf8').includes('vrampool.node');
      console.log(loaded(), alloc(8).byteLength, loaded());`;
    const { stdout } = await runNode(['--input-type=module', '-e', source], { env: SIMULATED });
    expect(stdout).toBe('false 8 true\n');
  });

  test('on another platform says which ones work', async () => {
    const { stderr } = await runScript(({ alloc }) => {
      Object.defineProperty(process, 'platform', { value: 'darwin' });
      alloc(1);
    });
    expect(stderr).toMatch(/runs on Linux x64 and arm64, and this is darwin-/);
  });

  test('without a binary says how to build one', async () => {
    const { stderr } = await runScript(({ alloc }) => alloc(1), {
      env: { VRAMPOOL_PREBUILD: __dirname },
    });
    expect(stderr).toMatch(/no native addon for linux-.*npm rebuild vrampool/);
  });
});

test('an option of null is off, whatever its variable says', async () => {
  const env = {
    VRAMPOOL_MAX_SPLIT_SIZE: '256MiB',
    VRAMPOOL_IDLE_RELEASE_MS: '30s',
    VRAMPOOL_TRACE: '/no/such/folder/trace.csv',
  };
  const off = { maxSplitSize: null, idleReleaseMs: null, trace: null };
  const config = await inChild(
    ({ createPool }, options) => createPool({ backend: 'simulated', ...options }).config,
    { env, args: [off] },
  );
  expect(config).toMatchObject(off);
});
