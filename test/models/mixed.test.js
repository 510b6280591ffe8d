// Models beside the pool's other features.
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const { runScript } = require('../support/child');
const { MiB, closePools, coded, openPool, times } = require('../support/pools');
const { NO_BUDGET, defineModel, intact, states, weights } = require('./support');

let pool;
beforeEach(() => (pool = openPool({ backend: 'host', limit: '100MiB' })));
afterEach(closePools);

const briefly = (size) => () => pool.alloc(size).free();

async function awake(...sizes) {
  const models = sizes.map((mib, i) => weights(pool, 'abc'[i], mib));
  for (const model of models) await model.wake();
  return models;
}

test.each([{ size: '30MiB' }, { retry: true }])(
  'a resident lease waits for the pages that it needs: %j',
  async (options) => {
    const [a] = await awake(50, 40);
    const cache = await a.use(() => pool.alloc('30MiB'), { resident: true, ...options });
    assert.throws(() => cache.transfer(), coded('INVALID_ARGUMENT', /resident of the model "a"/));
  },
);

describe('acquire', () => {
  const acquiring = (name, sizes) =>
    defineModel(name, {
      pool,
      async load() {
        for (const size of sizes) await pool.acquire([size]).then(() => sleep(5));
      },
    });

  test('in loads lets them take turns, or fails one that can never fit', async () => {
    await Promise.all(['a', 'b'].map((name) => acquiring(name, ['35MiB', '35MiB']).wake()));
    await assert.rejects(
      acquiring(
        'c',
        times(3, () => '40MiB'),
      ).wake(),
      coded('OUT_OF_MEMORY'),
    );
  });

  test('in leases that wait for each other fails the younger', async () => {
    const work = () => sleep(5).then(() => pool.acquire(['30MiB']));
    const results = await Promise.allSettled(
      (await awake(45, 45)).map((model) => model.use(work, NO_BUDGET)),
    );
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
  });

  test('in a lease waits for a free', async () => {
    const [[a], held] = [await awake(10), pool.alloc('60MiB')];
    setTimeout(() => held.free(), 20);
    expect(await a.use(() => pool.acquire(['60MiB']))).toHaveLength(1);
  });

  test('elsewhere is waited for by a first load and a retry', async () => {
    const [a] = await awake(10);
    for (const use of [
      () => a.use(briefly('50MiB'), { retry: true }),
      () => weights(pool, 'b', 60).wake(),
    ]) {
      const [held] = await pool.acquire(['60MiB']);
      await Promise.all([use(), sleep(50).then(() => held.free())]);
    }
    await pool.acquire(['60MiB']);
    await assert.rejects(
      weights(pool, 'c', 60).use(assert.fail, { timeout: 100 }),
      coded('TIMEOUT', /\(buffers\)[^]*"c" needs/),
    );
  });
});

test('a first load evicts idle tensors', async () => {
  const store = pool.createTieredStore();
  await store.add('t', Buffer.alloc(80 * MiB));
  await store.use(['t'], () => {});
  expect(await intact(weights(pool, 'a', 60))).toBe(true);
});

test('what a model needed before is forgotten once it cannot be had', async () => {
  let mib = 80;
  const model = defineModel('a', { pool, load: () => pool.alloc(mib * MiB), limit: '90MiB' });
  const kept = await model.use(() => pool.alloc('8MiB'));
  expect(await model.use(() => 'served')).toBe('served');
  kept.free();
  await model.unload();
  mib = 10;
  await pool.setLimit('50MiB');
  expect(await model.use(({ byteLength }) => byteLength)).toBe(10 * MiB);
});

test('a nested lease runs on the outer budget, or without the one that it learned', async () => {
  const [a, b] = await awake(20, 20);
  for (const model of [a, b]) await model.use(briefly('40MiB'));
  await a.use(() => b.use(briefly('40MiB')));
  await a.use(() => (pool.validate(), b.use(briefly('5MiB'))), { size: '30MiB' });
  pool.setTagLimit('x', '8MiB');
  await pool.admit('8MiB', () => a.use(briefly('4MiB'), { size: '4MiB' }), { tag: 'x' });
  expect(pool.stats()).toMatchObject({ budgetBytes: 0, models: { b: { budgetBytes: 40 * MiB } } });
});

test("a tag's limit holds across sleeps", async () => {
  pool.setTagLimit('w', '50MiB');
  const [a, b] = ['a', 'b'].map((name) =>
    defineModel(name, { pool, load: () => pool.alloc('40MiB', { tag: 'w' }) }),
  );
  await a.wake();
  await a.sleep();
  await assert.rejects(b.wake(), { limitedTag: 'w' });
  await a.unload();
  await b.wake();
});

test('a limit that is lowered inside a lease evicts that model afterwards', async () => {
  const [a] = await awake(40);
  await a.use(() => pool.setLimit('20MiB'));
  while (a.state !== 'asleep') await sleep(1);
});

test('a bucket pool sleeps with the model that made it, and not with one that uses it', async () => {
  const shared = pool.createBucketPool({ bucketSize: 4096 });
  const model = defineModel('a', { pool, load: () => pool.createBucketPool({ bucketSize: 4096 }) });
  const [own, [mine], [ours]] = await model.use((one) => [one, one.take(1), shared.take(1)], {
    resident: true,
  });
  await model.sleep();
  assert.throws(() => own.addressTable([mine]), coded('ASLEEP'));
  await model.unload();
  assert.throws(() => own.address(mine), coded('FREED'));
  shared.write(ours, Buffer.from('b'));
});

test.each(['close', 'sleep', 'wake'])(
  "%s inside the model's own unload is an error",
  async (call) => {
    const model = weights(pool, 'a', 4, { unload: () => model[call]() });
    await model.wake();
    await assert.rejects(model.unload(), coded('INVALID_ARGUMENT', /its own.* unload/));
  },
);

test('a full queue does not turn away the use that a model comes for', async () => {
  pool.setQueueLimit(0);
  const [a] = await awake(40);
  await a.sleep();
  expect([await intact(a), states(a)]).toEqual([true, ['awake']]);
});

test('a load that nobody waits for lets the process end', async () => {
  const result = await runScript(({ createPool }) => {
    const pool = createPool({ backend: 'simulated' });
    const model = require('./dist/api/models').defineModel('a', {
      pool,
      load: () => new Promise(() => {}),
    });
    model.use(() => {}, { timeout: 5 }).catch((error) => console.log(error.code));
  });
  expect(result).toMatchObject({ status: 0, stdout: 'ERR_VRAMPOOL_TIMEOUT\n' });
});
