// Two models in a limit that holds one: how long a swap takes, and what it costs the event loop.
const { setTimeout: sleep } = require('node:timers/promises');
const { median } = require('../report/statistics');
const { createPool } = require('./product');
const { GiB, defineWeights, tensorsOf } = require('./weights');

const LIMIT_OVER_MODEL = 17 / 16;

async function millisecondsOf(call) {
  const start = performance.now();
  await call();
  return performance.now() - start;
}

/** The longest time between two ticks of a 1 ms timer while `work` runs, and how long it ran. */
async function watchLoop(work) {
  let [last, longestMs] = [performance.now(), 0];
  const tick = () => {
    const now = performance.now();
    [last, longestMs] = [now, Math.max(longestMs, now - last)];
  };
  const timer = setInterval(tick, 1);
  const totalMs = await millisecondsOf(work);
  tick();
  clearInterval(timer);
  return { longestMs, totalMs };
}

/** One driver call and one wait. The stand-in copies from any memory as fast as from pinned. */
async function plainCopyMs(bytes, repeats) {
  const pool = createPool({ backend: 'cuda', limit: 2 * bytes });
  const [buffer, view] = [pool.alloc(bytes), new Uint8Array(bytes)];
  const times = [];
  while (times.length < repeats) times.push(await millisecondsOf(() => buffer.write(view)));
  pool.close();
  return median(times);
}

/** A swap lasts from `use` until its function runs. The first has to pin the leaver's memory. */
async function swapsOf(sizes, bytes, repeats, limit = LIMIT_OVER_MODEL * bytes) {
  const pool = createPool({ backend: 'cuda', limit, sleepLimit: 3 * bytes });
  const models = ['a', 'b'].map((name) => defineWeights(pool, name, sizes));
  await models[0].wake();
  await models[0].sleep();
  await models[1].wake();

  const times = [];
  const swapping = await watchLoop(async () => {
    while (times.length <= repeats) {
      const start = performance.now();
      times.push(await models[times.length % 2].use(() => performance.now() - start));
    }
  });
  const { a, b } = pool.stats().models;
  if (a.wakes + b.wakes !== times.length) throw new Error('not every use was a swap');
  pool.close();
  const idle = await watchLoop(() => sleep(swapping.totalMs));
  return {
    buffers: sizes.length,
    coldMs: times[0],
    warmMs: median(times.slice(1)),
    stallMs: { value: swapping.longestMs, baseline: idle.longestMs },
  };
}

/** Only a quarter of a model has to leave, so the baseline is a copy of that. */
async function partialSwap(bytes, repeats) {
  const { warmMs } = await swapsOf(tensorsOf(bytes), bytes, repeats, 1.75 * bytes);
  return { value: warmMs, baseline: await plainCopyMs(bytes / 4, repeats) };
}

async function measure({ bytes = 4 * GiB, repeats = 7 }) {
  const shapes = [];
  for (const sizes of [[bytes], tensorsOf(bytes)])
    shapes.push(await swapsOf(sizes, bytes, repeats));
  const partial = await partialSwap(bytes, repeats);
  return { bytes, shapes, partial, copyMs: await plainCopyMs(bytes, repeats) };
}

module.exports = { measure, partialSwap, watchLoop };
