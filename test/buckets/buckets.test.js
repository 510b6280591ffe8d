const assert = require('node:assert/strict');
const fc = require('fast-check');
const { defineModel } = require('../../dist/api/models');
const { env } = require('../driver/standin');
const { inChild } = require('../support/child');
const { MiB, closePools, coded, openPool, thrownBy, times } = require('../support/pools');

afterEach(closePools);

function open(options, poolOptions) {
  const pool = openPool({ limit: '16MiB', ...poolOptions });
  return { pool, buckets: pool.createBucketPool({ bucketSize: 2176, ...options }) };
}

describe('layout', () => {
  test.each([
    [2176, 2176, 512],
    [1, 128, 16384],
    [129, 256, 8192],
    ['4KiB', 4096, 512],
    [4097, 4224, 256],
    ['2MiB', 2 * MiB, 1],
    ['3MiB', 3 * MiB, 1],
  ])('buckets of %p are %p apart, %p to a slab', (bucketSize, stride, bucketsPerAlloc) => {
    const { pool, buckets } = open({ bucketSize });
    expect(buckets).toMatchObject({ stride, bucketsPerAlloc });
    expect(pool.stats().allocatedBytes).toBe(0);
    buckets.take(1);
    expect(pool.stats().tags.buckets.requestedBytes).toBe(stride * bucketsPerAlloc);
  });

  test('an explicit count is exact, and ids count up from 0', () => {
    const { pool, buckets } = open({ bucketsPerAlloc: 3, tag: 'kv' });
    expect([...buckets.take(7)]).toEqual([0, 1, 2, 3, 4, 5, 6]);
    expect(pool.stats().tags.kv).toMatchObject({ liveBuffers: 3, requestedBytes: 9 * 2176 });
  });

  test.each([
    [undefined, /bucketSize/],
    [{ bucketSize: 0 }, /bucketSize/],
    [{ bucketSize: 2 ** 50 }, /bucketSize/],
    [{ bucketSize: 8, bucketsPerAlloc: 0 }, /bucketsPerAlloc/],
    [{ bucketSize: 8, bucketsPerAlloc: 1.5 }, /bucketsPerAlloc/],
    [{ bucketSize: 8, bucketsPerAlloc: 2 ** 40 }, /bucketsPerAlloc/],
    [{ bucketSize: 8, perAlloc: 4 }, /perAlloc/],
    [{ bucketSize: 8, stream: 1 }, /stream/],
    [{ bucketSize: 8, tag: 1 }, /tag/],
  ])('refuses %j', (options, message) => {
    assert.throws(() => openPool().createBucketPool(options), coded('INVALID_ARGUMENT', message));
  });
});

describe('a failed call changes nothing', () => {
  test.each([8000, 2 ** 26])('taking %p buckets, which do not fit', (count) => {
    const { pool, buckets } = open();
    pool.alloc('4MiB');
    buckets.take(10);
    const before = [buckets.stats(), pool.stats().allocatedBytes];
    expect(buckets.tryTake(count)).toBeNull();
    expect(thrownBy(() => buckets.take(count))).toMatchObject({ reason: 'limit' });
    expect([buckets.stats(), pool.stats().allocatedBytes]).toEqual(before);
  });

  test('slabs that fit alone but not together', () => {
    const { pool, buckets } = open();
    pool.alloc('8MiB');
    const error = thrownBy(() => buckets.take(5000));
    expect(error).toMatchObject({ requestedBytes: 10 * 512 * 2176, allocatedBytes: 8 * MiB });
    expect(buckets.stats().slabs).toBe(0);
  });

  test.each([-1, 1.5, NaN, '2', undefined, 2 ** 31])('a count of %p', (count) => {
    assert.throws(() => open().buckets.take(count), coded('INVALID_ARGUMENT', /count/));
  });

  test.each([
    [[0, 1, 0], 'INVALID_ARGUMENT', /bucket 0 twice/],
    [[0, 3], 'FREED', /Bucket 3/],
    [[0, 100_000], 'FREED', /Bucket 100000/],
    [[0, -1], 'INVALID_ARGUMENT', /ids\[1\]/],
    [[0, 2 ** 32 + 1], 'INVALID_ARGUMENT', /ids\[1\]/],
    [[0, '1'], 'INVALID_ARGUMENT', /ids\[1\]/],
    [Float64Array.of(0, 1.5), 'INVALID_ARGUMENT', /ids\[1\]/],
    ['01', 'INVALID_ARGUMENT', /ids must/],
    [null, 'INVALID_ARGUMENT', /ids must/],
  ])('the ids %j', (ids, kind, message) => {
    const { buckets } = open();
    buckets.retain(buckets.take(3));
    assert.throws(() => buckets.release(ids), coded(kind, message));
    assert.throws(() => buckets.retain(ids), coded(kind, message));
    expect(times(4, (id) => buckets.refCount(id))).toEqual([2, 2, 2, 0]);
    expect(buckets.release([0, 1, 2])).toBe(0);
  });
});

