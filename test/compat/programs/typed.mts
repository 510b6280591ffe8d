// Calls every function and method of the release, with the types that it declared.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { Registry } from 'prom-client';
import {
  alloc,
  createPool,
  free,
  getPool,
  init,
  isOutOfMemory,
  planMemory,
  reserve,
  stats,
} from 'vrampool';
import { BucketPool, DeviceBuffer, Pool, Stream, TieredStore, VrampoolError } from 'vrampool';
import type * as v from 'vrampool';
import { type Api, getApi, includeDir, libraryPath } from 'vrampool/capi';
import { attachLlama } from 'vrampool/llama';
import { defineModel, type Model } from 'vrampool/models';
import { attachOnnxRuntime, type PoolSessionOptions } from 'vrampool/onnx';
import { registerMetrics } from 'vrampool/prometheus';

/** Gives a check that its argument has the type `T`, and not `any`. */
const is =
  <T,>() =>
  <Actual extends T>(value: Actual & (0 extends 1 & Actual ? never : unknown)): T =>
    value;
const bytes = (...values: number[]) => new Uint8Array(values);

async function sharedPool(): Promise<void> {
  const pool: Pool = await init({ backend: 'host', limit: 2n ** 28n, reserve: 0, trace: null });
  assert.ok(pool instanceof Pool && pool === getPool() && pool === getPool(0));
  reserve('4MiB');
  const buffer = is<DeviceBuffer>()(alloc('1MiB', { tag: 'kv' }));
  assert.equal(is<v.PoolStats>()(stats()).tags['kv']?.liveBuffers, 1);
  free(pool.receive(structuredClone(is<v.TransferToken>()(buffer.transfer()))));
  assert.equal(stats().liveBuffers, 0);
}

async function buffers(pool: Pool): Promise<void> {
  using stream = is<Stream>()(pool.createStream());
  using a = pool.alloc(4, { stream, tag: 'a' });
  const b = is<DeviceBuffer | null>()(pool.tryAlloc(4n))!;
  assert.ok(stream instanceof Stream && a instanceof DeviceBuffer);
  assert.equal(is<bigint>()(a.address) % 256n, 0n);
  assert.equal(is<number>()(a.byteLength), 4);
  a.fill(9);
  a.write(bytes(1), 1);
  await is<Promise<void>>()(a.writeAsync(bytes(2), 2n));
  b.copyFrom(a);
  b.copyFrom(a, 0, 2, 1);
  assert.deepEqual(is<Uint8Array>()(b.read(new Uint8Array(4))), bytes(2, 1, 2, 9));
  assert.deepEqual(is<Uint8Array>()(await b.readAsync(new Uint8Array(2), '2')), bytes(2, 9));
  b.usedOn(stream);
  stream.synchronize();
  pool.free(b);
  pool.adoptStream(is<bigint>()(stream.handle)).close();
}

async function admission(pool: Pool): Promise<void> {
  const wait: v.AdmitOptions = { timeout: 1000, signal: new AbortController().signal, tag: 'kv' };
  const work = async (scope: v.Scope) => scope.alloc('2MiB').byteLength;
  pool.setQueueLimit(8);
  pool.setTagLimit('kv', '128MiB');
  using stream = pool.createStream();
  for (const buffer of await pool.acquire(['1MiB', 5] as const, { ...wait, stream })) buffer.free();
  const peak = is<number>()(await pool.measure(work));
  assert.equal(await is<Promise<number>>()(pool.admit(peak, work, wait)), peak);
  assert.equal(is<DeviceBuffer | null>()(pool.scope((scope) => scope.tryAlloc('1GiB'))), null);
  pool.setTagLimit('kv', null);
}

async function upkeep(pool: Pool): Promise<void> {
  assert.ok(is<number>()(pool.trim()) > 0);
  pool.reserve('64MiB');
  await is<Promise<void>>()(pool.reserveAsync('128MiB'));
  pool.resetPeaks();
  assert.equal(pool.stats().peakRequestedBytes, 0);
  assert.equal(pool.stats().reserveBytes, 2 ** 27);
  assert.match(is<string>()(pool.summary()), /allocated/);
  assert.equal(is<v.Snapshot>()(pool.snapshot()).version, 1);
  assert.equal(is<v.PoolConfig>()(pool.config).backend, is<v.DeviceInfo>()(pool.device).backend);
  assert.throws(
    () => pool.alloc('1GiB'),
    (error: unknown) =>
      error instanceof VrampoolError &&
      is<v.ErrorCode>()(error.code) === 'ERR_VRAMPOOL_OUT_OF_MEMORY' &&
      isOutOfMemory(error) &&
      is<v.OutOfMemoryError>()(error).requestedBytes === 2 ** 30,
  );
}

function buckets(pool: Pool): void {
  using stream = pool.createStream();
  const options: v.BucketPoolOptions = { bucketSize: 100, bucketsPerAlloc: 4, stream, tag: 'kv' };
  using cache = is<BucketPool>()(pool.createBucketPool(options));
  assert.ok(cache instanceof BucketPool);
  const [from, to] = is<Int32Array>()(cache.take(2));
  cache.retain([from]);
  assert.equal(is<number>()(cache.refCount(from)), 2);
  cache.write(from, bytes(7), 1);
  cache.copy(to, from);
  assert.deepEqual(is<Uint8Array>()(cache.read(to, new Uint8Array(1), 1)), bytes(7));
  assert.equal(is<BigUint64Array>()(cache.addressTable([to]))[0], is<bigint>()(cache.address(to)));
  assert.equal(cache.addressTable()[to], cache.address(to));
  assert.equal(is<number>()(cache.release(is<Int32Array | null>()(cache.tryTake(1))!)), 1);
  assert.equal(is<number>()(cache.trim()), 0);
  assert.equal(is<v.BucketPoolStats>()(cache.stats()).takenBuckets, 2);
  new BucketPool(pool, options).close();
}

