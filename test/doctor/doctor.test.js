const fs = require('node:fs');
const os = require('node:os');
const { join } = require('node:path');
const { createPool } = require('../..');
const { diagnose } = require('../../dist/tools/doctor');
const { selfTest } = require('../../dist/tools/doctor/self-test');
const { env: standin } = require('../driver/standin');
const { ROOT, runNode } = require('../support/child');

const GiB = 2 ** 30;
const scratch = fs.mkdtempSync(join(os.tmpdir(), 'vrampool-doctor-'));
afterAll(() => fs.rmSync(scratch, { recursive: true }));

const run = (env, ...args) => runNode(['dist/tools/cli/main.js', 'doctor', ...args], { env });

/** The diagnosis, with its checks by name. Every run must keep the promises asserted here. */
async function doctor(env, ...args) {
  const { status, stdout, stderr } = await run(env, '--json', ...args);
  expect(stderr).not.toMatch(/\n\s+at /);
  const diagnosis = JSON.parse(stdout);
  expect(status).toBe(diagnosis.ok ? 0 : 1);
  expect(diagnosis.ok).toBe(diagnosis.checks.every((check) => check.status !== 'failed'));
  for (const check of diagnosis.checks) {
    expect('advice' in check).toBe(['warning', 'failed'].includes(check.status));
  }
  return {
    ...diagnosis,
    ...Object.fromEntries(diagnosis.checks.map((check) => [check.name, check])),
  };
}

const check = (status, detail, advice) => ({
  status,
  detail: expect.stringMatching(detail),
  ...(advice && { advice: expect.stringMatching(advice) }),
});

test('a healthy machine', async () => {
  const machine = standin({ devices: 2, capacity: '8GiB', neighbourBytes: '3GiB' });
  expect(await doctor(machine)).toMatchObject({
    ok: true,
    Driver: check('ok', /CUDA 12.4/),
    'GPU 0': check('ok', /compute capability 8.0, 5 GiB free of 8 GiB/),
    Pages: check('ok', /aliases work, in steps of 2 MiB/),
    'Self-test': check('ok', /copies, reuse across streams, stitching/),
    gpus: [{ freeBytes: 5 * GiB }, { freeBytes: 8 * GiB, totalBytes: 8 * GiB }],
    config: { backend: 'cuda', layout: 'pages', limit: 8 * GiB },
  });
});

test('each setting says where it came from', async () => {
  const env = standin();
  env.VRAMPOOL_LIMIT = '50%';
  env.VRAMPOOL_RESERVE = '1GiB';
  env.VRAMPOOL_DEBUG = '1';
  env.VRAMPOOL_ALLOC_CONF = 'max_split_size_mb:256';
  const { settings, config, ok } = await doctor(env, '--reserve', '64MiB');
  expect(settings).toEqual(
    expect.arrayContaining([
      { name: 'limit', value: '50%', origin: 'VRAMPOOL_LIMIT' },
      { name: 'reserve', value: '64MiB', origin: '--reserve' },
      { name: 'maxSplitSize', value: '256MiB', origin: expect.stringMatching(/ALLOC_CONF/) },
      { name: 'layout', value: 'auto', origin: 'default' },
    ]),
  );
  expect(settings.map(({ name }) => name).sort()).toEqual(Object.keys(config).sort());
  expect([ok, config.limit, config.reserve]).toEqual([true, 8 * GiB, GiB / 16]);
});

