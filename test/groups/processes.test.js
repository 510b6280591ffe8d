// Real processes: ones that are busy, stopped, killed and restarted.
const { execFile, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');
const { env: standin } = require('../driver/standin');
const { intact, weights } = require('../models/support');
const { ROOT, cleanEnv, runNode } = require('../support/child');
const { MiB, coded, gate, thrownBy, times } = require('../support/pools');
const {
  cleanUp,
  fileOf,
  kill,
  member,
  processMember,
  stop,
  until,
  variables,
} = require('./support');

afterEach(cleanUp);

const fixture = (name) => path.join(ROOT, 'build', 'fixtures', name);

async function storm(signal, rounds, seed) {
  const args = [fileOf(`storm-${seed}`), signal, rounds, seed].map(String);
  const result = JSON.parse((await promisify(execFile)(fixture('group_storm'), args)).stdout);
  expect(result.peak).toBe(result.limit);
  return result;
}

test('members that are killed never take the sum past the limit, or hang another', async () => {
  expect((await storm('kill', 30, 1)).handoverMs).toHaveLength(3);
});

test('nor do members that are stopped', () => storm('stop', 4, 1));

test('LongSweep: 1,000 kills, also while growing and while yielding', async () => {
  const { whileGrowing, whileReleasing } = await storm('kill', 1000, 2);
  expect(Math.min(whileGrowing, whileReleasing)).toBeGreaterThan(10);
}, 600_000);

test('LongSweep: 1,000 stops', async () => {
  await Promise.all(times(8, (seed) => storm('stop', 125, seed)));
}, 600_000);

test('cache and idle models leave a process whose event loop is blocked', async () => {
  const child = processMember();
  await child.run(async ({ alloc }, { defineModel }) => {
    await defineModel('weights', { load: () => alloc('24MiB') }).use(() => undefined);
    alloc('40MiB').free();
    setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));
  });
  const pool = member();
  pool.alloc('40MiB');
  await pool.acquire(['24MiB']);
});

describe('a member that holds nothing, and has promised room to a load', () => {
  async function promisingMember() {
    const child = processMember();
    await child.run(async ({ alloc, getPool }, { defineModel }) => {
      let load = () => alloc('40MiB');
      const model = defineModel('model', { load: () => load(), unload: (one) => one.free() });
      await model.use(() => {});
      await model.unload();
      getPool().trim();
      await new Promise((began) => {
        load = () => new Promise(began);
        void model.use(() => {});
      });
    });
    return child;
  }

  test.each([
    ['dies', kill],
    ['stops', stop],
  ])('holds up no waiter once it %s', async (_, end) => {
    const child = await promisingMember();
    const pool = member();
    await expect(pool.acquire(['40MiB'], { timeout: 0 })).rejects.toMatchObject(coded('TIMEOUT'));
    await end(child);
    expect(await pool.acquire(['40MiB'])).toHaveLength(1);
  });

  test('causes no refusal once it dies', async () => {
    const pool = member();
    await intact(weights(pool, 'idle', 20));
    await kill(await promisingMember());
    expect(pool.alloc('60MiB').byteLength).toBe(60 * MiB);
  });
});

test('a stopped member keeps its share, and a dead one does not', async () => {
  const child = processMember();
  await child.run(({ alloc }) => alloc('40MiB').free());
  await stop(child);
  const pool = member();
  expect(thrownBy(() => pool.alloc('26MiB'))).toMatchObject(
    coded('OUT_OF_MEMORY', expect.stringContaining(`${child.pid} has 40 MiB, and does not answer`)),
  );
  const large = pool.acquire(['64MiB']);
  await pool.admit('24MiB', () => undefined);
  await kill(child);
  await large;
  expect(pool.stats().group.members).toHaveLength(1);
});

test('the place of a waiter that is stopped lapses', async () => {
  const [pool, child] = [member(), processMember()];
  await pool.admit('40MiB', async () => {
    await child.run(({ getPool }) => void getPool().acquire(['64MiB']));
    await stop(child);
  });
  await pool.admit('32MiB', () => undefined);
});

describe.each([
  ['stopped', stop],
  ['killed', kill],
])('a member that is %s freezes nobody', (_, end) => {
  const takeTurns = async () => {
    const models = times(2, (i) => weights(member(), `m${i}`, 30));
    for (let round = 0; round < 3; round++) {
      expect(await Promise.all(models.map(intact))).toEqual([true, true]);
    }
  };

  test.each([
    ['in a first load', (model) => model({ load: () => new Promise(() => {}) }).wake()],
    ['in a first lease', (model) => model().use(() => new Promise(() => {}))],
    ['in a stream', (model) => model().use(() => undefined, { streaming: true })],
    [
      'in a nested wait',
      (model, pool) => model().use(() => pool.acquire(['40MiB']), { size: '2MiB' }),
    ],
  ])('%s', async (_, begin) => {
    const done = gate();
    const work = member().admit('16MiB', () => done);
    const child = processMember();
    await child.run(async ({ alloc, getPool }, { defineModel }, source) => {
      const model = (options) => defineModel('m', { load: () => alloc('16MiB'), ...options });
      eval(source)(model, getPool());
      await new Promise((resolve) => setTimeout(resolve, 20));
    }, String(begin));
    await end(child);
    done.open();
    await work;
    await takeTurns();
  });
});

