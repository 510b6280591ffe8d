// Several models in a limit that does not hold them all.
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const { MiB, closePools, coded, gate, openPool, times, turn } = require('../support/pools');
const { NO_BUDGET, defineModel, intact, states, warningsOf, weights } = require('./support');

let pool, a, b, c;
function open(options, mib = 40) {
  pool = openPool({ backend: 'host', limit: '100MiB', sleepLimit: '1GiB', ...options });
  [a, b, c] = ['a', 'b', 'c'].map((name) => weights(pool, name, mib));
}
beforeEach(() => open());
afterEach(closePools);

async function wakeAll(...models) {
  for (const model of models) await model.wake();
}

test('the one that is expected last gives what is lacking, and comes back whole', async () => {
  await wakeAll(a, b, c);
  expect(states(a, b, c)).toEqual(['asleep', 'awake', 'awake']);
  expect(pool.stats().models.a).toMatchObject({ residentBytes: 20 * MiB, savedBytes: 20 * MiB });
  await wakeAll(a, b, c, a);
  // In a cycle that is the one used last.
  expect(states(a, b, c)).toEqual(['awake', 'awake', 'asleep']);
  for (const model of [b, a, c, b]) expect(await intact(model)).toBe(true);
  expect(pool.stats().peakReservedBytes).toBeLessThanOrEqual(100 * MiB);
});

test('no more leave than is needed, and never a pinned one', async () => {
  const [small, pinned] = [
    weights(pool, 'small', 4),
    weights(pool, 'pinned', 40, { pinned: true }),
  ];
  await wakeAll(pinned, small, a, b);
  expect(states(pinned, small, a, b)).toEqual(['awake', 'awake', 'asleep', 'awake']);
  await assert.rejects(weights(pool, 'large', 62).wake(), coded('OUT_OF_MEMORY', /"pinned" awake/));
});

test('a model with priority gives only what the others cannot, and a wake counts once', async () => {
  const [urgent, small] = [weights(pool, 'urgent', 70, { priority: 1 }), weights(pool, 's', 24)];
  await wakeAll(a, urgent, small);
  await a.sleep();
  await wakeAll(urgent, small);
  const { wakes } = pool.stats().models.a;
  await a.wake();
  expect(pool.stats().models).toMatchObject({
    a: { state: 'awake', wakes: wakes + 1 },
    s: { savedBytes: 24 * MiB },
    urgent: { savedBytes: 10 * MiB },
  });
  for (const model of [a, urgent, small]) expect(await intact(model)).toBe(true);
});

test('models below a page leave too, so another can have the whole limit', async () => {
  const [large, small] = [
    weights(pool, 'large', 100),
    times(3, (i) => weights(pool, `s${i}`, 1.5)),
  ];
  await wakeAll(large, ...small, a);
  expect(await a.use(() => 'served', { size: '60MiB' })).toBe('served');
  for (const model of [large, ...small]) expect(await intact(model)).toBe(true);
});

test.each(['unload', 'close', 'sleep'])(
  'a load waits for a model that is in its %s',
  async (call) => {
    for (let round = 0; round < 10; round++) {
      open({ limit: '16MiB' }, 10);
      await a.wake();
      expect((await Promise.all([a[call](), intact(b)]))[1]).toBe(true);
      closePools();
    }
  },
);

test('two awake models that alternate make no driver call', async () => {
  const run = (model) => model.use(() => pool.scope((scope) => void scope.alloc('12MiB')));
  for (const model of [a, b, a, b]) await run(model);
  const { driverCalls } = pool.stats();
  for (const model of times(10, (i) => [a, b][i % 2])) await run(model);
  expect(pool.stats().driverCalls).toBe(driverCalls);
});

