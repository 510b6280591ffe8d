const assert = require('node:assert/strict');
const { closePools, coded, openPool, times, turn } = require('../support/pools');

let pool;
beforeEach(() => (pool = openPool({ limit: '64MiB' })));
afterEach(closePools);

const live = () => pool.stats().liveBuffers;

test('a scope frees its own buffers, and returns what its function does', () => {
  const kept = pool.scope((scope) => {
    times(200, () => scope.alloc(100, { tag: 'temporary' }));
    expect(scope.tryAlloc('1GiB')).toBeNull();
    expect(live()).toBe(200);
    return pool.alloc(7);
  });
  expect([live(), kept.byteLength]).toEqual([1, 7]);
});

test('an asynchronous scope lasts until its promise settles', async () => {
  const result = pool.scope(async ({ alloc }) => {
    alloc(1);
    await turn();
    alloc(1);
    return live();
  });
  expect(live()).toBe(1);
  expect([await result, live()]).toEqual([2, 0]);
});

test('a scope frees after a throw and after a rejection', async () => {
  const fail = (scope) => {
    scope.alloc(1);
    throw new Error('broken');
  };
  expect(() => pool.scope(fail)).toThrow('broken');
  await expect(pool.scope(async (scope) => fail(scope))).rejects.toThrow('broken');
  expect(live()).toBe(0);
});

test('a scope leaves alone what was freed or transferred', () => {
  const token = pool.scope((scope) => {
    times(200, () => scope.alloc(1).free());
    return scope.alloc(5).transfer();
  });
  expect(pool.receive(token).byteLength).toBe(5);
});

test('a scope refuses to allocate once it has ended', () => {
  const scope = pool.scope((given) => given);
  assert.throws(() => scope.alloc(1), coded('CLOSED', /scope/));
});

test('a pool may close inside its scope', () => {
  const result = pool.scope((scope) => {
    scope.alloc(1);
    pool.close();
    return 'done';
  });
  expect(result).toBe('done');
});

test('disposing of a buffer frees it once', () => {
  const buffer = pool.alloc(1);
  buffer[Symbol.dispose]();
  buffer[Symbol.dispose]();
  expect(live()).toBe(0);
});
