/* global send, received */
const { env: standin } = require('../driver/standin');
const { inChild } = require('../support/child');
const { MiB, closePools, openPool } = require('../support/pools');
const { race } = require('./race');
const { warningsOf } = require('./support');

afterEach(closePools);

const EMPTY = { allocatedBytes: 0, budgetBytes: 0, models: {}, queue: { depth: 0 } };

async function raceIn(options, seed, steps) {
  const pool = openPool({ limit: '64MiB', ...options });
  await warningsOf(() => race(pool, { seed, steps, patient: seed % 2 === 0 }));
  expect(pool.stats()).toMatchObject(EMPTY);
  expect(pool.stats().peakReservedBytes).toBeLessThanOrEqual(64 * MiB);
}

const POOLS = [
  { backend: 'simulated' },
  { backend: 'host', sleepLimit: '32MiB' },
  { backend: 'host', reserve: '64MiB', debug: true },
  { backend: 'simulated', layout: 'segments' },
];

test.each(POOLS)('every call ends, and no byte is lost: %j', async (options) => {
  for (const seed of [0, 1]) await raceIn(options, seed, 40);
});

test.each(POOLS)('LongSweep of the same: %j', async (options) => {
  for (let seed = 2; seed < 8; seed++) await raceIn(options, seed, 100);
});

test.each([
  ['host', { VRAMPOOL_BACKEND: 'host' }],
  ['cuda', standin()],
])('the same in three threads, beside workers that die at any moment: %s', async (_, env) => {
  const stats = await inChild(
    async ({ getPool }) => {
      const { setTimeout: sleep } = require('node:timers/promises');
      const { race } = require('./test/models/race');
      const { startWorker } = require('./test/support/workers');
      const start = (seed, steps) =>
        startWorker(
          ({ getPool }, seed, steps) => {
            send('started');
            return require('./test/models/race').race(getPool(), {
              seed,
              steps,
              prefix: `w${seed}-`,
            });
          },
          seed,
          steps,
        );
      async function kill() {
        for (let seed = 10; seed < 16; seed++) {
          const doomed = start(seed, 1e9);
          await doomed.next();
          await sleep(7 * seed);
          await doomed.terminate();
        }
      }
      await Promise.all([race(getPool(), { seed: 1, steps: 25 }), start(2, 25).exited, kill()]);
      // A dead worker's model may still be moving.
      const busy = ({ reservedBytes, budgetBytes }) => reservedBytes + budgetBytes > 0;
      while (busy(getPool().stats())) await sleep(getPool().trim() && 1);
      getPool().validate();
      return getPool().stats();
    },
    { env: { ...env, VRAMPOOL_LIMIT: '96MiB' } },
  );
  expect(stats).toMatchObject(EMPTY);
});

test("a waiter evicts a worker's idle model, even while that worker is blocked", async () => {
  const result = await inChild(
    async ({ getPool }) => {
      const { startWorker } = require('./test/support/workers');
      const worker = startWorker(async ({ alloc }) => {
        const { defineModel } = require('./dist/api/models');
        const model = defineModel('theirs', { load: () => alloc('60MiB') });
        await model.use((buffer) => buffer.fill(9));
        const flag = new Int32Array(new SharedArrayBuffer(4));
        send(flag);
        Atomics.wait(flag, 0, 0);
        await model.use((buffer) => (send(buffer.read(Buffer.alloc(1))[0]), received()));
      });
      const flag = await worker.next();
      const state = await getPool().admit('80MiB', () => getPool().stats().models.theirs.state);
      Atomics.store(flag, 0, 1);
      Atomics.notify(flag, 0);
      const byte = await worker.next();
      const waiter = getPool().acquire(['100MiB']);
      await worker.terminate();
      await waiter;
      return { state, byte, models: getPool().stats().models };
    },
    { env: { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '100MiB' } },
  );
  expect(result).toEqual({ state: 'asleep', byte: 9, models: {} });
});
