// What members get from each other. Private pools in one process are members like any others.
const { setTimeout: sleep } = require('node:timers/promises');
const { countExternal } = require('../../dist/pool/external');
const { intact, states, weights } = require('../models/support');
const { MiB, coded, gate, thrownBy, times } = require('../support/pools');
const { cleanUp, member, until } = require('./support');

beforeAll(() => jest.spyOn(process, 'emitWarning').mockImplementation(() => {}));
afterEach(cleanUp);

const external = (pool, size) => countExternal(pool.admission.allocator, undefined, size);
const held = (...pools) => pools.map((pool) => pool.stats().reservedBytes / MiB);
const waits = (pool) => until(() => pool.stats().group.members[0].waitingBytes > 0);

describe.each(['pages', 'segments'])('in %s', (layout) => {
  const members = (count) => times(count, () => member({ layout }));

  test('alloc takes idle cache from the others, and never their buffers', () => {
    const [a, b] = members(2);
    a.alloc('64MiB').free();
    const buffer = b.alloc('40MiB');
    expect(held(a)[0]).toBeLessThanOrEqual(24);

    const error = thrownBy(() => a.alloc('26MiB'));
    expect(error).toMatchObject({ ...coded('OUT_OF_MEMORY'), reason: 'limit' });
    expect(error.message).toContain(`other members hold 40 MiB: process ${process.pid} has 40 MiB`);
    expect(error.message).toContain('raise the limit to at least 66 MiB');
    a.alloc('24MiB');
    buffer.free();
    a.alloc('40MiB');
    expect(held(a, b)).toEqual([64, 0]);
  });

  test("waiters get the others' frees in order of arrival", async () => {
    const [a, b, c] = members(3);
    const first = a.alloc('64MiB');
    const order = [];
    const requests = [];
    for (const [name, pool] of Object.entries({ b1: b, c1: c, a1: a, b2: b, c2: c })) {
      requests.push(pool.admit('48MiB', () => sleep(5).then(() => order.push(name))));
      await sleep(1);
    }
    first.free();
    await Promise.all(requests);
    expect(order).toEqual(['b1', 'c1', 'a1', 'b2', 'c2']);
  });

  test('a member that lives on its own cache does not starve another', async () => {
    const [a, b] = members(2);
    let busy = true;
    const loops = times(4, async () => {
      while (busy) await a.admit('14MiB', () => sleep(2));
    });
    await b.admit('64MiB', () => undefined);
    busy = false;
    await Promise.all(loops);
  });

  test('a reserve is taken from the others, and then kept', async () => {
    const [a] = members(1);
    a.alloc('64MiB').free();
    const b = member({ layout, reserve: '24MiB' });
    expect(a.tryAlloc('42MiB')).toBeFalsy();
    const waiter = a.acquire(['42MiB'], { timeout: 100 });
    await b.admit('24MiB', () => undefined, { timeout: 0 });
    await expect(waiter).rejects.toMatchObject(
      coded('TIMEOUT', expect.stringContaining('reserve')),
    );
    expect(thrownBy(() => a.reserve('42MiB'))).toMatchObject({ reason: 'limit' });
    expect(held(b)).toEqual([24]);
  });

  test("a waiter makes another member's idle model leave", async () => {
    const [a, b] = members(2);
    const model = weights(a, 'a', 40, { unload: (buffer) => buffer.free() });
    await intact(model);
    await b.admit('40MiB', () => expect(model.state).not.toBe('awake'));
    expect(await intact(model)).toBe(true);
  });
});

test('only as much cache goes as is missing', () => {
  const [a, b] = times(2, member);
  a.alloc('60MiB').free();
  b.alloc('10MiB');
  expect(held(a, b)).toEqual([54, 10]);
});

test('a request that will not wait still gets idle cache', async () => {
  const [a, b] = times(2, member);
  a.alloc('64MiB').free();
  await b.acquire(['40MiB'], { timeout: 0 });
  await expect(a.acquire(['40MiB'], { timeout: 0 })).rejects.toMatchObject(coded('TIMEOUT'));
});

test('a waiter that nothing makes room for is passed, and served when room comes', async () => {
  const [a, b, c] = times(3, member);
  const kept = a.alloc('32MiB');
  const large = b.acquire(['48MiB']);
  await waits(b);
  await c.admit('32MiB', () => undefined);
  kept.free();
  await large;
});

test('cache goes before any model, and then the model that was used longest ago', async () => {
  const [a, b, c] = times(3, member);
  const models = [weights(a, 'a', 16), weights(b, 'b', 16), weights(c, 'c', 16)];
  for (const index of [1, 2, 0]) await intact(models[index]);
  a.alloc('16MiB').free();
  await c.admit('16MiB', () => undefined);
  expect(states(...models)).toEqual(['awake', 'awake', 'awake']);
  await c.admit('32MiB', () => undefined);
  await until(() => models[1].state === 'asleep');
  expect(states(...models)).toEqual(['awake', 'asleep', 'awake']);
  await c.admit('48MiB', () => undefined);
  await until(() => models[2].state === 'asleep');
  expect(models[0].state).toBe('awake');
});

