// The instruments of the benchmark of models. What they read is judged by the benchmark, not here.
const fs = require('node:fs');
const { measureGroup } = require('../../scripts/bench/models');
const { serveInOrder } = require('../../scripts/bench/models/in-order');
const { REPORTS, render } = require('../../scripts/bench/models/report');
const { readModelLog } = require('../../scripts/bench/models/log');
const { allFitting, belady, onDemand } = require('../../scripts/bench/models/servers');
const { watchLoop } = require('../../scripts/bench/models/swaps');
const { figuresOf, zipf } = require('../../scripts/bench/models/traffic');
const { GiB, MiB, tensorsOf } = require('../../scripts/bench/models/weights');
const { sum } = require('../../scripts/bench/report/statistics');
const { scratchPath } = require('../trace/support');

describe('serving in order of arrival', () => {
  const MODELS = [1, 1, 1, 2, 3].map((bytes) => ({ bytes, loadMs: 100 * bytes }));
  const serve = (requests, server) =>
    serveInOrder(requests, MODELS, { limit: 2, clients: 8, runMs: 10, ...server });

  test('overlaps runs, unless they exclude each other', () => {
    expect(serve([0, 0, 0])).toMatchObject({ waitsMs: [100, 100, 100], swaps: 1, totalMs: 110 });
    expect(serve([0, 0, 0], { exclusive: true }).waitsMs).toEqual([100, 110, 120]);
  });

  test('loads during a run, but lets no request pass the load', () => {
    expect(serve([0, 1, 0], { exclusive: true }).waitsMs).toEqual([100, 200, 210]);
    expect(serve([0, 1, 0]).waitsMs).toEqual([100, 200, 200]);
  });

  test('waits for the runs of a model that leaves', () => {
    expect(serve([0, 3]).waitsMs).toEqual([100, 310]);
  });

  test('evicts the least recently used, and keeps whatever else fits', () => {
    expect(serve([0, 1, 0, 2, 0]).swaps).toBe(3);
    expect(serve([0, 1, 0, 2, 1]).swaps).toBe(4);
    expect(serve([0, 3, 4, 0], { limit: 4 }).swaps).toBe(3);
  });

  test("a client's next request arrives when its last has ended", () => {
    expect(serve([0, 0, 0, 1], { clients: 2 })).toMatchObject({
      waitsMs: [100, 100, 0, 100],
      totalMs: 220,
    });
  });
});

function writeLog(requests, models) {
  const file = `${scratchPath()}.csv`;
  fs.writeFileSync(file, `arrival_ms,model,run_ms\n${requests}`);
  fs.writeFileSync(file.replace(/csv$/, 'models.csv'), `model,bytes\n${models}`);
  return file;
}

test.each([
  ['', 'a,1', /expected rows/],
  ['0,a,soon', 'a,1', /:2: run_ms is "soon"/],
  ['0,a,1\n1,b,1', 'a,1', /:3: the model "b" has no size/],
])('a bad log of models is refused: %#', (requests, models, pattern) => {
  expect(() => readModelLog(writeLog(requests, models))).toThrow(pattern);
});

test('reloading waits for the whole reply of the model that leaves, and then for the link', async () => {
  const run = ({ request }) => Promise.all([0, 1].map((model) => request(model, [10, 10])));
  const work = { sizes: [25e8, 25e8], limit: 40e8, run };
  expect((await onDemand(work)).flat()).toEqual([110, 120, 230, 240]);
  expect((await allFitting(work)).flat()).toEqual([10, 20, 10, 20]);
});

test("Belady's rule takes only the missing bytes, from the model that is needed last", () => {
  expect(belady([0, 1, 2, 0, 1, 2, 0], [3, 3, 3], 8)).toEqual([3, 3, 3, 0, 1, 0, 1]);
});

test('the mix follows its seed and the law of Zipf', () => {
  const ranks = zipf(22_000, 3, 1);
  const thousands = [0, 1, 2].map((rank) => ranks.filter((each) => each === rank).length / 1000);
  expect(thousands.map(Math.round)).toEqual([12, 6, 4]);
  expect(zipf(50, 3, 1)).toEqual(ranks.slice(0, 50));
  expect(zipf(50, 3, 2)).not.toEqual(ranks.slice(0, 50));
});

test.each([MiB, GiB + 256, 4 * GiB])('tensors add up to %d bytes', (bytes) => {
  expect(sum(tensorsOf(bytes))).toBe(bytes);
});

test('a failed request adds nothing to the throughput', () => {
  const waitsMs = Array.from({ length: 200 }, (_, i) => 200 - i);
  expect(figuresOf({ waitsMs, swaps: 67, failures: ['late'], totalMs: 4000 }, 201)).toEqual({
    failures: ['late'],
    longestWaitMs: 200,
    p99WaitMs: 198,
    swapsPerRequest: 1 / 3,
    perSecond: 50,
  });
});

