// The calls that a program makes itself.
const { once } = require('node:events');
const { Worker } = require('node:worker_threads');
const vrampool = require('../../..');
const { defineModel } = require('../../../dist/api/models');

const KiB = 2 ** 10;
const MiB = 2 ** 20;

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
/** From 256 bytes to 64 KiB, spread over the powers of two. */
const sizeAt = (i) => Math.floor(256 * 256 ** ((i * 0.618034) % 1));
/** Enough for work that touches no bytes. */
const simulated = () => vrampool.createPool({ backend: 'simulated', limit: '64GiB' });

/** Replaces the live buffers, in another order than they lie in. */
function churn(count, alloc, free = (buffer) => buffer.free()) {
  const live = times(count, alloc);
  return () => {
    for (let i = 0; i < count; i++) {
      const slot = (i * 7919) % count;
      free(live[slot]);
      live[slot] = alloc(i);
    }
    return count;
  };
}

async function poolOfModels(count, pool = simulated()) {
  for (let i = 0; i < count; i++) {
    await defineModel(`model ${i}`, { pool, load: () => pool.alloc(2 * MiB) }).wake();
  }
  return pool;
}

async function layers(count, share) {
  const store = vrampool.getPool().createTieredStore({ deviceLimit: count * 64 * KiB * share });
  const keys = times(count, (i) => `layer ${i}`);
  for (const key of keys) await store.add(key, new Uint8Array(64 * KiB));
  const pass = async () => {
    for (const key of keys)
      await store.use([key], ([tensor]) => tensor.address, { readOnly: true });
    return count;
  };
  return { store, pass };
}

/** For a call that costs by what the pool holds. */
const walking = (unit, small, fill, call) => ({
  unit,
  small,
  async prepare(count) {
    const pool = await fill(count);
    return async () => (await call(pool), count);
  },
});

function poolOfBuffers(count) {
  const pool = simulated();
  times(count, (i) => pool.alloc(sizeAt(i), { tag: `tag ${i % 50}` }));
  return pool;
}

const ECHO = `const pool = require(${JSON.stringify(require.resolve('../../..'))}).getPool();
  const { parentPort: port } = require('node:worker_threads');
  port.on('message', (tokens) => port.postMessage(tokens.map((t) => pool.receive(t).transfer())));`;

