// One model, from its definition to its close.
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const { MiB, closePools, coded, gate, holdsOnly, openPool, turn } = require('../support/pools');
const { NO_BUDGET, defineModel, intact, warningsOf, weights } = require('./support');

let pool;
beforeEach(() => (pool = openPool({ backend: 'host', limit: '100MiB' })));
afterEach(closePools);

const figures = (name) => pool.stats().models[name];

test('is loaded once, at its first use, and charged for what it allocates', async () => {
  const load = jest.fn(async () => (await turn(), pool.alloc('20MiB')));
  const model = defineModel('a', { pool, load });
  expect([model.state, load.mock.calls.length]).toEqual(['unloaded', 0]);
  const uses = [1, 2].map(() => model.use(async () => (await turn(), pool.alloc('3MiB'))));
  expect(model.state).toBe('loading');
  pool.alloc('5MiB');
  const kept = await Promise.all(uses);
  expect(figures('a')).toMatchObject({
    state: 'awake',
    loads: 1,
    leases: 0,
    residentBytes: 20 * MiB,
    runningBytes: 6 * MiB,
    budgetBytes: 3 * MiB,
  });
  expect(await model.use(() => [pool.stats().budgetBytes, figures('a').leases])).toEqual([
    3 * MiB,
    1,
  ]);
  await model.sleep();
  kept[0].fill(1);
  expect(pool.stats().allocatedBytes).toBe(11 * MiB);
});

describe.each([
  ['a file', {}],
  ['RAM', { sleepLimit: '1GiB', sleepDir: '/dev/null' }],
  ['both', { sleepLimit: '64MiB' }],
  ['debug mode', { debug: true }],
])('asleep in %s', (_, options) => {
  test('keeps every byte and address, and leaves the device', async () => {
    await warningsOf(async () => {
      pool = openPool({ backend: 'host', limit: '128MiB', ...options });
      await turn();
    });
    const sizes = [70 * MiB + 3, 100, 9 * MiB, 5000, 3 * MiB, 1];
    const model = defineModel('a', { pool, load: () => sizes.map((size) => pool.alloc(size)) });
    const buffers = await model.use((all) => (all.forEach((one, i) => one.fill(i + 1)), all));
    const addresses = buffers.map(({ address }) => address);
    const resident = figures('a').residentBytes;
    await model.sleep();
    expect(pool.stats()).toMatchObject({ reservedBytes: 0, allocatedBytes: 0 });
    expect(figures('a')).toMatchObject({ state: 'asleep', residentBytes: 0, savedBytes: resident });
    for (const touch of [(b) => b.address, (b) => b.fill(0), (b) => b.read(Buffer.alloc(1))]) {
      assert.throws(() => touch(buffers[0]), coded('ASLEEP', /model "a"/));
    }
    await assert.rejects(buffers[1].writeAsync(Buffer.alloc(1)), coded('ASLEEP'));
    buffers[2].free();
    pool.validate();
    pool.scope((scope) => scope.alloc('120MiB').fill(0));
    await model.wake();
    for (const i of [0, 1, 3, 4, 5]) {
      expect([buffers[i].address, holdsOnly(buffers[i], i + 1)]).toEqual([addresses[i], true]);
    }
    expect(figures('a')).toMatchObject({
      residentBytes: resident - 9 * MiB,
      savedBytes: 0,
      sleeps: 1,
      wakes: 1,
    });
  });
});

test('sleep waits for running leases and copies, and later uses wake it again', async () => {
  const model = weights(pool, 'a', 20);
  const end = gate();
  const order = [];
  const running = model.use((buffer) =>
    end.then(() => void buffer.writeAsync(Buffer.alloc(20 * MiB, 97))),
  );
  const asleep = model.sleep().then(() => order.push('asleep'));
  const later = intact(model).then((whole) => order.push(whole));
  await sleep(30);
  expect(model.state).toBe('awake');
  end.open();
  await Promise.all([running, asleep, later]);
  expect(order).toEqual(['asleep', true]);
});

test('work inside a lease is no lease itself', async () => {
  const count = () => pool.admit('4MiB', () => figures('a').leases);
  expect(await weights(pool, 'a', 10).use(count)).toBe(1);
});

test('a resident lease adds to what sleeps', async () => {
  const model = weights(pool, 'a', 10);
  const cache = await model.use(() => pool.alloc('6MiB'), { resident: true });
  cache.fill(7);
  await model.sleep();
  expect(figures('a')).toMatchObject({ savedBytes: 16 * MiB, budgetBytes: 0 });
  expect(await model.use(() => holdsOnly(cache, 7))).toBe(true);
});

test('one that is smaller than a page leaves whole too', async () => {
  const model = weights(pool, 'a', 0.25);
  await model.wake();
  await model.sleep();
  expect([pool.stats().reservedBytes, await intact(model)]).toEqual([0, true]);
});

