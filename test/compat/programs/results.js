// What the library gives back: statistics, errors, warnings, events, metrics and plans.
const { subscribe } = require('node:diagnostics_channel');
const { once } = require('node:events');
const { VrampoolError, createPool, planMemory } = require('vrampool');
const { attachOnnxRuntime } = require('vrampool/onnx');
const { pick, printMetrics, printShape, printValues } = require('../facts');
const { writeModel } = require('./model');

const openPool = (backend = 'host') => createPool({ backend, limit: '256MiB' });

function statistics() {
  for (const backend of ['cuda', 'host', 'simulated']) {
    const pool = openPool(backend);
    pool.setTagLimit('kv', '128MiB');
    pool.alloc(1000, { tag: 'kv' });
    pool.alloc(5000).free();
    const stats = pool.stats();
    printShape(`${backend} device`, pool.device);
    printShape('stats', stats);
    printValues('stats', pick(stats, 'requestedBytes', 'allocatedBytes', 'peakRequestedBytes'));
    printValues('stats', pick(stats, 'limitBytes', 'liveBuffers', 'fault', 'tags', 'queue'));
    pool.close();
  }
}

async function printError(name, fail) {
  try {
    await fail();
  } catch (error) {
    printValues(`error ${name}`, pick(error, 'name', 'code', 'reason', 'limitedTag'));
    printValues(`error ${name} is a VrampoolError`, error instanceof VrampoolError);
    return error;
  }
}

async function errors() {
  const pool = openPool();
  const buffer = pool.alloc('128MiB', { tag: 'kv' });
  pool.setTagLimit('small', '1MiB');
  printShape('error of the limit', { ...(await printError('limit', () => pool.alloc('1GiB'))) });
  const ofTag = await printError('tag limit', () => pool.alloc('2MiB', { tag: 'small' }));
  printShape('error of a tag limit', pick(ofTag, 'limitedTag', 'tagLimitBytes'));
  const timeout = await printError('timeout', () => pool.acquire(['200MiB'], { timeout: 1 }));
  printValues('error timeout.cause', pick(timeout.cause, 'code'));
  await printError('abort', () => pool.acquire(['200MiB'], { signal: AbortSignal.abort() }));
  pool.setQueueLimit(0);
  await printError('full queue', () => pool.admit('200MiB', () => {}));
  await printError('unknown option', () => createPool({ limt: '1GiB' }));
  await printError('bad setting', () => createPool({ limit: 'much' }));
  await printError('bad size', () => pool.alloc(-1));
  await printError('bad range', () => buffer.write(new Uint8Array(1), '128MiB'));
  buffer.free();
  await printError('second free', () => buffer.free());
  pool.close();
  await printError('closed pool', () => pool.alloc(1));
}

async function warnings() {
  process.env.VRAMPOOL_LIMT = '1GiB';
  const warned = once(process, 'warning');
  openPool().close();
  delete process.env.VRAMPOOL_LIMT;
  printValues('warning', pick((await warned)[0], 'name'));
}

async function bucketsAndTiers() {
  const pool = openPool();
  const buckets = pool.createBucketPool({ bucketSize: 2176 });
  buckets.retain(buckets.take(3)[0]);
  printValues('buckets', pick(buckets, 'bucketSize', 'stride', 'bucketsPerAlloc'));
  printValues('buckets stats', buckets.stats());
  const store = pool.createTieredStore({ hostLimit: '64MiB' });
  await store.add('a', new Uint8Array(4096));
  await store.add('b', 4096);
  await store.use(['a'], () => printValues('tensor in use', store.status('a')));
  printValues('default tags', Object.keys(pool.stats().tags).sort());
  printValues('evicted', await store.evict());
  printValues('tensors', { a: store.status('a'), b: store.status('b') });
  printShape('store stats', store.stats());
  printValues('store stats', pick(store.stats(), 'tensors', 'policy', 'hostLimitBytes'));
  pool.close();
}

async function events() {
  const next = (name) => new Promise((resolve) => subscribe(`vrampool:${name}`, resolve));
  const pending = ['grow', 'out-of-memory', 'evict'].map(next);
  const pool = openPool();
  const store = pool.createTieredStore();
  await store.add('a', 4096);
  await store.use(['a'], ([tensor]) => tensor.address);
  await store.evict();
  await printError('limit', () => pool.alloc('1GiB'));
  const [grow, refusal, evict] = await Promise.all(pending);
  printShape('vrampool:grow', { ...grow, pool: {} });
  printValues('vrampool:out-of-memory', pick(refusal.error, 'code', 'reason', 'requestedBytes'));
  printValues('vrampool:evict', {
    ...evict,
    pool: evict.pool === pool,
    store: evict.store === store,
  });
  printValues('events name their pool', grow.pool === pool && refusal.pool === pool);
  pool.close();
}

async function metrics() {
  const pool = openPool();
  pool.setTagLimit('kv', '1MiB');
  pool.alloc(1000, { tag: 'kv' });
  await printMetrics(pool, /^vrampool_/);
  pool.close();
}

function plans() {
  const gpu = { memory: '24GiB', computeCapability: 8.6, cudaVersion: 12.4 };
  const plan = planMemory(writeModel(), { gpu, hostMemory: '32GiB', requests: 4 });
  printShape('plan', plan);
  printValues('plan', pick(plan, 'fits', 'dtype', 'weightBytes', 'kvBytesPerToken', 'layers'));
  const together = planMemory([writeModel(), writeModel()], { gpu, hostMemory: '32GiB' });
  printShape('plan of several', pick(together, 'fits', 'fitsAtOnce', 'turnsBytes'));
}

function onnx() {
  require('onnxruntime-node');
  const sessionOptions = { intraOpNumThreads: 1 };
  printValues('session options', attachOnnxRuntime({ pool: openPool(), sessionOptions }));
}

async function main() {
  // Waiting for an event does not keep a program alive.
  const keepAlive = setTimeout(() => {}, 30_000);
  for (const part of [
    warnings,
    events,
    statistics,
    errors,
    bucketsAndTiers,
    metrics,
    plans,
    onnx,
  ]) {
    await part();
  }
  clearTimeout(keepAlive);
}

main();
