// The processor time of the commonest calls, and of a request in a short and in a long queue.
const { setImmediate: turn } = require('node:timers/promises');
const { nanosecondsOf } = require('./leases');
const { createPool } = require('./product');
const { MiB, defineWeights } = require('./weights');

const HITS_A_CALL = 100;

async function leastOf(rounds, measureOnce) {
  let least = Infinity;
  for (let round = 0; round < rounds; round++) least = Math.min(least, await measureOnce());
  return least;
}

async function calls(count, rounds) {
  const pool = createPool({ backend: 'cuda', limit: 256 * MiB });
  const model = defineWeights(pool, 'model', [64 * MiB]);
  const hit = () => pool.alloc(MiB).free();
  const hits = () => {
    for (let i = 0; i < HITS_A_CALL; i++) hit();
  };
  const hitsNs = await leastOf(rounds, () => nanosecondsOf(hits, count / 10));
  await model.use(hit);
  const leaseNs = await leastOf(rounds, () => nanosecondsOf(() => model.use(hit), count));
  pool.close();
  return { hitNs: hitsNs / HITS_A_CALL, leaseNs };
}

/** The limit holds two of the four models, or one budget of 40 MiB. */
const REQUESTS = {
  admit: (pool) => pool.admit(40 * MiB, () => turn()),
  use: (pool, models, i) => models[i % 4].use(() => turn()),
  'use inside admit': (pool, models, i) => pool.admit(256, () => REQUESTS.use(pool, models, i)),
  'use inside use': (pool, models, i) => models[4].use(() => REQUESTS.use(pool, models, i)),
};

/** The requests of a burst are all made at once. */
async function nanosecondsEach(request, count, bursts) {
  const pool = createPool({ backend: 'simulated', limit: 64 * MiB });
  pool.setQueueLimit(2 * count);
  const models = [24, 24, 24, 24, 2].map((size, i) => defineWeights(pool, `${i}`, [size * MiB]));
  for (const model of models) await model.use(() => {});
  const all = () => Promise.all(Array.from({ length: count }, (_, i) => request(pool, models, i)));
  const nanoseconds = await nanosecondsOf(all, bursts);
  pool.close();
  return nanoseconds / count;
}

async function measure({ count = 10_000, rounds = 15, waiters = 300 }) {
  const figures = { waiters, ...(await calls(count, rounds)) };
  // Both serve as many requests, since one short burst may end before any garbage is collected.
  for (const [name, request] of Object.entries(REQUESTS)) {
    figures[`many ${name}`] = await leastOf(3, () => nanosecondsEach(request, 10 * waiters, 1));
    figures[`few ${name}`] = await leastOf(3, () => nanosecondsEach(request, waiters, 10));
  }
  return figures;
}

module.exports = { REQUESTS, measure };
