const assert = require('node:assert/strict');
const vrampool = require('../..');
const { attachOnnxRuntime } = require('../../dist/adapters/onnx');
const { runNode } = require('../support/child');
const { closePools, coded, openPool } = require('../support/pools');

const { BucketPool, DeviceBuffer, Pool, Stream, TieredStore } = vrampool;

afterEach(closePools);

test('what a pool gives out is an instance of its exported class', () => {
  const pool = openPool({ backend: 'host', limit: '8MiB' });
  expect(pool).toBeInstanceOf(Pool);
  expect(pool.alloc(1)).toBeInstanceOf(DeviceBuffer);
  expect(pool.createStream()).toBeInstanceOf(Stream);
  expect(pool.createBucketPool({ bucketSize: 128 })).toBeInstanceOf(BucketPool);
  expect(pool.createTieredStore()).toBeInstanceOf(TieredStore);
});

test('an ES module imports the classes by name', async () => {
  const source = `import { BucketPool, DeviceBuffer, Pool, Stream, TieredStore } from 'vrampool';
    console.log([BucketPool, DeviceBuffer, Pool, Stream, TieredStore].map((c) => c.name).join());`;
  const { stdout } = await runNode(['--input-type=module', '-e', source]);
  expect(stdout).toBe('BucketPool,DeviceBuffer,Pool,Stream,TieredStore\n');
});

test('a bucket pool and a store are made with new, on a pool', async () => {
  const pool = openPool({ backend: 'host', limit: '8MiB' });
  expect(new BucketPool(pool, { bucketSize: 2176 }).bucketsPerAlloc).toBe(512);
  const store = new TieredStore(pool);
  await store.add('a', Uint8Array.of(7));
  expect(await store.use(['a'], ([a]) => a.read(new Uint8Array(1))[0])).toBe(7);
  for (const Class of [BucketPool, TieredStore]) {
    assert.throws(() => new Class({ pool }), coded('INVALID_ARGUMENT', /pool must be a Pool/));
  }
});

test.each([
  ['Pool', /createPool/],
  ['DeviceBuffer', /pool\.alloc/],
  ['Stream', /createStream/],
])('new %s() says what to call instead', (name, message) => {
  for (const args of [[], [{ limit: '1GiB' }], [1024]]) {
    assert.throws(() => new vrampool[name](...args), coded('INVALID_ARGUMENT', message));
  }
});

test('a message names a promise or an ArrayBuffer that was passed by mistake', () => {
  const pool = openPool({ backend: 'host', limit: '8MiB' });
  assert.throws(() => pool.free(pool.acquire([1])), coded('INVALID_ARGUMENT', /got a promise/));
  const write = () => pool.alloc(8).write(new ArrayBuffer(8));
  assert.throws(write, coded('INVALID_ARGUMENT', /typed array.*got an ArrayBuffer/));
});

test('a pool passed as the options of attachOnnxRuntime gets the right form', () => {
  assert.throws(() => attachOnnxRuntime(openPool()), coded('INVALID_ARGUMENT', /\{ pool \}/));
});