describe('without a GPU', () => {
  test.each([
    ['the stub library', standin({ initError: 34 }), /toolkit's stub/, /stubs folder/],
    ['no device', standin({ devices: 0 }), /sees no GPU/, /CUDA_VISIBLE_DEVICES/],
  ])('%s is a warning, or a failure when cuda is required', async (_, env, detail, advice) => {
    expect(await doctor(env)).toMatchObject({
      ok: true,
      Driver: check('warning', detail, advice),
      'Self-test': check('ok', /stitching/),
      config: { backend: 'host' },
    });
    expect(await doctor({ ...env, VRAMPOOL_BACKEND: 'cuda' })).toMatchObject({
      Driver: check('failed', detail, advice),
      'Self-test': { status: 'skipped' },
    });
  });

  const hasDriver = fs.readFileSync('/etc/ld.so.cache', 'latin1').includes('libcuda.so.1');
  (hasDriver ? test.skip : test)('no driver says how to get one', async () => {
    expect(await doctor({ LD_LIBRARY_PATH: '' })).toMatchObject({
      ok: true,
      Driver: check('warning', /no NVIDIA driver/, /--gpus all/),
    });
  });

  test.each(['host', 'simulated'])('the %s backend needs no driver', async (backend) => {
    const all = await doctor(standin({ devices: 0 }), '--backend', backend);
    const checks = all.checks.filter(({ name }) => name !== 'Runtime');
    // The place to sleep depends on the machine.
    expect(checks.filter(({ name, advice }) => advice && name !== 'Sleep')).toEqual([]);
    expect(checks.at(-1)).toMatchObject(check('ok', /allocation/));
  });
});

test.each([
  ['a version mismatch', { initError: 803 }, 'Driver', /803/, /Reboot if the driver was updated/],
  ['a system that is not ready', { initError: 802 }, 'Driver', /802/, /fabricmanager/],
  ['an unknown error', { initError: 999 }, 'Driver', /999/, /nvidia-smi/],
  ['an exclusive GPU', { fail: 'cuDevicePrimaryCtxRetain:1:46:forever' }, 'GPU 0', /46/, /holds/],
  ['a full GPU', { capacity: '1GiB', neighbourBytes: '1020MiB' }, 'Self-test', /memory/i, /Stop/],
  ['a faulting kernel', { fail: 'cuMemsetD8Async:1:700' }, 'Self-test', /700/, /dmesg/],
])('%s fails, with what to do', async (_, settings, name, detail, advice) => {
  expect((await doctor(standin(settings)))[name]).toMatchObject(check('failed', detail, advice));
});

test('a driver library that does not load fails, unless the host is asked for', async () => {
  fs.writeFileSync(join(scratch, 'libcuda.so.1'), 'not a library');
  const env = { LD_LIBRARY_PATH: scratch };
  expect((await doctor(env)).Driver).toMatchObject(check('failed', /not be loaded/, /stray/));
  expect(await doctor(env, '--backend', 'host')).toMatchObject({ ok: true });
});

test.each([
  ['is not supported', standin({ virtualMemory: 0 }), /support/],
  ['is missing from the driver', standin({}, 'standin-minimal'), /cuMem/],
  ['is advertised but fails', standin({ fail: 'cuMemSetAccess:1:801:forever' }), /cuMemSetAccess/],
])('virtual memory that %s means segments', async (_, env, detail) => {
  expect(await doctor(env)).toMatchObject({
    ok: true,
    Pages: check('warning', detail, /use segments/),
    'Self-test': check('ok', /streams$/),
    config: { layout: 'segments' },
  });
  const { Pages } = await doctor(env, '--layout', 'pages');
  expect(Pages).toMatchObject(check('failed', detail, /VRAMPOOL_LAYOUT=segments/));
});

test('the self-test follows a coarse granularity', async () => {
  expect((await doctor(standin({ granularity: '4MiB' })))['Self-test'].detail).toMatch(/stitching/);
});

describe('settings', () => {
  test('a bad variable fails, and the hardware is still checked', async () => {
    expect(await doctor({ ...standin(), VRAMPOOL_LIMIT: '24576' })).toMatchObject({
      Settings: check('failed', /VRAMPOOL_LIMIT.*24576MiB/, /Correct/),
      Driver: { status: 'ok' },
    });
  });

  test('a misspelt variable is a warning', async () => {
    expect(await doctor({ ...standin(), VRAMPOOL_LIMT: '1GiB' })).toMatchObject({
      ok: true,
      Settings: check('warning', /Did you mean VRAMPOOL_LIMIT/, /Correct/),
    });
  });

  test('a GPU that is not there fails', async () => {
    const diagnosis = await doctor({ ...standin({ devices: 2 }), VRAMPOOL_DEVICE: '2' });
    expect(diagnosis['GPU 2']).toMatchObject(check('failed', /no such GPU/, /to 0 or 1/));
  });

  test('a reserve that does not fit fails, with what is free', async () => {
    const env = {
      ...standin({ capacity: '1GiB', neighbourBytes: '800MiB' }),
      VRAMPOOL_RESERVE: '50%',
    };
    const { Pool } = await doctor(env);
    expect(Pool).toMatchObject(
      check('failed', /512 MiB/, /Lower VRAMPOOL_RESERVE: 224 MiB is free/),
    );
  });

  test('the trace file is checked, and not written', async () => {
    const traced = (file) => doctor({ ...standin(), VRAMPOOL_TRACE: join(scratch, file) });
    expect((await traced('t.csv')).Trace.status).toBe('ok');
    expect(fs.existsSync(join(scratch, 't.csv'))).toBe(false);
    expect((await traced('absent/t.csv')).Trace).toMatchObject(check('failed', /ENOENT/, /_TRACE/));
  });
});

describe('models', () => {
  afterEach(() => jest.restoreAllMocks());
  const sleepChecks = (flags) =>
    diagnose({ backend: 'host', ...flags }).checks.filter(({ name }) => name === 'Sleep');
  const onDisk = (freeBytes) =>
    jest
      .spyOn(fs, 'statfsSync')
      .mockReturnValue({ type: 0xef53, bsize: 4096, bavail: freeBytes / 4096 });

  test('the place to sleep is shown, and left as it was', () => {
    onDisk(5 * GiB);
    const sleepDir = fs.mkdtempSync(join(scratch, 'sleep-'));
    const detail = `Sleeping models go to 16 MiB of RAM, and then to ${sleepDir}, which has 5 GiB free`;
    expect(sleepChecks({ sleepDir, sleepLimit: '16MiB' })).toMatchObject([
      { status: 'ok', detail },
    ]);
    expect(fs.readdirSync(sleepDir)).toEqual([]);
  });

  test.each([
    ['is missing', join(scratch, 'absent'), /ENOENT/],
    ['is a file', __filename, /ENOTDIR/],
  ])('a sleepDir that %s fails', async (_, folder, detail) => {
    expect(await doctor({ ...standin(), VRAMPOOL_SLEEP_DIR: folder })).toMatchObject({
      Sleep: check('failed', detail, /Set VRAMPOOL_SLEEP_DIR/),
      'Self-test': { status: 'ok' },
    });
  });

  test('a default folder that cannot be written is only a warning', () => {
    jest.spyOn(fs, 'mkdtempSync').mockImplementation(() => {
      throw new Error('EROFS');
    });
    expect(sleepChecks({})).toMatchObject([check('warning', /var.tmp.*EROFS/, /_SLEEP_DIR/)]);
  });

  test('a full folder is a warning, unless it holds all that the pool can', () => {
    onDisk(GiB / 8);
    expect(sleepChecks({ sleepDir: scratch })).toMatchObject([
      check('warning', /only 128 MiB free/, /--sleep-dir/),
    ]);
    expect(sleepChecks({ sleepDir: scratch, limit: '64MiB' })).toMatchObject([{ status: 'ok' }]);
  });

  test('a folder in RAM is a warning', () => {
    expect(sleepChecks({ sleepDir: '/dev/shm' })).toMatchObject([
      check('warning', /in RAM/, /disk/),
    ]);
  });

  test('a sleepLimit above the RAM is a warning', () => {
    const [first] = sleepChecks({ sleepLimit: '1000TiB' });
    expect(first).toMatchObject(check('warning', /1000 TiB of RAM/, /Lower --sleep-limit/));
  });

  test.each([
    ['VRAMPOOL_MODEL_LIMITS', 'modelLimits'],
    ['VRAMPOOL_TAG_LIMITS', 'tagLimits'],
  ])("a limit in %s above the pool's is a warning", async (variable, name) => {
    const env = { ...standin(), VRAMPOOL_LIMIT: '1GiB', [variable]: 'small=1GiB,large=2GiB' };
    const { checks, settings } = await doctor(env);
    expect(checks.filter((each) => each.name === 'Limits')).toMatchObject([
      check('warning', /2 GiB for "large"/, variable),
    ]);
    expect(settings).toContainEqual({
      name,
      value: expect.stringMatching(/large=2GiB/),
      origin: variable,
    });
  });
});

test('a missing addon fails, with how to build it', async () => {
  const copy = join(scratch, 'unbuilt');
  fs.mkdirSync(copy);
  fs.symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  for (const name of ['dist', 'package.json']) {
    fs.cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  }
  const { status, stdout } = await runNode(['dist/tools/cli/main.js', 'doctor'], { cwd: copy });
  expect([status, stdout]).toEqual([1, expect.stringMatching(/^FAILED +Addon .*npm rebuild/)]);
});

test('the self-test notices a write that is lost', () => {
  const pool = createPool({ backend: 'host', limit: '16MiB' });
  const buffer = pool.alloc(0);
  const write = jest.spyOn(Object.getPrototypeOf(buffer), 'write').mockImplementation();
  expect(selfTest(pool)).toEqual({ fault: expect.stringMatching(/did not keep/) });
  write.mockRestore();
  pool.close();
});

test('the text has a line for each check, the advice and the settings', async () => {
  const { status, stdout } = await run({ ...standin({ initError: 803 }), VRAMPOOL_LIMIT: '2GiB' });
  expect(status).toBe(1);
  expect(stdout).toMatch(/^FAILED +Driver +cuInit failed.*\n +-> Reboot/m);
  expect(stdout).toMatch(/^limit +2GiB +VRAMPOOL_LIMIT$/m);
});
