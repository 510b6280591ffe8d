// Clients that ask for eight models in a Zipf mix, in a limit that holds a third of their weights.
const { subscribe } = require('node:diagnostics_channel');
const { setTimeout: sleep } = require('node:timers/promises');
const { largest, percentile, sum } = require('../report/statistics');
const { serveInOrder } = require('./in-order');
const { createPool } = require('./product');
const { GiB, defineWeights, tensorsOf } = require('./weights');

/** In units, the most popular first. With units of 1 GiB, a mean model crosses the link in 193 ms. */
const SIZES = [4.75, 3.25, 6.25, 2.75, 5.25, 4.25, 5.75, 3.75];
const ACTIVATIONS = 1 / 128;
const CLIENTS = 32;
/** Turns a request that would never be served into a failure. */
const TIMEOUT_MS = 30_000;

/** `count` ranks below `kinds`, where rank r comes in proportion to 1 / (r + 1). */
function zipf(count, kinds, seed) {
  const weights = Array.from({ length: kinds }, (_, rank) => 1 / (rank + 1));
  return Array.from({ length: count }, () => {
    seed = (seed * 48271) % 2147483647;
    let left = (seed / 2147483647) * sum(weights);
    return weights.findIndex((weight) => (left -= weight) <= 0);
  });
}

/** Does on real models what `serveInOrder` does in virtual time. A wait ends when the run starts. */
async function serve(pool, requests, models, { clients, runMs, exclusive, activationBytes }) {
  const wakes = () => sum(Object.values(pool.stats().models).map((model) => model.wakes));
  const [waitsMs, failures] = [[], []];
  let lastRun;
  const run = async (arrival) => {
    waitsMs.push(performance.now() - arrival);
    await pool.scope((scope) => {
      scope.alloc(activationBytes);
      return sleep(runMs);
    });
  };
  const inTurn = (arrival) => (lastRun = Promise.allSettled([lastRun]).then(() => run(arrival)));
  const unsent = requests.values();
  const client = async () => {
    for (const model of unsent) {
      const arrival = performance.now();
      await models[model]
        .use(() => (exclusive ? inTurn : run)(arrival), { timeout: TIMEOUT_MS })
        .catch((error) => failures.push(error.message));
    }
  };
  const [start, before] = [performance.now(), wakes()];
  await Promise.all(Array.from({ length: clients }, client));
  return { waitsMs, swaps: wakes() - before, failures, totalMs: performance.now() - start };
}

function figuresOf({ waitsMs, swaps, failures, totalMs }, requests) {
  return {
    failures,
    longestWaitMs: largest(waitsMs),
    p99WaitMs: percentile(waitsMs, 0.99),
    swapsPerRequest: swaps / requests,
    perSecond: (1000 * (requests - failures.length)) / totalMs,
  };
}

async function measure({ unit = GiB, count = 700, runMs = 10, seed = 1 }) {
  const sizes = SIZES.map((size) => size * unit);
  const limit = sum(sizes) / 3;
  const activationBytes = ACTIVATIONS * unit;
  const pool = createPool({ backend: 'cuda', limit, sleepLimit: 2 * sum(sizes) });
  const models = sizes.map((bytes, i) => defineWeights(pool, `${i}`, tensorsOf(bytes)));
  const wakesMs = sizes.map(() => []);
  subscribe('vrampool:model', ({ model, event, durationMs }) => {
    if (event === 'wake') wakesMs[model].push(durationMs);
  });
  // Each is loaded, learns its budget and pins its memory beforehand.
  for (const model of models) {
    await model.use(() => pool.alloc(activationBytes).free());
    await model.sleep();
  }

  const requests = zipf(count, models.length, seed);
  const modes = [];
  for (const exclusive of [false, true]) {
    const server = { limit, clients: CLIENTS, runMs, exclusive, activationBytes };
    const ours = await serve(pool, requests, models, server);
    for (const model of models) await model.sleep();
    // The fastest wake, so that wakes which hold each other up do not slow the baseline.
    const loads = sizes.map((bytes, i) => ({ bytes, loadMs: Math.min(...wakesMs[i]) }));
    const baseline = serveInOrder(requests, loads, server);
    modes.push({ exclusive, value: figuresOf(ours, count), baseline: figuresOf(baseline, count) });
  }
  pool.close();
  const mean = (values) => sum(values) / values.length;
  const wakeMs = {
    value: mean(wakesMs.flat()),
    baseline: mean(wakesMs.flatMap((times) => times.map(() => Math.min(...times)))),
  };
  return { count, models: models.length, clients: CLIENTS, runMs, wakeMs, modes };
}

module.exports = { figuresOf, measure, zipf };