module.exports = {
  'alloc, N live': {
    unit: 'alloc and free',
    small: 10_000,
    prepare(count) {
      const pool = simulated();
      return churn(count, (i) => pool.alloc(sizeAt(i)));
    },
  },
  'alloc, N tags': {
    unit: 'alloc and free',
    small: 300,
    prepare(count) {
      const pool = simulated();
      const tags = times(count, (i) => `tag ${i}`);
      for (const tag of tags) pool.setTagLimit(tag, '1GiB');
      return churn(10_000, (i) => pool.alloc(sizeAt(i), { tag: tags[i % count] }));
    },
  },
  'alloc, N streams': {
    unit: 'alloc and free',
    small: 8,
    prepare(count) {
      const pool = simulated();
      const streams = times(count, () => pool.createStream());
      return churn(10_000, (i) => pool.alloc(sizeAt(i), { stream: streams[i % count] }));
    },
  },
  'usedOn, N streams': {
    unit: 'alloc and free',
    small: 8,
    prepare(count) {
      const pool = simulated();
      const streams = times(count, () => pool.createStream());
      return churn(10_000, (i) => {
        const buffer = pool.alloc(sizeAt(i), { stream: streams[i % count] });
        buffer.usedOn(streams[(i + 1) % count]);
        return buffer;
      });
    },
  },
  'scope of N': walking(
    'buffer',
    1000,
    (count) => [simulated(), count],
    ([pool, count]) => pool.scope((scope) => void times(count, (i) => scope.alloc(sizeAt(i)))),
  ),
  'admit with N': walking(
    'buffer',
    1000,
    (count) => [simulated(), count],
    ([pool, count]) =>
      pool.admit(count * 64 * KiB, (scope) => void times(count, (i) => scope.alloc(sizeAt(i)))),
  ),
  'acquire of N': walking(
    'buffer',
    1000,
    (count) => [simulated(), times(count, sizeAt)],
    async ([pool, sizes]) => (await pool.acquire(sizes)).forEach((buffer) => buffer.free()),
  ),
  'write and read, N KiB': {
    unit: 'KiB',
    small: 1024,
    prepare(count) {
      const [buffer, view] = [vrampool.alloc(count * KiB), new Uint8Array(count * KiB)];
      return () => (buffer.write(view), buffer.read(view), 2 * count);
    },
  },
  'writeAsync and readAsync, N KiB': {
    unit: 'KiB',
    small: 1024,
    prepare(count) {
      const [buffer, view] = [vrampool.alloc(count * KiB), new Uint8Array(count * KiB)];
      return async () => (await buffer.writeAsync(view), await buffer.readAsync(view), 2 * count);
    },
  },
  'writeAsync, N at once': {
    unit: 'copy of 4 KiB',
    small: 300,
    prepare(count) {
      const [buffers, view] = [
        times(count, () => vrampool.alloc(4 * KiB)),
        new Uint8Array(4 * KiB),
      ];
      return async () => (await Promise.all(buffers.map((one) => one.writeAsync(view)))).length;
    },
  },
  'transfer to a worker and back, N at once': {
    unit: 'buffer',
    small: 1000,
    prepare(count) {
      const pool = vrampool.getPool();
      const worker = new Worker(ECHO, { eval: true });
      return async () => {
        worker.postMessage(times(count, () => pool.alloc(KiB).transfer()));
        for (const token of (await once(worker, 'message'))[0]) pool.receive(token).free();
        return count;
      };
    },
  },
  'C ABI from an addon, N live': {
    unit: 'alloc and free',
    small: 5000,
    prepare(count) {
      const addon = require('../../../test/capi/connect')('host');
      return churn(count, (i) => addon.alloc(sizeAt(i), 0n), addon.free);
    },
  },
  'buckets, N sequences of 16': {
    unit: 'bucket',
    small: 2000,
    prepare(count) {
      const buckets = simulated().createBucketPool({ bucketSize: 2176 });
      const take = () => {
        const ids = buckets.take(16);
        buckets.addressTable(ids);
        return ids;
      };
      const run = churn(count, take, (ids) => buckets.release(ids));
      return () => 16 * run();
    },
  },
  'buckets, take and release N': {
    unit: 'bucket',
    small: 50_000,
    prepare(count) {
      const buckets = simulated().createBucketPool({ bucketSize: 2176 });
      return () => {
        const ids = buckets.take(count);
        buckets.addressTable();
        return buckets.release(ids);
      };
    },
  },
  'buckets of a model, table of N': {
    unit: 'bucket',
    small: 50_000,
    async prepare(count) {
      const pool = simulated();
      const load = () => {
        const buckets = pool.createBucketPool({ bucketSize: 2176 });
        buckets.take(count);
        return buckets;
      };
      const model = defineModel('cache', { pool, load });
      return () => model.use((buckets) => buckets.addressTable().length);
    },
  },
  'store, N tensors that fit': {
    unit: 'use',
    small: 200,
    prepare: async (count) => (await layers(count, 2)).pass,
  },
  'store, N of which half fit': {
    unit: 'use',
    small: 200,
    async prepare(count) {
      const { store, pass } = await layers(count, 0.5);
      await store.warmUp(pass);
      return pass;
    },
  },
  'store of which half fits, beside N models': {
    unit: 'use',
    small: 100,
    async prepare(count) {
      await poolOfModels(count, vrampool.getPool());
      return (await layers(200, 0.5)).pass;
    },
  },
  'model beside N': {
    unit: 'load and close',
    small: 100,
    async prepare(count) {
      const pool = await poolOfModels(count);
      return async () => {
        const model = defineModel('one more', { pool, load: () => pool.alloc(2 * MiB) });
        await model.wake();
        await model.close();
        return 1;
      };
    },
  },
  'stats, N models': walking('model', 100, poolOfModels, (pool) => pool.stats()),
  'metrics, N models': {
    unit: 'model',
    small: 100,
    async prepare(count) {
      const { register } = require('prom-client');
      require('../../../dist/prometheus').registerMetrics(register, await poolOfModels(count));
      return async () => (await register.metrics(), count);
    },
  },
  'metrics of run, N models': walking('model', 100, poolOfModels, (pool) => {
    const { metricsText } = require('../../../dist/prometheus/text');
    return metricsText([{ pid: 1, device: pool.device, stats: pool.stats() }], []);
  }),
  'summary, N live': walking('buffer', 10_000, poolOfBuffers, (pool) => pool.summary()),
  'snapshot, N live': walking('buffer', 10_000, poolOfBuffers, (pool) => pool.snapshot()),
};