test('a stall at the very end of the work is seen', async () => {
  const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  expect((await watchLoop(block)).longestMs).toBeGreaterThan(19);
});

describe('a goal is met at its bound, and missed if one case passes it', () => {
  const leases = (value, baseline, calls) => ({
    empty: { value: 1, baseline: 1 },
    withBuffer: { value, baseline },
    turns: 1,
    driverCalls: { value: calls, baseline: 0 },
  });
  const shape = (warmMs, value) => ({ warmMs, coldMs: 900, stallMs: { value, baseline: 1 } });
  const swaps = (...last) => ({
    bytes: GiB,
    copyMs: 100,
    partial: { value: last[0] + 5, baseline: 100 },
    shapes: [shape(1, 1), shape(...last)],
  });
  const mode = (failures, longestWaitMs, perSecond) => ({
    value: { failures, longestWaitMs, perSecond, p99WaitMs: 1, swapsPerRequest: 1 },
    baseline: { failures: [], longestWaitMs: 50, perSecond: 10, p99WaitMs: 1, swapsPerRequest: 1 },
  });
  const traffic = (...first) => ({
    wakeMs: { value: 1, baseline: 1 },
    modes: [mode(...first), mode([], 1, 99)],
  });

  test.each([
    ['leases', leases(5000, 2500, 0), 'Met Met Met'],
    ['leases', leases(5000, 2499, 1), 'Missed Met Missed'],
    ['leases', leases(5001, 5001, 0), 'Met Missed Met'],
    ['swaps', swaps(125, 5.1), 'Met Met Missed'],
    ['swaps', swaps(126, 5), 'Missed Missed Met'],
    ['traffic', traffic([], 50, 30), 'Met Met Met'],
    ['traffic', traffic(['late'], 51, 29), 'Missed Missed Missed'],
  ])('%s, case %#', (group, figures, verdicts) => {
    const text = render([REPORTS[group](figures)]);
    expect(text.match(/(?<=^- )\w+/gm).join(' ')).toBe(verdicts);
  });
});

describe('at a small scale', () => {
  async function measured(group, scale) {
    const figures = await measureGroup(group, scale);
    expect(render([REPORTS[group](figures, scale)])).not.toMatch(/NaN|undefined|null|Infinity/);
    return figures;
  }

  test('leases are timed, and their driver calls counted', async () => {
    const { driverCalls } = await measured('leases', { calls: 200, rounds: 1, turns: 5 });
    expect(driverCalls).toEqual({ value: 0, baseline: 0 });
  });

  test('swaps and copies wait for the link, and the first swap for pinning too', async () => {
    const { shapes, copyMs } = await measured('swaps', { bytes: 256 * MiB, repeats: 1 });
    const linkMs = (256 * MiB) / 25e6;
    const times = [copyMs, ...shapes.map(({ warmMs }) => warmMs)];
    expect(Math.min(...times)).toBeGreaterThan(0.95 * linkMs);
    expect(Math.min(...shapes.map(({ coldMs }) => coldMs))).toBeGreaterThan(256 * 0.115);
  });

  test('requests in a queue are timed, and many models served', async () => {
    await measured('costs', { count: 100, rounds: 1, waiters: 4 });
    expect((await measured('many', { count: 20 })).failures).toEqual([]);
  });

  test('models take turns', async () => {
    const unit = 32 * MiB;
    const file = writeLog('0,a,12\n1,b,3', `a,${unit}\nb,${unit}`);
    const [{ value, baseline }] = await Promise.all([
      measured('cycle', { unit, count: 3 }),
      ...['streams', 'pipeline', 'priority'].map((group) => measured(group, { unit, count: 1 })),
      measured('log', { file, limit: 1.5 * unit, streaming: true }),
    ]);
    expect(baseline.overOptimum).toBe(4.5);
    expect(value.overOptimum).toBeGreaterThanOrEqual(1);
    expect(value.overOptimum).toBeLessThan(4.5);
  });

  test('both servers take every request, and must swap', async () => {
    const { modes } = await measured('traffic', { unit: 32 * MiB, count: 64, runMs: 1 });
    const servers = modes.flatMap(({ value, baseline }) => [value, baseline]);
    expect(servers.map(({ failures }) => failures)).toEqual([[], [], [], []]);
    const asked = new Set(zipf(64, 8, 1)).size;
    expect(servers.filter(({ swapsPerRequest }) => 64 * swapsPerRequest < asked)).toEqual([]);
  });
});
