// A short inference workload on the shared pool: `npm start`.
// Try it with VRAMPOOL_LIMIT=128MiB, so that requests wait for room, or VRAMPOOL_TRACE=trace.csv.
const { init, getPool } = require('vrampool');

const KiB = 1024;
const MiB = 1024 * KiB;
const LAYERS = 8;
const WEIGHT_BYTES = 6 * MiB;
const KV_BYTES_PER_TOKEN = 32 * KiB;
const ACTIVATION_BYTES_PER_TOKEN = 16 * KiB;
const REQUESTS = 64;
const CLIENTS = 8;

let seed = 1;
function randomBetween(least, most) {
  seed = (seed * 48271) % 0x7fffffff;
  return least + (seed % (most - least + 1));
}

/** Stands in for a kernel's output: data that differs for each id and position. */
function tensor(id, bytes) {
  const values = new Uint32Array(bytes / 4);
  for (let i = 0; i < values.length; i++) values[i] = id * 2654435761 + i;
  return Buffer.from(values.buffer);
}

let checkedBytes = 0;
async function check(buffer, expected, offset = 0) {
  const actual = Buffer.alloc(expected.length);
  await buffer.readAsync(actual, offset);
  if (!actual.equals(expected)) throw new Error('A buffer did not hold what was written to it.');
  checkedBytes += expected.length;
}

async function serve(pool, id) {
  const prompt = randomBetween(16, 512);
  const reply = randomBetween(4, 32);
  // Waits for room when the pool is full, and takes both buffers or neither.
  const [cache, activations] = await pool.acquire(
    [(prompt + reply) * KV_BYTES_PER_TOKEN, prompt * ACTIVATION_BYTES_PER_TOKEN],
    { tag: 'requests', timeout: 30_000 },
  );
  try {
    activations.fill(id % 256);
    const state = tensor(id, cache.byteLength);
    let end = prompt * KV_BYTES_PER_TOKEN;
    await cache.writeAsync(state.subarray(0, end));
    await check(activations, Buffer.alloc(activations.byteLength, id % 256));
    for (; end < state.length; end += KV_BYTES_PER_TOKEN) {
      await cache.writeAsync(state.subarray(end, end + KV_BYTES_PER_TOKEN), end);
    }
    await check(cache, state);
  } finally {
    cache.free();
    activations.free();
  }
  return prompt + reply;
}

async function main() {
  await init();
  const pool = getPool();
  if (!process.env.VRAMPOOL_RESERVE)
    await pool.reserveAsync(Math.min(256 * MiB, pool.config.limit));
  const before = pool.stats();
  console.log(`Reserved ${before.reservedBytes / MiB} MiB on ${pool.device.name}.`);

  const weights = Array.from({ length: LAYERS }, (_, layer) => {
    const buffer = pool.alloc(WEIGHT_BYTES, { tag: 'weights' });
    buffer.write(tensor(layer, WEIGHT_BYTES));
    return buffer;
  });

  let started = 0;
  let tokens = 0;
  const client = async () => {
    while (started < REQUESTS) {
      const served = await serve(pool, LAYERS + started++);
      tokens += served;
    }
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  for (const [layer, buffer] of weights.entries()) await check(buffer, tensor(layer, WEIGHT_BYTES));

  console.log(
    `Served ${REQUESTS} requests (${tokens} tokens), ${CLIENTS} at a time, ` +
      `with ${pool.stats().driverCalls - before.driverCalls} driver calls for memory.`,
  );
  console.log(`Read back ${Math.round(checkedBytes / MiB)} MiB, all of it intact.\n`);
  console.log(pool.summary());
  for (const buffer of weights) buffer.free();
}

main().catch((error) => {
  console.error(error.code?.startsWith('ERR_VRAMPOOL_') ? error.message : error);
  process.exit(1);
});