describe('empty slabs', () => {
  test('go back but for one spare, which trim or the last release returns', () => {
    const { pool, buckets } = open({ bucketSize: 256, bucketsPerAlloc: 32 });
    const first = buckets.take(1);
    buckets.release(buckets.take(300));
    expect(buckets.stats().slabs).toBe(2);
    expect(buckets.trim()).toBe(8192);
    buckets.release(buckets.take(300));
    buckets.release(first);
    expect(pool.stats().allocatedBytes).toBe(0);
  });

  test('do not thrash under a load at the edge of a slab', () => {
    const { buckets } = open();
    buckets.take(512);
    for (let i = 0; i < 100; i++) buckets.release(buckets.take(1));
    expect(buckets.stats()).toMatchObject({ slabAllocations: 2, peakTakenBuckets: 513 });
  });
});

test('reads, writes and copies stay inside their bucket', () => {
  const { buckets } = open({ bucketSize: 100 }, { backend: 'host' });
  const [a, b] = buckets.take(2);
  buckets.write(a, Buffer.alloc(100, 1));
  buckets.copy(b, a);
  buckets.copy(b, b);
  buckets.write(b, Uint8Array.of(2), 99);
  const outOfBounds = coded('INVALID_ARGUMENT', /bucket of 100 bytes/);
  assert.throws(() => buckets.write(a, Buffer.alloc(2), 99), outOfBounds);
  assert.throws(() => buckets.read(a, Buffer.alloc(101)), outOfBounds);
  assert.throws(() => buckets.copy(a, 2), coded('FREED'));
  expect([...buckets.read(a, new Uint8Array(2), 98)]).toEqual([1, 1]);
  expect([...buckets.read(b, new Uint8Array(2), 98)]).toEqual([1, 2]);
});

test('kernels on its stream reach buckets through the table, in order with reuse', async () => {
  const bytes = await inChild(
    (vrampool) => {
      const standin = require('./test/driver/standin');
      const pool = vrampool.createPool({ backend: 'cuda', limit: '2MiB' });
      const stream = pool.createStream();
      const buckets = pool.createBucketPool({ bucketSize: 4096, stream });
      const ids = buckets.take(3);
      const fill = (address, i) => standin.launchWrite(stream, { address, byteLength: 4096 }, i);
      buckets.addressTable(ids).forEach(fill);
      const seen = [...ids].map((id) => buckets.read(id, new Uint8Array(4096))[4095]);
      buckets.addressTable(ids).forEach(fill);
      buckets.release(ids);
      pool.alloc('2MiB').write(new Uint8Array(8192));
      return seen;
    },
    { env: env() },
  );
  expect(bytes).toEqual([0, 1, 2]);
});

test.each(['buckets', 'pool'])('every call fails once the %s closed', (which) => {
  const opened = open();
  const { pool, buckets } = opened;
  buckets.take(2);
  opened[which].close();
  const view = new Uint8Array(1);
  const calls = { take: [1], tryTake: [1], retain: [0], release: [0], refCount: [0], address: [0] };
  Object.assign(calls, { addressTable: [], write: [0, view], read: [0, view], copy: [0, 1] });
  for (const [name, args] of Object.entries({ ...calls, trim: [], stats: [] })) {
    assert.throws(() => buckets[name](...args), coded('CLOSED'), name);
  }
  buckets[Symbol.dispose]();
  if (which === 'buckets') expect(pool.stats().liveBuffers).toBe(0);
});