test('small buffers that come in one group all leave with their model', async () => {
  const model = defineModel('a', { pool, load: () => pool.acquire(Array(40).fill('1MiB')) });
  await model.wake();
  await model.sleep();
  expect(pool.stats().models.a).toMatchObject({ residentBytes: 0, savedBytes: 40 * MiB });
});

test('unload ends it without waking it, and frees what the load left', async () => {
  const unload = jest.fn();
  const model = weights(pool, 'a', 20, { unload });
  const buffer = await model.use((value) => value);
  await model.sleep();
  await model.unload();
  expect(unload).toHaveBeenCalledWith(buffer);
  assert.throws(() => buffer.fill(0), coded('FREED'));
  expect(figures('a')).toMatchObject({ state: 'unloaded', savedBytes: 0, wakes: 0 });
  expect([await intact(model), figures('a').loads]).toEqual([true, 2]);
});

test('close waits for leases, rejects waiters, and frees the name and the memory', async () => {
  const model = weights(pool, 'a', 20);
  const end = gate();
  await model.wake();
  const running = model.use(() => end.then(() => intact(model)), { size: '60MiB' });
  const waiting = model.use(assert.fail, { size: '60MiB' });
  const closes = [model.close(), model.close()];
  await assert.rejects(waiting, coded('CLOSED', /"a" is closed/));
  end.open();
  expect(await Promise.all([running, ...closes])).toEqual([true, undefined, undefined]);
  for (const call of ['use', 'sleep', 'wake', 'unload']) {
    await assert.rejects(model[call](assert.fail), coded('CLOSED'));
  }
  pool.trim();
  expect(pool.stats()).toMatchObject({ reservedBytes: 0, models: {} });
  expect([model.state, await intact(weights(pool, 'a', 4))]).toEqual(['closed', true]);
});

test.each(['before', 'after'])(
  'a close inside other work is refused alone, with another close %s it',
  async (when) => {
    const [a, b] = [weights(pool, 'a', 20), weights(pool, 'b', 20)];
    await Promise.all([a.wake(), b.wake()]);
    const [first, second, third] = [gate(), gate(), gate()];
    const sleeping = a.use(() => first.then(() => b.sleep()), NO_BUDGET);
    const inner = b.use(async () => {
      await second;
      const closing = a.close();
      third.open();
      await closing;
    }, NO_BUDGET);
    await turn();
    first.open();
    await turn();
    const outer = when === 'before' ? a.close() : third.then(() => a.close());
    second.open();
    await assert.rejects(inner, coded('INVALID_ARGUMENT', /wait for ever/));
    await Promise.all([sleeping, outer]);
    expect([a.state, b.state]).toEqual(['closed', 'asleep']);
  },
);

test('closes with its pool', async () => {
  const unload = jest.fn();
  const model = weights(pool, 'a', 60, { unload });
  await model.wake();
  const pending = [model.sleep(), model.use(assert.fail)];
  pool.close();
  for (const call of pending) await assert.rejects(call, coded('CLOSED'));
  await model.close();
  expect([model.state, unload.mock.calls.length]).toEqual(['closed', 1]);
});

test('leaves the device after idleMs, which a variable can set', async () => {
  pool = openPool({ modelIdleMs: 20 });
  const [idle, pinned] = [weights(pool, 'a', 20), weights(pool, 'b', 20, { pinned: true })];
  await Promise.all([idle.use(() => sleep(60).then(() => idle.state)), pinned.wake()]);
  expect(figures('a').sleeps).toBe(0);
  while (idle.state !== 'asleep') await sleep(5);
  expect(pinned.state).toBe('awake');
});

test('after idleMs, what a partial eviction left goes too', async () => {
  await weights(pool, 'a', 60, { idleMs: 200 }).wake();
  pool.alloc('50MiB');
  expect(figures('a').state).toBe('asleep');
  while (figures('a').savedBytes < 60 * MiB) await sleep(5);
});

test('a model is not idle while a use waits for it', async () => {
  const model = weights(pool, 'a', 20, { idleMs: 50 });
  await model.wake();
  const held = pool.alloc('70MiB');
  const used = model.use(turn, { size: '20MiB' });
  await sleep(150);
  held.free();
  await used;
  expect([model.state, figures('a').sleeps]).toEqual(['awake', 0]);
});

test('its limit bounds resident and running memory together', async () => {
  pool = openPool({ modelLimits: { b: '10MiB' } });
  const model = weights(pool, 'a', 20, { limit: '30MiB' });
  const refusal = {
    limitedModel: 'a',
    modelLimitBytes: 30 * MiB,
    message: /model "a" holds 20 MiB/,
  };
  await assert.rejects(
    model.use(() => pool.alloc('11MiB'), { retry: true }),
    refusal,
  );
  await assert.rejects(model.use(assert.fail, { size: '11MiB' }), refusal);
  const leases = [1, 2].map(() =>
    model.use(() => turn().then(() => figures('a').leases), { size: '10MiB' }),
  );
  expect(await Promise.all(leases)).toEqual([1, 1]);
  await assert.rejects(weights(pool, 'b', 12).wake(), { limitedModel: 'b' });
});