test('a leased model stays, and one that is chosen to leave takes no new leases', async () => {
  await wakeAll(c, a, b);
  await sleep(300);
  const ends = [gate(), gate()];
  const order = [];
  const all = [a, b].map((model, i) => model.use(() => ends[i], NO_BUDGET));
  all.push(...[c, a, b].map((model) => model.use(() => order.push(model.name), NO_BUDGET)));
  await sleep(30);
  expect([order, states(a, b, c)]).toEqual([['b'], ['awake', 'awake', 'asleep']]);
  ends.forEach((end) => end.open());
  await Promise.all(all);
  expect(order).toEqual(['b', 'c', 'a']);
});

test('a woken model serves all who queued for it, before the next has its turn', async () => {
  open({ backend: 'simulated' }, 60);
  await wakeAll(a, b, c);
  // A model that is still on its way out would let the other pass.
  await Promise.all([a.sleep(), b.sleep()]);
  const order = [];
  const uses = times(9, (i) => [a, b][i % 2]);
  await Promise.all([c.use(turn), ...uses.map((model) => model.use(() => order.push(model.name)))]);
  expect(order.join('')).toBe('aaaaabbbb');
});

test('admit, acquire and a tiered store evict idle models, and models evict idle tensors', async () => {
  await wakeAll(a, b);
  await pool.admit('50MiB', () => expect(states(a, b)).toEqual(['asleep', 'awake']));
  (await pool.acquire(['90MiB']))[0].free();
  await wakeAll(a, b);
  const store = pool.createTieredStore();
  await store.add('t', Buffer.alloc(70 * MiB, 5));
  await store.use(['t'], () => expect(states(a, b)).toEqual(['asleep', 'asleep']));
  expect(await intact(a)).toBe(true);
  expect(await store.use(['t'], ([t]) => t.read(Buffer.alloc(1))[0])).toBe(5);
});

test('a lease that outgrows its budget takes from idle models', async () => {
  await wakeAll(a, b);
  await a.use(() => pool.scope((scope) => void times(5, () => scope.alloc('10MiB'))));
  expect([states(a, b), pool.stats().outOfMemoryErrors]).toEqual([['awake', 'asleep'], 0]);
  expect(await intact(b)).toBe(true);
});

test('a lease that running work leaves no room is repeated only with retry', async () => {
  await wakeAll(a, b);
  const end = gate();
  const other = b.use(() => end, NO_BUDGET);
  const fn = jest.fn(() => pool.scope((scope) => void times(5, () => scope.alloc('10MiB'))));
  await assert.rejects(a.use(fn), coded('OUT_OF_MEMORY', /"b" awake with 40 MiB/));
  const repeated = a.use(fn, { retry: true });
  await sleep(20);
  expect(fn).toHaveBeenCalledTimes(2);
  end.open();
  await Promise.all([other, repeated]);
  expect([fn.mock.calls.length, states(a, b)]).toEqual([3, ['awake', 'asleep']]);
  const huge = b.use(() => pool.alloc('70MiB'), { retry: true });
  await assert.rejects(huge, { requestedBytes: 70 * MiB });
  await b.use(fn);
});

test('a learned budget that no longer fits is learned anew', async () => {
  await a.use(() => pool.alloc('50MiB').free());
  pool.alloc('30MiB');
  await a.use(() => pool.alloc('5MiB').free());
  expect(pool.stats().models.a.budgetBytes).toBe(5 * MiB);
});

test('the reserve stays whole through swaps and sleeps', async () => {
  open({ reserve: '100MiB' });
  await wakeAll(a, b, c, a, b);
  await Promise.all([a.sleep(), b.sleep()]);
  expect([pool.trim(), pool.stats().reservedBytes]).toEqual([0, 100 * MiB]);
  pool.alloc('100MiB').free();
  expect(await intact(c)).toBe(true);
});

