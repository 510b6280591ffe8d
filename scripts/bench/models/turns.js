// What people wait for when models take turns: on a pool, reloading on demand, and at best.
const { largest, median, percentile, sum } = require('../report/statistics');
const { readModelLog } = require('./log');
const { allFitting, belady, onDemand, onPool } = require('./servers');
const { GiB } = require('./weights');

const TOKEN_MS = 10;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;
const times = (length, make) => Array.from({ length }, (_, i) => make(i));

/** Each gives the models' sizes, the limit, and a `run(server)` that gives the figures. */
const WORKLOADS = {
  streams: ({ unit, count = 200 }) => ({
    sizes: [5 * unit, 5 * unit],
    limit: 8 * unit,
    async run({ now, request }) {
      // A model that is wholly asleep takes longer to bring in, and so gets a longer turn.
      for (const model of [0, 1]) await request(model, [1]);
      const [start, tokens] = [now(), times(count, () => TOKEN_MS)];
      const replies = await Promise.all(times(2, (model) => request(model, tokens)));
      const gaps = replies.flatMap((ends) => ends.map((end, i) => end - (ends[i - 1] ?? start)));
      return { perSecond: (2000 * count) / (now() - start), stallMs: largest(gaps) };
    },
  }),

  pipeline: ({ unit, count = 20 }) => ({
    sizes: [1.25 * unit, 2.25 * unit, 6 * unit],
    limit: 8 * unit,
    async run({ now, request }) {
      const latencies = [];
      while (latencies.length < count) {
        const start = now();
        for (const [model, ms] of [15, 60, 80].entries()) await request(model, [ms]);
        latencies.push(now() - start);
      }
      const warm = latencies.slice(count >> 2);
      return { meanMs: sum(warm) / warm.length };
    },
  }),

  cycle({ unit, count = 12 }) {
    const [sizes, limit] = [times(4, () => 3 * unit), 10 * unit];
    const [warmUp, order] = [3, count].map((cycles) => times(4 * cycles, (i) => i % 4));
    const optimum = sum(belady([...warmUp, ...order], sizes, limit).slice(warmUp.length));
    async function run({ request, loadedBytes }) {
      for (const model of warmUp) await request(model, [1]);
      const before = loadedBytes();
      for (const model of order) await request(model, [1]);
      return { overOptimum: (loadedBytes() - before) / optimum };
    }
    return { sizes, limit, run, bound: { overOptimum: 1 } };
  },

  priority: ({ unit, count = 100 }) => ({
    sizes: [2, 15, 7, 7].map((size) => size * unit),
    limit: 16 * unit,
    priorities: [1],
    async run({ now, sleep, request }) {
      const latencies = [];
      const busy = times(3, async (i) => {
        while (latencies.length < count) await request(1 + i, [50]);
      });
      while (latencies.length < count) {
        // Equal gaps would fall into step with the other models' cycle. These are spread evenly.
        await sleep(1000 * (((latencies.length + 1) * GOLDEN_RATIO) % 1));
        const start = now();
        await request(0, [20]);
        latencies.push(now() - start);
      }
      await Promise.all(busy);
      return { medianMs: median(latencies), p90Ms: percentile(latencies, 0.9) };
    },
  }),

  log({ file, limit, streaming, seconds }) {
    const { sizes, requests } = readModelLog(file);
    const stepsOf = (ms) =>
      streaming
        ? times(Math.ceil(ms / TOKEN_MS), (i) => Math.min(TOKEN_MS, ms - i * TOKEN_MS))
        : [ms];
    async function run({ now, sleep, request }) {
      const start = now() - requests[0].arrivalMs;
      const latencies = [];
      for (const { arrivalMs, model, runMs } of requests) {
        if (arrivalMs - requests[0].arrivalMs > 1000 * (seconds ?? Infinity)) break;
        if (start + arrivalMs > now()) await sleep(start + arrivalMs - now());
        latencies.push(request(model, stepsOf(runMs)).then(() => now() - start - arrivalMs));
      }
      const all = await Promise.all(latencies);
      return { medianMs: median(all), p99Ms: percentile(all, 0.99) };
    }
    return { sizes, limit, run };
  },
};

async function measure({ workload, ...scale }) {
  const work = WORKLOADS[workload]({ unit: GiB, ...scale });
  const [baseline, bound] = [await onDemand(work), work.bound ?? (await allFitting(work))];
  return { value: await onPool(work), baseline, bound };
}

module.exports = { measure };