describe('with nowhere to sleep', () => {
  describe.each([
    ['STORAGE', /sleepDir/, { sleepDir: '/dev/null/none' }],
    ['CONFIG', /pages layout/, { layout: 'segments' }],
  ])('%s', (kind, reason, options) => {
    test('it is unloaded, unless that would lose something', async () => {
      const warnings = await warningsOf(async () => {
        pool = openPool({ backend: 'host', limit: '100MiB', ...options });
        const [plain, stateful] = ['a', 'b'].map((name) =>
          weights(pool, name, 30, { unload() {} }),
        );
        const endless = weights(pool, 'c', 30);
        await stateful.use(() => pool.alloc(100), { resident: true });
        await Promise.all([plain.wake(), endless.wake()]);
        for (const model of [stateful, endless])
          await assert.rejects(model.sleep(), coded(kind, reason));
        await weights(pool, 'd', 30, { unload() {} }).wake();
        expect(plain.state).toBe('unloaded');
        await assert.rejects(weights(pool, 'e', 50).wake(), coded('OUT_OF_MEMORY', /"e" needs/));
        for (const model of [plain, stateful, endless]) expect(await intact(model)).toBe(true);
      });
      expect(warnings.join()).toMatch(/"a" is unloaded instead/);
    });
  });
});

describe('a bad definition gets a clear error, while others serve', () => {
  let other;
  beforeEach(() => (other = weights(pool, 'other', 40)).wake());
  afterEach(async () => expect(await intact(other)).toBe(true));
  const define = (options) => defineModel('bad', { pool, load() {}, ...options });

  test.each([
    [() => weights(pool, 'other', 1), /already has a model named "other"/],
    [() => weights(pool, '', 1), /name must be/],
    [() => defineModel('bad'), /load must be a function/],
    [() => define({ unload: 1 }), /unload must be a function/],
    [() => define({ idle: 1 }), /no option 'idle'/],
    [() => define({ limit: 0 }), /limit must be above 0/],
    [() => define({ pinned: true, idleMs: 5 }), /pinned/],
    [() => define({ pool: {} }), /pool must be a Pool/],
  ])('%p', (attempt, message) => assert.throws(attempt, coded('INVALID_ARGUMENT', message)));

  test('a load that throws fails all who wait, keeps nothing, and can be tried again', async () => {
    const load = jest.fn(async () => (pool.alloc('10MiB'), await turn(), assert.fail('broken')));
    const model = define({ load });
    await Promise.all([1, 2, 3].map(() => assert.rejects(model.use(assert.fail), /broken/)));
    expect([load.mock.calls.length, model.state, figures('bad').residentBytes]).toEqual([
      1,
      'unloaded',
      0,
    ]);
    load.mockResolvedValue('mended');
    expect(await model.use((value) => value)).toBe('mended');
  });

  test('a load that never ends', async () => {
    const [end, unload] = [gate(), jest.fn()];
    const model = define({ load: () => (pool.alloc('10MiB'), end), unload, loadTimeoutMs: 200 });
    const patient = model.use(assert.fail);
    await assert.rejects(
      model.use(assert.fail, { timeout: 5 }),
      coded('TIMEOUT', /"bad" is loading/),
    );
    expect(await intact(other)).toBe(true);
    await assert.rejects(patient, coded('TIMEOUT', /loadTimeoutMs/));
    end.open('late');
    await turn();
    expect(unload).toHaveBeenCalledWith('late');
  });

  test('closing does not wait for such a load', async () => {
    const model = define({ load: gate });
    const use = assert.rejects(model.use(assert.fail), coded('CLOSED'));
    await turn();
    await Promise.all([model.close(), use]);
  });

  test.each([[[101]], [Array(12).fill(10)]])('a model larger than the limit: %j', async (sizes) => {
    const model = define({ load: () => sizes.map((mib) => pool.alloc(mib * MiB)) });
    await assert.rejects(model.wake(), coded('OUT_OF_MEMORY', /model "bad" needs/));
  });

  test('an unload that throws', async () => {
    const model = define({ unload: () => assert.fail('broken') });
    await model.wake();
    await assert.rejects(model.unload(), /broken/);
    expect(model.state).toBe('unloaded');
  });

  test.each(['sleep', 'unload', 'close'])('%s inside its own use', async (call) => {
    await assert.rejects(
      other.use(() => other[call]()),
      coded('INVALID_ARGUMENT', /"other"/),
    );
  });

  test('use inside its own load', async () => {
    const model = define({ load: () => model.use(assert.fail) });
    await assert.rejects(model.wake(), coded('INVALID_ARGUMENT', /wait for ever/));
  });
});
