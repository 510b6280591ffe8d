const assert = require('node:assert/strict');
const { subscribe, unsubscribe } = require('node:diagnostics_channel');
const { isOutOfMemory } = require('../..');
const { MiB, closePools, coded, openPool } = require('../support/pools');
const { SIZE, byteOf, checkLedger, hold, onDevice, openStore, touch } = require('./support');

afterEach(closePools);

const nothing = () => {};

describe('the ledger', () => {
  test('follows a tensor through its tiers and states', async () => {
    const { pool, store } = await openStore('a', 2);
    await store.add('z', '1KiB');
    const states = () => {
      checkLedger(pool, store, 'az');
      return ['a', 'z'].map((key) => `${store.status(key).tier} ${store.status(key).state}`);
    };
    expect(states()).toEqual(['host held', 'null free']);
    expect(await store.use(['a', 'z'], states)).toEqual(['device in-use', 'device in-use']);
    expect(states()).toEqual(['device held', 'device held']);
    expect(store.stats().host).toEqual({ heldBytes: 0, inUseBytes: 0, spareBytes: SIZE });
    expect(await store.evict()).toBe(SIZE + 1024);
    expect(states()).toEqual(['host held', 'null free']);
    expect([await store.delete('a'), await store.delete('a')]).toEqual([true, false]);
    expect(store.status('a')).toBeUndefined();
    expect(store.stats()).toMatchObject({ tensors: 1, freeBytes: 1024, host: { heldBytes: 0 } });
  });

  test('cannot be changed through what it returns', async () => {
    const { store } = await openStore('a', 1);
    store.status('a').state = 'free';
    store.stats().host.heldBytes = 0;
    expect([store.status('a').state, store.stats().host.heldBytes]).toEqual(['held', SIZE]);
  });
});

describe('contents', () => {
  test('are taken at the call, and calls need not be awaited to keep their order', async () => {
    const { store } = await openStore('', 1);
    const scratch = new Float32Array(3);
    const added = ['a', 'b'].map((key, i) => store.add(key, scratch.fill(i + 1)));
    const read = (tensors) => tensors.map((tensor) => tensor.read(new Float32Array(1), 8)[0]);
    expect(await store.use(['b', 'a', 'b'], read)).toEqual([2, 1, 2]);
    await Promise.all(added);
  });

  test('of a tensor added by size are zeros, whatever was there before', async () => {
    const { store } = await openStore('a', 1);
    await store.add('z', SIZE);
    await store.add('empty', new Uint8Array(0));
    await touch(store, 'a');
    const isZero = ([z]) => z.read(Buffer.alloc(SIZE, 9)).equals(Buffer.alloc(SIZE));
    expect(await store.use(['z', 'empty'], isZero)).toBe(true);
    expect(await byteOf(store, 'z')).toBe(0);
  });

  test.each([
    ['only read', 0, ([a]) => a.read(Buffer.alloc(1))],
    ['addressed in a readOnly use', 0, ([a]) => a.address, { readOnly: true }],
    ['addressed and listed as readOnly', 0, ([a]) => a.address, { readOnly: ['a'] }],
    ['addressed', SIZE, ([a]) => a.address],
    ['written', SIZE, ([a]) => a.write(Buffer.of(1))],
  ])('that were %s cost %p bytes to evict', async (_, bytesOut, fn, options = undefined) => {
    const { store } = await openStore('ab', 1);
    await store.use(['a'], fn, options);
    await touch(store, 'bab');
    expect(store.stats()).toMatchObject({ bytesOut, bytesIn: 4 * SIZE, evictions: 3 });
  });

  test('count as changed if a use could write through an address from a readOnly one', async () => {
    const { store } = await openStore('a', 1);
    await touch(store, 'a');
    await store.use(['a'], nothing);
    await store.evict();
    expect(store.stats().bytesOut).toBe(SIZE);
  });

  test('written before the function throws are kept', async () => {
    const { store } = await openStore('ab', 1);
    const failing = store.use(['a'], ([a]) => {
      a.write(Buffer.alloc(SIZE, 7));
      throw new Error('mine');
    });
    await assert.rejects(failing, /mine/);
    await touch(store, 'b');
    expect(await byteOf(store, 'a')).toBe(7);
  });
});

