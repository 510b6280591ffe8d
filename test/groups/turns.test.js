// Models of several members that want the same room at the same time.
const { setImmediate: nextTurn, setTimeout: sleep } = require('node:timers/promises');
const { race } = require('../models/race');
const { defineModel, intact, weights } = require('../models/support');
const { MiB, gate, times } = require('../support/pools');
const { cleanUp, member } = require('./support');

beforeAll(() => jest.spyOn(process, 'emitWarning').mockImplementation(() => {}));
afterEach(cleanUp);

test.each([
  [2, 28],
  [3, 20],
])('%i models that load at once, and leave no room for a lease, take turns', async (count, mib) => {
  const loaded = times(count, gate);
  const uses = times(count, member).map((pool, i) => {
    async function load() {
      pool.alloc(mib * MiB);
      loaded[i].open();
      await Promise.all(loaded);
    }
    return defineModel(`m${i}`, { pool, load }).use(() => i, { size: '10MiB' });
  });
  expect(await Promise.all(uses)).toEqual(times(count, (i) => i));
});

test('a load that ran out waits for a slow load of another member', async () => {
  const [a, b] = times(2, member);
  const begun = gate();
  const load = () => (a.alloc('40MiB'), begun.open(), sleep(800));
  const slow = defineModel('slow', { pool: a, load }).wake();
  await begun;
  expect(await intact(weights(b, 'b', 40))).toBe(true);
  await slow;
});

test('a load whose room another member keeps taking asks for no more than it needs', async () => {
  const [a, b] = times(2, member);
  let thefts = 20;
  async function load() {
    const taken = thefts-- > 0 ? b.alloc('40MiB') : undefined;
    try {
      return a.alloc('40MiB');
    } finally {
      // The room is back before the load ends.
      taken?.free();
      b.trim();
      await sleep(5);
    }
  }
  const model = defineModel('a', { pool: a, load });
  expect(await model.use(({ byteLength }) => byteLength, { size: '10MiB' })).toBe(40 * MiB);
});

test("a wake takes every page of small models, beside another member's buffer", async () => {
  const [a, b] = times(2, member);
  const large = weights(a, 'large', 62);
  await large.wake();
  await large.sleep();
  for (const name of ['x', 'y', 'z']) await weights(a, name, 1.5).wake();
  b.alloc('2MiB');
  expect(await intact(large)).toBe(true);
});

test('a wake waits for a buffer of another member', async () => {
  const [a, b] = times(2, member);
  const model = weights(a, 'a', 40);
  await model.wake();
  await model.sleep();
  const buffer = b.alloc('40MiB');
  const [whole] = await Promise.all([intact(model), sleep(700).then(() => buffer.free())]);
  expect(whole).toBe(true);
});

test('a small model that keeps a large segment leaves for another member', async () => {
  const [a, b] = times(2, () => member({ layout: 'segments' }));
  b.alloc('48MiB').free();
  const small = weights(b, 'small', 3, { unload() {} });
  await small.wake();
  expect(b.stats().reservedBytes).toBe(48 * MiB);
  expect([await intact(weights(a, 'a', 30)), small.state]).toEqual([true, 'unloaded']);
});

test('a sleep that waits for a lease promises the other members nothing', async () => {
  const [a, b] = times(2, member);
  const idle = weights(b, 'idle', 30);
  await idle.wake();
  const [begun, loaded] = [gate(), gate()];
  const load = () => (a.alloc('30MiB'), begun.open(), loaded);
  const model = defineModel('a', { pool: a, load });
  const lease = model.use(() => idle.state, { size: '10MiB' });
  await begun;
  const sleeping = model.sleep();
  loaded.open();
  expect(await Promise.all([lease, sleeping])).toEqual(['asleep', undefined]);
});

test('a nested request that nothing can make room for holds up no other', async () => {
  const [a, b] = times(2, member);
  await weights(b, 'idle', 30).wake();
  const [entered, asked, stop] = [gate(), gate(), new AbortController()];
  const possible = a.admit('10MiB', async () => {
    entered.open();
    await asked;
    return a.admit('30MiB', () => (stop.abort(), 'served'));
  });
  await entered;
  const hopeless = a.admit('10MiB', () => {
    asked.open();
    return a.acquire(['62MiB'], { signal: stop.signal });
  });
  const outcomes = await Promise.allSettled([possible, hopeless]);
  expect(outcomes).toMatchObject([{ value: 'served' }, { reason: stop.signal.reason }]);
});

test('streams of two members keep their turns, and both end', async () => {
  const TOKENS = 40;
  const pools = times(2, member);
  const models = pools.map((pool, i) => weights(pool, `m${i}`, 60));
  for (const model of models) await model.wake();
  const speakers = [];
  await Promise.all(
    models.map(async (model, i) => {
      for (let token = 0; token < TOKENS; token++) {
        await model.use(() => (speakers.push(i), nextTurn()), { streaming: true });
      }
    }),
  );
  // Without turns, the models would swap for each token.
  const swaps = speakers.filter((speaker, i) => i > 0 && speaker !== speakers[i - 1]);
  expect(swaps.length).toBeLessThan(TOKENS / 2);
});

test.each(['pages', 'segments'])('every load of 8 members is served in %s', async (layout) => {
  const pools = times(8, () => member({ backend: 'simulated', layout }));
  await Promise.all(
    pools.map(async (pool) => {
      const load = async () => {
        for (let part = 0; part < 4; part++) (pool.alloc('10MiB'), await sleep(1));
      };
      for (let i = 0; i < 4; i++) {
        const model = defineModel(`m${i}`, { pool, load, unload() {} });
        await model.use(() => sleep(1), { size: '4MiB' });
        if (i % 2 === 0) await model.close();
      }
    }),
  );
});

async function raceAmong(count, seed) {
  const pools = times(count, () => member({ backend: 'simulated' }));
  const options = { steps: 15, patient: seed % 4 < 2 };
  await Promise.all(pools.map((pool, i) => race(pool, { ...options, seed: 10 * seed + i })));
  for (const pool of pools) {
    expect(pool.stats()).toMatchObject({ allocatedBytes: 0, queue: { depth: 0 } });
  }
  await cleanUp();
}

test.each([2, 3])('every call ends in a race among %i members', (count) => raceAmong(count, 1));

test('LongSweep of the same', async () => {
  for (let seed = 2; seed < 12; seed++) await raceAmong(2 + (seed % 2), seed);
});
