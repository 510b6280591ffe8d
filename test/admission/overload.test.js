const fc = require('fast-check');
const { overload } = require('../../scripts/bench/overload');
const { GiB, MiB, closePools, openPool, turn } = require('../support/pools');

afterEach(closePools);

// Mostly short prompts, and some that take half of the pool.
const request = fc.record({
  gapMs: fc.nat(100),
  promptTokens: fc.oneof(
    { arbitrary: fc.integer({ min: 1, max: 2000 }), weight: 9 },
    { arbitrary: fc.integer({ min: 8000, max: 16_000 }), weight: 1 },
  ),
  outputTokens: fc.integer({ min: 1, max: 500 }),
});
let now = 0;
const log = fc
  .sample(request, { seed: 1, numRuns: 1000 })
  .map((r) => ({ ...r, arrivalMs: (now += r.gapMs) }));

test('at twice the load that fits, plain allocation fails', async () => {
  expect((await overload(log, 'alloc', 4 * GiB)).failed).toBeGreaterThan(100);
});

test.each(['acquire', 'admit'])(
  '%s serves the same load whole, in order and promptly',
  async (method) => {
    const result = await overload(log, method, 4 * GiB);
    expect(result).toMatchObject({ requests: 1000, failed: 0, starved: 0, overtaken: 0, late: 0 });
    expect(result.peakDepth).toBeGreaterThan(100);
    expect(result.memoryUse).toBeGreaterThan(0.75);
  },
);

// Stranded bytes are free, but a budget that counted on them could not be drawn.
test.each([
  [64, 40, 1],
  [256, 60, 2],
  [256, 60, 8],
])(
  'in %i MiB, no admitted work of up to %i MiB in %i odd parts fails',
  async (limit, most, parts) => {
    const pool = openPool({ limit: limit * MiB });
    const size = fc.integer({ min: 1, max: (most * MiB) / parts / 256 }).map((n) => n * 256);
    const job = fc.record({
      sizes: fc.array(size, { minLength: parts, maxLength: parts }),
      asBudget: fc.boolean(),
      turns: fc.nat(2),
    });
    const jobs = fc.sample(job, { seed: 1, numRuns: 1000, unbiased: true });
    const run = async ({ sizes, asBudget, turns }) => {
      const pause = async () => {
        for (let i = 0; i < turns; i++) await turn();
      };
      if (!asBudget) {
        const buffers = await pool.acquire(sizes);
        await pause();
        return buffers.forEach((buffer) => buffer.free());
      }
      const total = sizes.reduce((sum, bytes) => sum + bytes);
      return pool.admit(total, async (scope) => {
        for (const bytes of sizes) await pause().then(() => scope.alloc(bytes));
        await pause();
      });
    };
    await Promise.all(jobs.map(run));
    expect(pool.stats()).toMatchObject({ outOfMemoryErrors: 0, queue: { admitted: 1000 } });
  },
);