test('evicts the least recently used, and publishes each eviction', async () => {
  const { pool, store } = await openStore('abcd', 3);
  const events = [];
  const listener = (event) => events.push(event);
  subscribe('vrampool:evict', listener);
  await store.use(['b'], ([b]) => b.address);
  await touch(store, 'acad');
  expect(onDevice(store, 'abcd')).toBe('acd');
  await touch(store, 'b');
  unsubscribe('vrampool:evict', listener);
  const event = { pool, store, bytes: SIZE, policy: 'lru' };
  expect(events).toEqual([
    { ...event, key: 'b', copied: true },
    { ...event, key: 'c', copied: false },
  ]);
  expect(pool.stats().outOfMemoryErrors).toBe(0);
});

describe('limits', () => {
  test.each([
    ['deviceLimit', { deviceLimit: 2 * SIZE }, nothing],
    ["the tag's limit", {}, (pool) => pool.setTagLimit('tiers', 2 * SIZE)],
    ['other buffers', {}, (pool) => pool.alloc(2 * SIZE)],
  ])('%s bounds the device tier', async (_, options, prepare) => {
    const { pool, store } = await openStore('abc', 4, options);
    prepare(pool);
    await touch(store, 'abc');
    const error = await store.use(['a', 'b', 'c'], nothing).catch((reason) => reason);
    expect([isOutOfMemory(error), error.reason]).toEqual([true, 'limit']);
    expect(onDevice(store, 'abc')).toBe('bc');
  });

  test('tensors do not draw on the budget of the request that brings them in', async () => {
    const { pool, store } = await openStore('ab', 2);
    await pool.admit(SIZE, async (scope) => {
      await touch(store, 'ab');
      expect(scope.tryAlloc(SIZE)).not.toBeNull();
    });
  });

  test('a host tier smaller than the data works while one tensor can be swapped', async () => {
    const { pool, store } = await openStore('abcdef', 4, { hostLimit: 3 * SIZE });
    for (const key of 'abcdefabcdef') {
      await store.use([key], ([tensor]) => tensor.address);
      checkLedger(pool, store, 'abcdef');
    }
    await store.use(['a', 'b', 'c', 'd'], nothing);
    for (const [i, key] of [...'abcdef'].entries()) expect(await byteOf(store, key)).toBe(i + 1);
  });

  test('with both tiers full, calls fail naming hostLimit and lose nothing', async () => {
    const { store } = await openStore('ab', 1, { hostLimit: SIZE });
    const full = { ...coded('OUT_OF_MEMORY', /hostLimit of 2 MiB/), limitBytes: SIZE };
    await assert.rejects(store.add('c', Buffer.alloc(SIZE)), full);
    await assert.rejects(store.use(['a'], nothing), full);
    expect(await store.evict()).toBe(0);
    expect(store.status('c')).toBeUndefined();
    expect([await byteOf(store, 'a'), await byteOf(store, 'b')]).toEqual([1, 2]);
  });

  test('a tensor that could never be used is refused', async () => {
    const { store } = await openStore('', 1);
    for (const size of [3 * MiB, Number.MAX_SAFE_INTEGER]) {
      await assert.rejects(store.add('a', size), coded('OUT_OF_MEMORY', /exceeds the limit/));
    }
  });
});