test.each([
  ['', (use) => use()],
  [' inside other work', (use) => pool.admit(0, use)],
])('leases%s whose room lies scattered do not unload each other for ever', async (_, around) => {
  open({ layout: 'segments', limit: '64MiB' });
  const buffers = times(44, () => pool.alloc('1MiB'));
  const kept = buffers.filter((buffer, i) => i % 2 || buffer.free());
  const unload = jest.fn();
  const models = ['x', 'y'].map((name) => weights(pool, name, 16, { unload }));
  await warningsOf(async () => {
    const use = (model) => model.use(() => 'served', { size: '10MiB', timeout: 60_000 });
    const ends = models.map((model) => around(() => use(model)));
    await sleep(1200);
    expect(pool.stats().queue).toMatchObject({ depth: 2, waitingFor: 'buffers' });
    expect(unload.mock.calls.length).toBeLessThan(10);
    for (const buffer of kept) buffer.free();
    expect(await Promise.all(ends)).toEqual(['served', 'served']);
  });
  for (const model of models) expect(await model.use(() => true, { size: '10MiB' })).toBe(true);
});

test('a nested lease and a nested admit whose room lies scattered both end', async () => {
  open({ layout: 'segments', limit: '64MiB' });
  times(44, () => pool.alloc('1MiB')).forEach((buffer, i) => i % 2 || buffer.free());
  const unload = jest.fn();
  const model = weights(pool, 'x', 16, { unload });
  const timeout = 300;
  const calls = [
    () => model.use(assert.fail, { size: '10MiB', timeout }),
    () => pool.admit('22MiB', assert.fail, { timeout }),
  ];
  await warningsOf(() =>
    Promise.all(calls.map((call) => assert.rejects(pool.admit(0, call), coded('TIMEOUT')))),
  );
  expect(unload).toHaveBeenCalledTimes(1);
});

test('a load whose room lies scattered waits for a free, and is neither repeated nor refused', async () => {
  open({ layout: 'segments', limit: '64MiB' });
  const kept = times(64, () => pool.alloc('1MiB')).filter((buffer, i) => i % 2 || buffer.free());
  const load = jest.fn(() => pool.alloc('10MiB'));
  const served = defineModel('x', { pool, load }).use(() => 'served');
  await sleep(100);
  expect([load.mock.calls.length, pool.stats().queue.waitingFor]).toEqual([2, 'buffers']);
  for (const buffer of kept) buffer.free();
  expect(await served).toBe('served');
});

