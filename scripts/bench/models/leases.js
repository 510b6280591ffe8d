// What a lease of an awake model costs, beside an `admit` that does the same work.
const { sum } = require('../report/statistics');
const { createPool } = require('./product');
const { GiB, MiB, defineWeights, tensorsOf } = require('./weights');

const ACTIVATIONS = [
  [48 * MiB, 12 * MiB, 4096],
  [3 * MiB, 80 * MiB, 20 * MiB],
];
/** A model's first lease teaches it a budget, which its second is the first to hold. */
const WARM_TURNS = 2;

/** Processor time, which includes the collector's threads but not other processes. */
async function nanosecondsOf(call, calls) {
  const before = process.cpuUsage();
  for (let i = 0; i < calls; i++) await call();
  const { user, system } = process.cpuUsage(before);
  return ((user + system) * 1000) / calls;
}

/** The fastest round of each, taken in turn. */
async function times({ calls, rounds }) {
  const pool = createPool({ backend: 'cuda', limit: 2 * GiB });
  const model = defineWeights(pool, 'model', tensorsOf(GiB));
  const works = { empty: () => {}, withBuffer: () => pool.alloc(MiB).free() };
  await model.use(works.withBuffer);
  const figures = {};
  for (const [name, work] of Object.entries(works)) {
    let [value, baseline] = [Infinity, Infinity];
    for (let round = 0; round < rounds; round++) {
      value = Math.min(value, await nanosecondsOf(() => model.use(work), calls));
      baseline = Math.min(baseline, await nanosecondsOf(() => pool.admit(MiB, work), calls));
    }
    figures[name] = { value, baseline };
  }
  pool.close();
  return figures;
}

/** The limit holds both models and the activations of either, but not those of both. */
async function driverCalls(turns, start) {
  const pool = createPool({ backend: 'cuda', limit: 2 * GiB + 150 * MiB });
  const models = ACTIVATIONS.map((_, i) => defineWeights(pool, `model${i}`, tensorsOf(GiB)));
  for (const model of models) await model.wake();
  const alternate = async (count) => {
    for (let i = 0; i < count * models.length; i++) {
      const sizes = ACTIVATIONS[i % models.length];
      const work = () => pool.scope((scope) => sizes.forEach((size) => scope.alloc(size)));
      await start({ pool, model: models[i % models.length], bytes: sum(sizes), work });
    }
    return pool.stats().driverCalls;
  };
  const warm = await alternate(WARM_TURNS);
  const calls = (await alternate(turns)) - warm;
  pool.close();
  return calls;
}

async function measure({ calls = 10_000, rounds = 15, turns = 1000 }) {
  return {
    ...(await times({ calls, rounds })),
    turns,
    driverCalls: {
      value: await driverCalls(turns, ({ model, work }) => model.use(work)),
      baseline: await driverCalls(turns, ({ pool, bytes, work }) => pool.admit(bytes, work)),
    },
  };
}

module.exports = { measure, nanosecondsOf };
