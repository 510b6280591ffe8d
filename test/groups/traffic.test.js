// Processes that ask for everything at once, with no timeouts. Each request fits alone.
const { times } = require('../support/pools');
const { cleanUp, kill, processMember, stop } = require('./support');

afterEach(cleanUp);

/** Runs in a member, and fails with the first refusal. It keeps nothing at its end. */
async function traffic({ getPool }, { defineModel }, seed, steps) {
  const { setTimeout: sleep } = require('node:timers/promises');
  const [pool, MiB] = [getPool(), 2 ** 20];
  let state = seed * 7919 + 1;
  const choose = (bound) => (state = (state * 48271) % 2147483647) % bound;
  const size = (most) => (1 + choose(most)) * MiB;
  const work = () => sleep(choose(3));
  const models = ['a', 'b', 'c'].map((name) => {
    const bytes = size(12);
    const load = async () => [pool.alloc(bytes), await work(), pool.alloc(bytes)];
    return defineModel(name, { load, unload() {}, priority: choose(2) });
  });
  const use = () => models[choose(3)].use(work, { size: size(8), streaming: choose(2) === 0 });
  const calls = [
    use,
    use,
    use,
    () => pool.admit(size(60), work),
    () => pool.acquire([size(40)]).then(([buffer]) => work().then(() => buffer.free())),
    () => models[choose(3)].sleep(),
    () => models[choose(3)].unload(),
  ];
  async function client() {
    for (let step = 0; step < steps; step++) await calls[choose(calls.length)]();
  }
  await Promise.all([client(), client(), client()]);
  await Promise.all(models.map((model) => model.close()));
  return pool.stats().allocatedBytes;
}

async function serveAll(layout, seed, steps) {
  const env = { VRAMPOOL_BACKEND: 'simulated', VRAMPOOL_LAYOUT: layout };
  const members = times(4, () => processMember(env));
  await Promise.all(members.map((one) => one.run(({ getPool }) => void getPool())));
  const [victim, ...others] = members;
  void victim.run(traffic, seed, 1e9);
  const kept = Promise.all(others.map((one, i) => one.run(traffic, 10 * seed + i, steps)));
  const faults = async () => {
    await require('node:timers/promises').setTimeout(100);
    await stop(victim);
    await kill(victim);
  };
  expect((await Promise.all([kept, faults()]))[0]).toEqual([0, 0, 0]);
  await cleanUp();
}

describe.each(['pages', 'segments'])('in %s', (layout) => {
  test('every request is served, though a member is stopped and killed', () =>
    serveAll(layout, 1, 20));

  test('LongSweep of the same', async () => {
    for (let seed = 2; seed < 12; seed++) await serveAll(layout, seed, 60);
  }, 600_000);
});