test('pinned and leased models stay', async () => {
  const [a, b] = times(2, member);
  const [pinned, leased] = [weights(a, 'pinned', 20, { pinned: true }), weights(a, 'leased', 20)];
  await intact(pinned);
  const [entered, done] = [gate(), gate()];
  const lease = leased.use(() => (entered.open(), done));
  await entered;
  const waiter = b.acquire(['40MiB']);
  await waits(b);
  await sleep(50);
  expect(states(pinned, leased)).toEqual(['awake', 'awake']);
  done.open();
  await Promise.all([lease, waiter]);
  expect(pinned.state).toBe('awake');
});

test('models that do not fit together take turns, each serving its queue', async () => {
  const pools = times(3, member);
  const models = pools.map((pool, i) => weights(pool, `m${i}`, 40));
  const clients = models.flatMap((model) =>
    times(4, async () => {
      for (let i = 0; i < 6; i++) expect(await intact(model)).toBe(true);
    }),
  );
  await Promise.all(clients);
  const wakes = pools.map((pool, i) => pool.stats().models[`m${i}`].wakes);
  expect(Math.max(...wakes)).toBeLessThan(12);
});

test('a new reserve puts idle models of the others to sleep', async () => {
  const model = weights(member(), 'a', 50);
  await intact(model);
  expect(held(member({ reserve: '32MiB' }))).toEqual([32]);
});

test('leases that wait for each other across members do not wait for ever', async () => {
  const entered = times(2, gate);
  const results = await Promise.allSettled(
    times(2, member).map((pool, i) =>
      weights(pool, `m${i}`, 24).use(async () => {
        entered[i].open();
        await entered[1 - i];
        await pool.admit('32MiB', () => undefined);
      }),
    ),
  );
  // Only the younger fails, since that lets the other go on.
  const codes = results.map(({ reason }) => reason?.code);
  expect(codes.sort()).toEqual(['ERR_VRAMPOOL_OUT_OF_MEMORY', undefined]);
});

test("a load waits for the others' buffers, until its timeout", async () => {
  const [a, b] = times(2, member);
  const buffer = a.alloc('40MiB');
  const model = weights(b, 'large', 40);
  await expect(model.use(() => undefined, { timeout: 100 })).rejects.toMatchObject(
    coded('TIMEOUT'),
  );
  const use = intact(model);
  await until(() => b.stats().queue.waitingFor === 'member');
  buffer.free();
  expect(await use).toBe(true);
});

test("a load that could never fit beside the others' pinned models fails", async () => {
  const [a, b] = times(2, member);
  await weights(a, 'pinned', 40, { pinned: true }).wake();
  await expect(intact(weights(b, 'large', 40))).rejects.toMatchObject(coded('OUT_OF_MEMORY'));
});

test("a miss takes what it lacks from another member's idle model, and a try takes none", async () => {
  const [a, b] = times(2, member);
  const model = weights(a, 'a', 40);
  await intact(model);
  expect(b.tryAlloc('30MiB')).toBeFalsy();
  expect(model.state).toBe('awake');
  const buffer = b.alloc('30MiB');
  expect(held(a, b)).toEqual([34, 30]);
  await until(() => a.stats().models.a.savedBytes === 6 * MiB);
  buffer.free();
  expect(await intact(model)).toBe(true);
});

test('the lowest limit holds, until its member leaves', async () => {
  const [a, b] = times(2, member);
  const model = weights(a, 'a', 24);
  await intact(model);
  a.alloc('40MiB').free();
  b.setLimit('32MiB');
  await until(() => held(a)[0] <= 32);
  expect(model.state).toBe('awake');
  await expect(a.acquire(['34MiB'])).rejects.toMatchObject({ limitBytes: 32 * MiB });
  b.setLimit('16MiB');
  await until(() => held(a)[0] <= 16);
  expect(a.stats().group.limitBytes).toBe(16 * MiB);
  b.close();
  expect(await intact(model)).toBe(true);
  a.alloc('40MiB');
});

test('external memory counts, and takes idle cache too', () => {
  const [a, b] = times(2, member);
  a.alloc('64MiB').free();
  external(b, '40MiB');
  expect(held(a, b)).toEqual([24, 40]);
  expect(thrownBy(() => external(a, '26MiB'))).toMatchObject(coded('OUT_OF_MEMORY'));
});

test('a tiered store uses idle cache, and evicts for what the others keep', async () => {
  const [a, b] = times(2, member);
  a.alloc('24MiB');
  a.alloc('40MiB').free();
  const store = b.createTieredStore();
  const names = times(6, (i) => `t${i}`);
  for (const [i, name] of names.entries()) await store.add(name, Buffer.alloc(16 * MiB, i));
  for (const [i, name] of [...names.entries(), ...names.entries()]) {
    await store.use([name], ([buffer]) => expect(buffer.read(Buffer.alloc(1))[0]).toBe(i));
  }
});

test('devices have limits of their own', () => {
  const [host, simulated] = [member(), member({ backend: 'simulated' })];
  for (const pool of [host, simulated]) pool.alloc('64MiB');
  expect(host.stats().group).toMatchObject({ device: 'host', reservedBytes: 64 * MiB });
});