describe('bad input', () => {
  const inUse = (fn, options) => (store) => store.use(['a'], ([a]) => fn(a, store), options);
  test.each([
    [/no tensor 'x'/, (store) => store.use(['a', 'x'], nothing)],
    [/no tensor 'x'/, (store) => store.read('x', Buffer.alloc(1))],
    [/keys must be an array/, (store) => store.use('a', nothing)],
    [/keys\[0\]/, (store) => store.use([1], nothing)],
    [/keys.length/, (store) => store.use(Array(2 ** 30), nothing)],
    [/fn must/, (store) => store.use(['a'])],
    [/fn must/, (store) => store.warmUp()],
    [/already recording/, (store) => store.warmUp(() => store.warmUp(nothing))],
    [/'readonly'/, inUse(nothing, { readonly: true })],
    [/readOnly must/, inUse(nothing, { readOnly: 'a' })],
    [/readOnly names 'b'/, inUse(nothing, { readOnly: ['b'] })],
    [/timeout/, inUse(nothing, { timeout: -1 })],
    [/is readOnly/, inUse((a) => a.write(Buffer.of(0)), { readOnly: true })],
    [/out of bounds/, inUse((a) => a.write(Buffer.of(0), SIZE))],
    [/out of bounds/, (store) => store.read('a', Buffer.alloc(2), SIZE - 1)],
    [/in use/, inUse((_, store) => store.delete('a'))],
    [/already has/, (store) => store.add('a', 4)],
    [/key must/, (store) => store.add(5, 4)],
    [/contents must/, (store) => store.add('b', [1, 2])],
    [/contents must/, (store) => store.add('b')],
  ])('is refused with %p', async (message, call) => {
    const { store } = await openStore('a', 1);
    await assert.rejects(call(store), coded('INVALID_ARGUMENT', message));
    expect([store.status('a').state, await byteOf(store, 'a')]).toEqual(['held', 1]);
  });

  test.each([
    ['host', { hostLimit: -1 }, /hostLimit/],
    ['host', { limit: 1 }, /hostLimit, deviceLimit/],
    ['host', { stream: 0 }, /stream/],
    ['simulated', {}, /holds no data/],
  ])('a %s pool refuses %j', (backend, options, message) => {
    const pool = openPool({ backend });
    assert.throws(() => pool.createTieredStore(options), coded('INVALID_ARGUMENT', message));
  });

  test('a tensor is of no use after its function', async () => {
    const { store } = await openStore('a', 1);
    const [a] = await store.use(['a'], (tensors) => tensors);
    for (const call of [() => a.address, () => a.write(Buffer.of(0)), () => a.read(Buffer.of(0))]) {
      assert.throws(call, coded('CLOSED', /has ended/));
    }
  });
});

describe('closing', () => {
  test('the store rejects waiters, and lets a running use finish', async () => {
    const { pool, store } = await openStore('abc', 2);
    await touch(store, 'b');
    const first = hold(store, ['a']);
    const [a] = await first.started;
    const waiting = store.use(['b', 'c'], nothing);
    store.close();
    await assert.rejects(waiting, coded('CLOSED', /store is closed/));
    expect([a.read(Buffer.alloc(1))[0], pool.stats().allocatedBytes]).toEqual([1, SIZE]);
    await first.end();
    expect(pool.stats().liveBuffers).toBe(0);
  });

  test.each(['store', 'pool'])('the %s fails every later call', async (which) => {
    const opened = await openStore('a', 1);
    const { store } = opened;
    const use = hold(store, ['a']);
    const [a] = await use.started;
    opened[which].close();
    if (which === 'pool') assert.throws(() => a.address, coded('CLOSED'));
    await use.end();
    const calls = { add: ['b', 4], use: [['a'], nothing], warmUp: [nothing], delete: ['a'] };
    Object.assign(calls, { read: ['a', Buffer.alloc(1)], evict: [], status: ['a'], stats: [] });
    for (const [name, args] of Object.entries(calls)) {
      await assert.rejects(async () => store[name](...args), coded('CLOSED', RegExp(which)), name);
    }
    store[Symbol.dispose]();
  });
});
