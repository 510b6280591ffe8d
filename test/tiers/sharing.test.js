const assert = require('node:assert/strict');
const { closePools, coded, times, turn } = require('../support/pools');
const {
  SIZE,
  byteOf,
  checkLedger,
  hold,
  onDevice,
  openStore,
  settled,
  touch,
} = require('./support');

afterEach(closePools);

async function fullStore(options) {
  const opened = await openStore('abcd', 4, options);
  await touch(opened.store, 'abcd');
  return opened;
}

async function quiet(store) {
  await turn();
  await settled(store);
}

test.each([
  ['acquire', (pool) => pool.acquire([SIZE, SIZE])],
  ['admit', (pool) => pool.admit(2 * SIZE, (scope) => scope.alloc(2 * SIZE))],
])('%s evicts as many idle tensors as it needs, and they keep their data', async (_, ask) => {
  const { pool, store } = await fullStore();
  await store.use(['a'], ([a]) => a.write(Buffer.alloc(SIZE, 9)));
  await touch(store, 'cd');
  await ask(pool);
  await quiet(store);
  expect(onDevice(store, 'abcd')).toBe('cd');
  expect([await byteOf(store, 'a'), await byteOf(store, 'b')]).toEqual([9, 2]);
  checkLedger(pool, store, 'abcd');
});

test('a waiter evicts nothing until enough is idle', async () => {
  const { pool, store } = await fullStore();
  const use = hold(store, ['a', 'b', 'c']);
  await use.started;
  const waiter = pool.acquire([2 * SIZE]);
  await quiet(store);
  expect(onDevice(store, 'abcd')).toBe('abcd');
  await use.end();
  await waiter;
  expect(onDevice(store, 'abcd')).toHaveLength(2);
});

test('an acquire inside a use, inside admit, evicts the other tensors', async () => {
  const { pool, store } = await fullStore();
  await pool.admit(SIZE, () => store.use(['d'], () => pool.acquire([3 * SIZE])));
  expect(onDevice(store, 'abcd')).toBe('d');
});

test.each([
  ['admit', (pool, work) => pool.admit(SIZE, (scope) => (scope.alloc(SIZE), work()))],
  [
    'acquire',
    async (pool, work) => {
      const [buffer] = await pool.acquire([SIZE]);
      await work();
      buffer.free();
    },
  ],
])('overload through %s leaves admitted work room for its tensors', async (_, serve) => {
  const { pool, store } = await fullStore();
  const work = () => store.use(['b', 'c', 'd'], turn);
  await Promise.all(times(8, () => serve(pool, work)));
  expect(store.stats().evictions).toBe(1);
});

test('a waiter stays in line when the host tier is full', async () => {
  const { pool, store } = await openStore('ab', 2, { hostLimit: 0 });
  await assert.rejects(pool.acquire([SIZE], { timeout: 20 }), coded('TIMEOUT'));
  expect([await byteOf(store, 'a'), await byteOf(store, 'b')]).toEqual([1, 2]);
});

test('closing the pool during the eviction rejects the waiter', async () => {
  const { pool } = await fullStore();
  const waiter = pool.acquire([3 * SIZE]);
  await new Promise(setImmediate);
  pool.close();
  await waiter.catch((error) => expect(error).toMatchObject(coded('CLOSED')));
  await turn();
});

test('two stores on one pool take turns', async () => {
  const { pool, store } = await fullStore();
  const other = pool.createTieredStore();
  await other.add('big', Buffer.alloc(3 * SIZE, 7));
  for (let round = 0; round < 2; round++) {
    await touch(other, ['big']);
    expect(onDevice(store, 'abcd')).toHaveLength(1);
    await store.use([...'abcd'], () => expect(other.status('big').tier).toBe('host'));
  }
  expect([await byteOf(other, 'big'), await byteOf(store, 'a')]).toEqual([7, 1]);
});

test("a store's own deviceLimit evicts nothing from another store", async () => {
  const { pool, store } = await openStore('a', 8);
  await touch(store, 'a');
  const other = pool.createTieredStore({ deviceLimit: SIZE });
  for (const key of 'xy') await other.add(key, SIZE);
  await assert.rejects(
    other.use(['x'], () => touch(other, 'y')),
    coded('OUT_OF_MEMORY'),
  );
  expect(onDevice(store, 'a')).toBe('a');
});
