// What a workload runs on. `request(model, runsMs)` runs its steps back to back, and gives the time
// at which each ended. `loadedBytes()` counts what came onto the device, for requests in sequence.
const { setImmediate: turn, setTimeout: sleep } = require('node:timers/promises');
const { Clock } = require('../clock');
const { sum } = require('../report/statistics');
const { createPool, defineModel } = require('./product');
const { tensorsOf } = require('./weights');

/** As in the stand-in. */
const LINK_BYTES_PER_MS = 25e6;

/** An earlier checkout refuses `priority` and `streaming`. */
function knowsTurns(pool) {
  try {
    return Boolean(defineModel('probe', { pool, load() {}, priority: 0 }));
  } catch {
    return false;
  }
}

/** Each step is a lease. The models are loaded, and their host memory pinned, beforehand. */
async function onPool({ sizes, limit, priorities = [], run }) {
  const pool = createPool({ backend: 'cuda', limit, sleepLimit: 2 * sum(sizes) });
  pool.setQueueLimit(65_536);
  const known = knowsTurns(pool) ? (options) => options : () => ({});
  const models = sizes.map((bytes, i) => {
    const load = () => tensorsOf(bytes).map((size) => pool.alloc(size));
    return defineModel(`${i}`, { pool, load, ...known({ priority: priorities[i] }) });
  });
  for (const model of models) {
    await model.use(() => {});
    await model.sleep();
  }
  let loadedBytes = 0;
  async function request(model, runsMs) {
    loadedBytes += pool.stats().models[model].savedBytes;
    const ends = [];
    for (const ms of runsMs) {
      const streaming = ends.length + 1 < runsMs.length;
      await models[model].use(() => sleep(ms), known({ streaming }));
      ends.push(performance.now());
      // As when a token is sent to its reader.
      await turn();
    }
    return ends;
  }
  const now = () => performance.now();
  const figures = await run({ now, sleep, request, loadedBytes: () => loadedBytes });
  pool.close();
  return figures;
}

/**
 * In virtual time. Requests start in order of arrival and keep their model to their end. The least
 * recently used models leave whole and at no cost, and a load takes only the link's time.
 */
async function onDemand({ sizes, limit, run }, resident = []) {
  const clock = new Clock();
  const busyUntil = sizes.map(() => 0);
  let [admitted, loadedBytes] = [0, 0];
  async function request(model, runsMs) {
    admitted = Math.max(admitted, clock.now);
    const kept = [model];
    for (const other of resident.filter((each) => each !== model)) {
      if (sum([...kept, other].map((each) => sizes[each])) <= limit) kept.push(other);
      else admitted = Math.max(admitted, busyUntil[other]);
    }
    const lacking = resident.includes(model) ? 0 : sizes[model];
    resident = kept;
    loadedBytes += lacking;
    let end = (admitted += lacking / LINK_BYTES_PER_MS);
    const ends = runsMs.map((ms) => (end += ms));
    busyUntil[model] = Math.max(busyUntil[model], end);
    await clock.sleep(end - clock.now);
    return ends;
  }
  const [now, sleep] = [() => clock.now, (ms) => clock.sleep(ms)];
  const figures = run({ now, sleep, request, loadedBytes: () => loadedBytes });
  await clock.run(() => {});
  return figures;
}

const allFitting = (work) => onDemand({ ...work, limit: Infinity }, [...work.sizes.keys()]);

/** The bytes that each request of `order` loads under Belady's rule, if models move by the byte. */
function belady(order, sizes, limit) {
  const present = sizes.map(() => 0);
  return order.map((model, at) => {
    const loaded = sizes[model] - present[model];
    present[model] = sizes[model];
    const nextUse = (other) => order.indexOf(other, at) >>> 0;
    for (const other of [...sizes.keys()].sort((a, b) => nextUse(b) - nextUse(a))) {
      present[other] -= Math.min(present[other], Math.max(0, sum(present) - limit));
    }
    return loaded;
  });
}

module.exports = { allFitting, belady, onDemand, onPool };
