// Serves a request log at twice the load that fits, through a real pool's queue, in virtual time.
const { createPool } = require('../..');
const { Clock } = require('./clock');
const { CARDS, SERVER } = require('./serving');

const LOAD = 2;
const CARD = CARDS.at(-1);
const BYTES_PER_TOKEN = CARD.model.layers * 2 * CARD.model.keyValue * 2;
const CACHE_BYTES = CARD.cacheTokens * BYTES_PER_TOKEN;

/** A request holds its whole KV cache while it is prefilled and decoded. */
function schedule(log, limit) {
  const requests = log
    .map((r) => ({
      arrivalMs: r.arrivalMs - log[0].arrivalMs,
      sizes: [r.promptTokens, r.outputTokens].map((tokens) => tokens * BYTES_PER_TOKEN),
      bytes: (r.promptTokens + r.outputTokens) * BYTES_PER_TOKEN,
      holdMs: r.promptTokens * SERVER.prefillMsPerToken + r.outputTokens * SERVER.decodeStepMs,
    }))
    .filter((r) => r.bytes <= limit);
  const fullPoolMs = requests.reduce((sum, r) => sum + r.bytes * r.holdMs, 0) / limit;
  const scale = fullPoolMs / LOAD / (requests.at(-1)?.arrivalMs || 1);
  return requests.map((r) => ({ ...r, arrivalMs: r.arrivalMs * scale }));
}

// Each calls `admitted()` when the request starts, and throws if it fails after that.
const METHODS = {
  async alloc(pool, clock, { sizes, holdMs }, admitted) {
    admitted();
    await pool.scope((scope) => {
      sizes.forEach((size) => scope.alloc(size));
      return clock.sleep(holdMs);
    });
  },
  async acquire(pool, clock, { sizes, holdMs }, admitted) {
    const buffers = await pool.acquire(sizes);
    admitted();
    await clock.sleep(holdMs);
    buffers.forEach((buffer) => buffer.free());
  },
  // The output's cache is taken half way through, when others have had time to fill the pool.
  admit(pool, clock, { sizes, bytes, holdMs }, admitted) {
    return pool.admit(bytes, async (scope) => {
      admitted();
      for (const size of sizes) {
        scope.alloc(size);
        await clock.sleep(holdMs / sizes.length);
      }
    });
  },
};

async function firstWaiterFits(pool, method, { sizes }, depth) {
  if (method === 'acquire') return pool.scope((scope) => sizes.every((n) => scope.tryAlloc(n)));
  // A budget cannot be tried out of turn, but any new request makes the queue try its first.
  await pool.acquire([], { timeout: 0 }).catch(() => {});
  return pool.stats().queue.depth < depth;
}

/**
 * `failed` requests threw, `starved` ones were never admitted, and `overtaken` ones were admitted
 * ahead of an earlier one. `late` counts moments at which the first waiter would have fitted.
 * `memoryUse` is the share of the limit in buffers or budgets while someone waited.
 */
async function overload(log, method, limit = CACHE_BYTES) {
  const requests = schedule(log, limit);
  const pool = createPool({ backend: 'simulated', limit });
  pool.setQueueLimit(65_536);
  const clock = new Clock();
  const waiting = new Set();
  const first = () => waiting.values().next().value;
  const waits = [];
  const counts = { failed: 0, overtaken: 0, late: 0 };

  const serve = (request) =>
    METHODS[method](pool, clock, request, () => {
      if (first() !== request) counts.overtaken++;
      waiting.delete(request);
      waits.push(clock.now - request.arrivalMs);
    }).catch(() => counts.failed++);
  const arrive = async () => {
    for (const request of requests) {
      await clock.sleep(request.arrivalMs - clock.now);
      waiting.add(request);
      serve(request);
    }
  };

  let busyMs = 0;
  let usedByteMs = 0;
  arrive();
  await clock.run(async (ms) => {
    if (waiting.size === 0) return;
    const stats = pool.stats();
    if (await firstWaiterFits(pool, method, first(), stats.queue.depth)) counts.late++;
    busyMs += ms;
    usedByteMs += ms * (stats.allocatedBytes + stats.budgetBytes);
  });

  const { queue } = pool.stats();
  pool.close();
  waits.sort((a, b) => a - b);
  const waitAt = (share) => waits[Math.floor(share * (waits.length - 1))] ?? 0;
  return {
    requests: requests.length,
    ...counts,
    starved: waiting.size,
    memoryUse: busyMs > 0 ? usedByteMs / busyMs / limit : null,
    peakDepth: queue.peakDepth,
    medianWaitMs: waitAt(0.5),
    maxWaitMs: waitAt(1),
    durationMs: clock.now,
  };
}

module.exports = { METHODS, overload };