test("a member's children do not keep it alive", async () => {
  const child = processMember();
  const pid = await child.run(({ alloc }) => {
    alloc('64MiB');
    return require('node:child_process').spawn('sleep', ['60'], { stdio: 'ignore' }).pid;
  });
  await kill(child);
  const taken = member().tryAlloc('64MiB');
  process.kill(pid);
  expect(taken).toBeTruthy();
});

test('an idle member never wakes', async () => {
  const child = processMember();
  await child.run(({ alloc }) => alloc('8MiB').free());
  const tasks = `/proc/${child.pid}/task`;
  const read = (task, name) => fs.readFileSync(`${tasks}/${task}/${name}`, 'utf8');
  const isAgent = (task) => read(task, 'comm') === 'vrampool-group\n';
  await until(() => fs.readdirSync(tasks).some(isAgent));
  const switches = () => read(fs.readdirSync(tasks).find(isAgent), 'status').match(/^vol.*/m)[0];
  const pool = member();
  const quiet = async () => {
    const before = switches();
    for (let round = 0; round < 20; round++) {
      await pool.admit('40MiB', () => sleep(10));
      pool.trim();
    }
    return switches() === before;
  };
  // The first may still see it take note of the newcomer.
  expect((await quiet()) || (await quiet()) || (await quiet())).toBe(true);
});

test('members that disagree on the limit are all warned', async () => {
  const children = [processMember(), processMember({ VRAMPOOL_LIMIT: '32MiB' })];
  for (const child of children) await child.run(({ getPool }) => void getPool());
  for (const child of children) {
    await until(() => child.run((_, { warnings }) => warnings.length > 0));
    expect(await child.run((_, { warnings }) => warnings)).toEqual([
      expect.stringContaining('limits from 32 MiB to 64 MiB'),
    ]);
  }
});

test('a GPU is known by its UUID, also to the C library', async () => {
  const env = { ...standin({ capacity: '1GiB', devices: 2 }), VRAMPOOL_BACKEND: 'cuda' };
  const child = processMember(env);
  const { group, uuid } = await child.run(({ alloc, getPool, stats }) => {
    alloc('16MiB');
    alloc('48MiB').free();
    return { group: stats().group, uuid: getPool().device.uuid };
  });
  expect(group.device).toBe(uuid);
  const inC = (mib, more) => {
    const options = { env: cleanEnv(variables({ ...env, ...more })), encoding: 'utf8' };
    return JSON.parse(spawnSync(fixture('capi_standalone'), [String(mib * MiB)], options).stdout);
  };
  expect(inC(48)).toMatchObject({ reservedBytes: 48 * MiB });
  expect(inC(50)).toEqual(coded('OUT_OF_MEMORY'));
  expect(inC(64, { VRAMPOOL_DEVICE: '1' })).toMatchObject({ reservedBytes: 64 * MiB });
});

describe('a cluster', () => {
  const run = (mode, env) => runNode([path.join(__dirname, 'cluster.js'), mode], { env });
  const warnings = ({ stderr }) => stderr.match(/cluster or PM2 worker/g)?.length ?? 0;

  test('restarts under load with no failed request', async () => {
    const result = await run('restart', variables({ VRAMPOOL_RESERVE: '4MiB' }));
    expect(result).toMatchObject({ status: 0, stderr: '' });
    const { served, failed, workers } = JSON.parse(result.stdout);
    expect({ failed, workers }).toEqual({ failed: [], workers: 6 });
    expect(served).toBeGreaterThan(50);
  });

  test('is warned once in each worker, if it has a limit and says nothing of a group', async () => {
    const limited = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '64MiB' };
    const script = ['-e', 'for (const _ of [1, 2]) require(".").createPool()'];
    const results = await Promise.all([
      run('open', limited),
      runNode(script, { env: { ...limited, pm_id: '0' } }),
      run('open', { ...limited, VRAMPOOL_GROUP: 'off' }),
      run('open', { VRAMPOOL_BACKEND: 'host' }),
      runNode(script, { env: limited }),
    ]);
    expect(results.map(warnings)).toEqual([1, 1, 0, 0, 0]);
  });
});