test('agrees with a model of reference counts and contents', () => {
  const picks = fc.array(fc.nat(), { maxLength: 12 });
  const steps = fc.array(fc.tuple(fc.constantFrom('take', 'retain', 'release', 'release'), picks), {
    minLength: 30,
    maxLength: 80,
  });
  const run = (bucketSize, bucketsPerAlloc, script) => {
    const { pool, buckets } = open({ bucketSize, bucketsPerAlloc }, { backend: 'host' });
    pool.setTagLimit('buckets', 40 * buckets.stride);
    const model = new Map();
    let stamp = 0;
    for (const [operation, numbers] of script) {
      const taken = [...model.keys()];
      const ids = numbers.map((number) => taken[number % taken.length] ?? 0).slice(0, 5);
      if (operation === 'take') {
        const before = buckets.stats();
        const given = buckets.tryTake(numbers.length);
        if (!given) assert.ok(numbers.length > before.freeBuckets);
        for (const id of given ?? []) {
          assert.ok(!model.has(id));
          model.set(id, { count: 1, bytes: Buffer.alloc(bucketSize, ++stamp) });
          buckets.write(id, model.get(id).bytes);
        }
      } else if (new Set(ids).size < ids.length || !ids.every((id) => model.has(id))) {
        assert.throws(() => buckets[operation](ids), { name: 'VrampoolError' });
      } else {
        const freed = buckets[operation](ids);
        for (const id of ids) {
          if ((model.get(id).count += operation === 'retain' ? 1 : -1) === 0) model.delete(id);
        }
        if (operation === 'release') assert.equal(freed, taken.length - model.size);
      }
      check(pool, buckets, model);
    }
    closePools();
  };
  const sizes = [fc.integer({ min: 1, max: 700 }), fc.integer({ min: 1, max: 9 })];
  fc.assert(fc.property(...sizes, steps, run), { seed: 5, numRuns: 60 });
});

test('a table has the right pointers in a slab that spans several 4 GiB', () => {
  const stride = 700 * MiB + 128;
  const { buckets } = open(
    { bucketSize: stride, bucketsPerAlloc: 16 },
    { backend: 'simulated', limit: '16GiB' },
  );
  const ids = buckets.take(16);
  const expected = times(16, (i) => buckets.address(0) + BigInt(i * stride));
  expect([...buckets.addressTable(ids)]).toEqual(expected);
});

test("a table of a model's buckets is refused while it sleeps, and is the same afterwards", async () => {
  const pool = openPool({ limit: '16MiB' });
  const load = () => {
    const buckets = pool.createBucketPool({ bucketSize: 2176, bucketsPerAlloc: 4 });
    buckets.take(10);
    return buckets;
  };
  const model = defineModel('cache', { pool, load });
  const [buckets, table] = await model.use((own) => [own, own.addressTable()]);
  await model.sleep();
  expect(thrownBy(() => buckets.addressTable())).toMatchObject(coded('ASLEEP'));
  expect(thrownBy(() => buckets.addressTable([9, 0]))).toMatchObject(coded('ASLEEP'));
  expect(await model.use(() => buckets.addressTable())).toEqual(table);
});

function check(pool, buckets, model) {
  const stats = buckets.stats();
  const table = buckets.addressTable();
  assert.equal(table.filter((address) => address !== 0n).length, model.size);
  for (const [id, { count, bytes }] of model) {
    assert.equal(buckets.refCount(id), count);
    assert.equal(table[id], buckets.address(id));
    assert.equal(table[id] % 128n, 0n);
    assert.ok(buckets.read(id, Buffer.alloc(bytes.length)).equals(bytes));
  }
  const slabsInUse = new Set([...model.keys()].map((id) => (id / buckets.bucketsPerAlloc) | 0));
  assert.ok(stats.slabs <= slabsInUse.size + Math.min(model.size, 1));
  assert.equal(stats.takenBuckets, model.size);
  assert.equal(stats.sharedBuckets, [...model.values()].filter(({ count }) => count > 1).length);
  assert.equal(stats.takenBuckets + stats.freeBuckets, stats.slabs * buckets.bucketsPerAlloc);
  assert.equal(stats.slabBytes, pool.stats().requestedBytes);
}