async function tiers(pool: Pool): Promise<void> {
  using stream = pool.createStream();
  const options: v.TieredStoreOptions = {
    hostLimit: '8MiB',
    deviceLimit: '8MiB',
    stream,
    tag: 't',
  };
  using store = is<TieredStore>()(pool.createTieredStore(options));
  assert.ok(store instanceof TieredStore);
  await store.add('a', bytes(1, 2));
  await store.add('b', '1KiB');
  const copy = ([a, b]: [v.StoredTensor, v.StoredTensor]) => {
    b.write(is<Uint8Array>()(a.read(new Uint8Array(1), 1)), 3);
    assert.notEqual(is<bigint>()(a.address), 0n);
    return is<string>()(b.key) + is<number>()(b.byteLength);
  };
  const use: v.UseOptions = {
    readOnly: ['a'],
    timeout: 1000,
    signal: new AbortController().signal,
  };
  const pass = () => store.use(['a', 'b'], copy, use);
  assert.equal(await is<Promise<string>>()(store.warmUp(pass)), 'b1024');
  is<number>()((await store.evict(1)) + (await store.evict()));
  assert.equal(is<v.TensorStatus | undefined>()(store.status('b'))?.tier, 'host');
  assert.deepEqual(is<Uint8Array>()(await store.read('b', new Uint8Array(2), 2)), bytes(0, 2));
  assert.equal(is<boolean>()(await store.delete('a')), true);
  assert.equal(is<v.TieredStoreStats>()(store.stats()).tensors, 1);
  new TieredStore(pool).close();
}

async function viewsAndLimits(pool: Pool): Promise<void> {
  using stream = pool.createStream();
  using buffer = pool.alloc(4, { stream });
  buffer.write(bytes(1, 2, 3, 4));
  assert.deepEqual(buffer.slice(1, 2).read(new Uint8Array(2)), bytes(2, 3));
  assert.equal(is<number>()(pool.withContext(() => 5)), 5);
  pool.capture(stream, () => pool.alloc('2MiB', { stream }).free()).release();
  pool.releaseUndeclaredGraphs();
  pool.synchronize();
  const external = pool.external('64MiB', { tag: 'library' });
  assert.equal(is<number>()(pool.stats().externalBytes), 2 ** 26);
  external.free();
  await is<Promise<void>>()(pool.setLimit('128MiB'));
  assert.equal(pool.stats().limitBytes, 2 ** 27);
  const token = pool.alloc(8).transfer();
  assert.equal(is<v.TransferToken[]>()(pool.unreceived()).length, 1);
  assert.equal(is<DeviceBuffer | null>()(pool.takeBack(token))?.byteLength, 8);
}

async function models(pool: Pool): Promise<void> {
  const model = defineModel('model', {
    pool,
    load: async () => pool.alloc('4MiB'),
    unload: (buffer) => is<DeviceBuffer>()(buffer).free(),
    limit: '64MiB',
    idleMs: 60_000,
    pinned: false,
    loadTimeoutMs: 60_000,
  });
  is<Model<DeviceBuffer>>()(model);
  const { signal } = new AbortController();
  const options = { timeout: 60_000, signal, size: '1MiB', resident: false, retry: true };
  const size = model.use(async (buffer) => buffer.byteLength, options);
  assert.equal(await is<Promise<number>>()(size), 2 ** 22);
  assert.equal(is<number | undefined>()(pool.stats().models['model']?.loads), 1);
  await is<Promise<void>>()(model.sleep());
  await is<Promise<void>>()(model.wake());
  await is<Promise<void>>()(model.unload());
  await is<Promise<void>>()(model.close());
  assert.equal(is<string>()(model.state), 'closed');
}

function otherEntryPoints(pool: Pool): void {
  is<() => void>()(registerMetrics(new Registry(), pool, { name: 'private' }))();
  assert.ok(is<Api>()(getApi()));
  assert.ok(existsSync(is<string>()(libraryPath())));
  for (const name of ['vrampool.h', 'vrampool_node.h']) {
    assert.ok(existsSync(`${is<string>()(includeDir)}/${name}`));
  }
}

/** Compiled only. results.js and runtimes.js run these functions. */
export function withModels(pool: Pool, options: v.PlanOptions): void {
  is<v.MemoryPlan>()(planMemory('model', options));
  is<PoolSessionOptions>()(attachOnnxRuntime());
  const session = attachOnnxRuntime({ pool, tag: 'ort', sessionOptions: { logId: 'mine' } });
  is<PoolSessionOptions & { logId: 'mine' }>()(session);
  const llama = { loadModel: () => 1 };
  is<typeof llama>()(attachLlama(llama, { pool, tag: 'chat' }));
  // @ts-expect-error A size is not a boolean.
  pool.alloc(true);
}

await sharedPool();
for (const part of [
  buffers,
  admission,
  upkeep,
  buckets,
  tiers,
  viewsAndLimits,
  models,
  otherEntryPoints,
]) {
  using pool = is<Pool>()(createPool({ backend: 'host', limit: '256MiB' }));
  pool.alloc('4MiB').free();
  await part(pool);
}
createPool().close();
console.log('done');