describe('nested leases', () => {
  const crossed = (first, second) => {
    const both = gate();
    const nest = (outer, inner) => outer.use(() => both.then(() => intact(inner)), NO_BUDGET);
    const results = Promise.allSettled([nest(...first), nest(...second)]);
    return sleep(20).then(() => (both.open(), results));
  };

  test('in opposite orders both end if the models fit together', async () => {
    expect(await crossed([a, b], [b, a])).toMatchObject([{ value: true }, { value: true }]);
  });

  test('fail with the reason if they do not', async () => {
    open({}, 60);
    await wakeAll(b, a);
    const failure = { reason: coded('OUT_OF_MEMORY', expect.stringMatching(/never end/)) };
    expect(await crossed([a, b], [b, a])).toMatchObject([failure, failure]);
  });

  test('the youngest gives way when all wait', async () => {
    await wakeAll(c, a, b);
    expect(await crossed([a, c], [b, c])).toMatchObject([{ value: true }, { status: 'rejected' }]);
  });

  test('two that fit only in budgets which are in use do not swap for ever', async () => {
    open({ backend: 'simulated' }, 20);
    const d = weights(pool, 'd', 20);
    await wakeAll(c, d, a, b);
    const both = gate();
    const size = '16MiB';
    const nest = (outer, inner) =>
      outer.use(
        () =>
          pool.scope((scope) => (scope.alloc(size), both.then(() => inner.use(turn, { size })))),
        { size },
      );
    const results = Promise.allSettled([nest(a, c), nest(b, d)]);
    while (pool.stats().models.b.runningBytes === 0) await turn();
    both.open();
    expect((await results).map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
  });

  test('re-entering never waits, and nested ones skip the queue', async () => {
    await wakeAll(a, b);
    const result = await a.use(() =>
      b.use(async () => {
        void pool.acquire(['90MiB'], { timeout: 50 }).catch(() => {});
        return a.use(() => pool.stats().models.a.leases, { timeout: 0, size: '50MiB' });
      }),
    );
    expect(result).toBe(1);
  });

  test('two that leave each other no room go in turn', async () => {
    const kept = pool.alloc('16MiB');
    const use = (model) => model.use(() => turn().then(() => model.name), { size: '16MiB' });
    expect(await pool.admit('2MiB', () => Promise.all([a, b].map(use)))).toEqual(['a', 'b']);
    kept.free();
  });

  test('one that outlives the leases around it does not wait for their room', async () => {
    const small = weights(pool, 'small', 20);
    await wakeAll(small, a, b);
    const ended = gate();
    let inner;
    const outlive = () => ended.then(() => intact(small));
    await a.use(() => b.use(() => void (inner = a.use(outlive))), { size: '20MiB' });
    expect(small.state).toBe('asleep');
    ended.open();
    expect(await inner).toBe(true);
  });

  test('a load may use another model', async () => {
    const model = defineModel('d', { pool, load: () => intact(a) });
    expect(await model.use((whole) => whole)).toBe(true);
    expect(pool.stats().models.d.residentBytes).toBe(0);
  });
});

describe('a model that has come for a lease, which waits for the room of running work', () => {
  const calls = {
    sleep: () => a.sleep(),
    unload: () => a.unload(),
    close: () => a.close(),
    'use it': () => intact(a),
    'use another': () => intact(b),
    'lower the limit': () => pool.setLimit('80MiB'),
  };
  test.each(Object.keys(calls))('lets that work %s', async (name) => {
    const [running, loaded] = [gate(), gate()];
    const work = pool.admit('40MiB', () => (running.open(), loaded.then(calls[name])));
    await running;
    const lease = a.use(() => 'served', { size: '30MiB' }).catch(({ code }) => code);
    while (a.state !== 'awake') await turn();
    loaded.open();
    await work;
    expect(await lease).toBe(name === 'close' ? 'ERR_VRAMPOOL_CLOSED' : 'served');
  });
});

describe('setLimit', () => {
  test('lowers it by trimming and evicting, and raises it again', async () => {
    await wakeAll(a, b);
    pool.alloc('20MiB').free();
    await pool.setLimit('50MiB');
    expect([states(a, b), pool.config.limit]).toEqual([['asleep', 'awake'], 50 * MiB]);
    expect(pool.stats().reservedBytes).toBeLessThanOrEqual(50 * MiB);
    assert.throws(() => pool.alloc('52MiB'), { message: /50 MiB \(setLimit\)/ });
    await pool.setLimit('300MiB');
    pool.alloc('180MiB');
    await wakeAll(a, b, c);
    expect(states(a, b, c)).toEqual(['awake', 'awake', 'awake']);
  });

  test('breaks no buffer or budget, and gives the rest back as it is freed', async () => {
    const held = pool.alloc('50MiB');
    held.fill(3);
    await pool.admit('30MiB', async (scope) => {
      await pool.setLimit('20MiB');
      scope.alloc('30MiB');
    });
    expect([pool.tryAlloc(1), held.read(Buffer.alloc(1))[0]]).toEqual([null, 3]);
    held.free();
    while (pool.stats().reservedBytes > 20 * MiB) await turn();
  });

  test('ends the waits that can no longer fit, and refuses or warns of the rest', async () => {
    open({ reserve: '60MiB' });
    pool.alloc('40MiB');
    const waiter = assert.rejects(pool.acquire(['80MiB']), coded('OUT_OF_MEMORY'));
    const warnings = await warningsOf(() =>
      Promise.all([pool.setLimit('50MiB'), waiter]).then(turn),
    );
    expect([warnings.join(), pool.stats().reserveBytes]).toEqual([
      expect.stringMatching(/reserve/),
      50 * MiB,
    ]);
    for (const size of [0, '1MiB', 'much', null]) expect(() => pool.setLimit(size)).toThrow();
  });
});
