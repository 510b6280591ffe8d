const assert = require('node:assert/strict');
const { inspect } = require('node:util');
const fc = require('fast-check');
const vrampool = require('../..');
const { MiB, closePools, coded, holdsOnly, openPool, thrownBy } = require('../support/pools');

let pool, buffer, stream;
const bytes = new Uint8Array(4);

beforeEach(() => {
  pool = openPool({ backend: 'host', limit: '16MiB' });
  buffer = pool.alloc(256);
  buffer.fill(7);
  stream = pool.createStream();
});
afterEach(closePools);

const rejects = (call, expected) => assert.rejects(async () => call(), expected);

const USES_OF_A_BUFFER = {
  address: (b) => b.address,
  write: (b) => b.write(bytes),
  read: (b) => b.read(bytes),
  writeAsync: (b) => b.writeAsync(bytes),
  readAsync: (b) => b.readAsync(bytes),
  fill: (b) => b.fill(0),
  'copyFrom, as the target': (b) => b.copyFrom(buffer),
  'copyFrom, as the source': (b) => buffer.copyFrom(b),
  usedOn: (b) => b.usedOn(stream),
  transfer: (b) => b.transfer(),
  free: (b) => b.free(),
  'pool.free': (b) => pool.free(b),
};

describe.each(Object.entries(USES_OF_A_BUFFER))('%s', (_, use) => {
  test('of a freed buffer is refused, and spares the buffer that took its place', async () => {
    const freed = pool.alloc(256);
    freed.free();
    const successor = pool.alloc(256);
    successor.fill(9);
    await rejects(() => use(freed), coded('FREED', /256 B was already freed/));
    expect(holdsOnly(successor, 9) && holdsOnly(buffer, 7)).toBe(true);
  });

  test('of a transferred buffer is refused', async () => {
    const sent = pool.alloc(256);
    sent.transfer();
    await rejects(() => use(sent), coded('FREED', /transferred/));
  });

  test('after close is refused, and spares the next pool', async () => {
    const orphan = pool.alloc(256);
    pool.close();
    const next = openPool({ backend: 'host', limit: '16MiB' });
    const others = [next.alloc(256), next.alloc(256)];
    others.forEach((other) => other.fill(9));
    await rejects(() => use(orphan), coded('CLOSED'));
    expect(others.every((other) => holdsOnly(other, 9))).toBe(true);
  });
});

describe('a closed pool', () => {
  test.each(
    [
      ['alloc', 1],
      ['tryAlloc', 1],
      ['scope', () => 0],
      ['acquire', [1]],
      ['admit', 1, () => 0],
      ['measure', () => 0],
      ['setTagLimit', 'kv', MiB],
      ['setQueueLimit', 1],
      ['reserve', MiB],
      ['reserveAsync', MiB],
      ['trim'],
      ['createStream'],
      ['adoptStream', 0n],
      ['stats'],
      ['resetPeaks'],
      ['summary'],
      ['snapshot'],
    ].map(([method, ...args]) => [method, args]),
  )('refuses %s', async (method, args) => {
    pool.close();
    await rejects(() => pool[method](...args), coded('CLOSED'));
  });

  test('refuses its tokens and streams', () => {
    const token = buffer.transfer();
    pool.close();
    assert.throws(() => pool.receive(token), coded('CLOSED'));
    assert.throws(() => stream.handle, coded('CLOSED'));
    assert.throws(() => stream.synchronize(), coded('CLOSED'));
  });

  test('can be closed and disposed again, as can its parts', () => {
    pool.close();
    for (const disposable of [pool, buffer, stream]) disposable[Symbol.dispose]();
    expect(pool.config.limit).toBe(16 * MiB);
  });
});

test('a closed stream is refused', () => {
  stream.close();
  stream.close();
  pool.createStream();
  assert.throws(() => pool.alloc(1, { stream }), coded('CLOSED', /stream/));
  assert.throws(() => buffer.usedOn(stream), coded('CLOSED'));
  assert.throws(() => stream.handle, coded('CLOSED'));
  assert.throws(() => stream.synchronize(), coded('CLOSED'));
});

test("another pool's buffer, stream or token is refused", () => {
  const other = openPool({ backend: 'host', limit: '16MiB' });
  const foreign = other.alloc(256);
  const refusal = coded('INVALID_ARGUMENT', /another pool/);
  assert.throws(() => pool.free(foreign), refusal);
  assert.throws(() => buffer.copyFrom(foreign), refusal);
  assert.throws(() => other.alloc(1, { stream }), refusal);
  assert.throws(() => foreign.usedOn(stream), refusal);
  assert.throws(() => pool.receive(foreign.transfer()), refusal);
  expect(pool.stats().liveBuffers).toBe(1);
});

test.each([
  [() => pool.alloc(), /size .* undefined/],
  [() => pool.alloc(null), /null/],
  [() => pool.alloc([8]), /an array/],
  [() => pool.alloc('8 lumps'), /8 lumps/],
  [() => pool.alloc('-1MiB'), /-1MiB/],
  [() => pool.alloc('50%'), /50%/],
  [() => pool.alloc('9000000TiB'), /9000000TiB/],
  [() => pool.alloc('1'.repeat(1e6)), /^.{0,300}$/],
  [() => pool.alloc(8, 'kv'), /options .* 'kv'/],
  [() => pool.alloc(8, { tags: 'kv' }), /'tags'.* stream, tag/],
  [() => pool.alloc(8, { tag: 5 }), /tag .* 5/],
  [() => pool.alloc(8, { tag: 'é'.repeat(129) }), /256 bytes/],
  [() => pool.alloc(8, { stream: 1n }), /stream .* 1n/],
  [() => pool.free(undefined), /DeviceBuffer/],
  [() => pool.reserve('200%'), /200%/],
  [() => pool.scope('work'), /function/],
  [() => pool.adoptStream(-1n), /-1n/],
  [() => pool.adoptStream(2n ** 64n), /18446744073709551616n/],
  [() => pool.receive({ vrampoolBuffer: 'x' }), /token/],
  [() => pool.setTagLimit('', MiB), /tag/],
  [() => pool.setTagLimit('kv', 0), /null/],
  [() => pool.setQueueLimit(-1), /-1/],
  [() => pool.acquire(8), /array/],
  [() => pool.acquire([8, 1.5]), /sizes\[1\] .* 1.5/],
  [() => pool.acquire(new Array(1e9)), /at most 65536/],
  [() => pool.acquire([8], { timeout: '5s' }), /timeout .* '5s'/],
  [() => pool.acquire([8], { timeout: 2 ** 31 }), /timeout/],
  [() => pool.acquire([8], { signal: {} }), /AbortSignal/],
  [() => pool.admit(8), /function/],
  [() => buffer.write([1, 2]), /typed array/],
  [() => buffer.write(bytes, -1), /offset .* -1/],
  [() => buffer.writeAsync(bytes, 253), /253/],
  [() => buffer.fill(256), /256/],
  [() => vrampool.getPool('0'), /device .* '0'/],
])('%s is an invalid argument, and changes nothing', async (call, message) => {
  const { allocatedBytes, reservedBytes } = pool.stats();
  await rejects(call, coded('INVALID_ARGUMENT', message));
  expect(pool.stats()).toMatchObject({ allocatedBytes, reservedBytes, liveBuffers: 1 });
  expect(holdsOnly(buffer, 7)).toBe(true);
});

test("errors are of the caller's realm, and point at the caller", () => {
  const error = thrownBy(() => pool.alloc('1GiB'));
  expect(error).toBeInstanceOf(Error);
  expect(error).toBeInstanceOf(vrampool.VrampoolError);
  expect(vrampool.isOutOfMemory(error)).toBe(true);
  expect(vrampool.isOutOfMemory(thrownBy(() => pool.alloc(-1)))).toBe(false);
  expect(error.stack).toContain(__filename);
});

describe('objects that only look right', () => {
  test('are not taken for buffers or streams', () => {
    const copies = (real) => [
      { ...real },
      Object.create(real),
      Object.create(Object.getPrototypeOf(real)),
      new Proxy(real, {}),
      structuredClone(real),
    ];
    for (const fake of copies(buffer))
      assert.throws(() => pool.free(fake), coded('INVALID_ARGUMENT'));
    for (const fake of copies(stream))
      assert.throws(() => buffer.usedOn(fake), coded('INVALID_ARGUMENT'));
    expect(holdsOnly(buffer, 7)).toBe(true);
  });

  test('make every method throw when they are its `this`', async () => {
    for (const real of [pool, buffer, stream]) {
      const prototype = Object.getPrototypeOf(real);
      for (const name of Object.getOwnPropertyNames(prototype).slice(1)) {
        const { get, value = get } = Object.getOwnPropertyDescriptor(prototype, name);
        for (const self of [undefined, {}, Object.create(prototype)]) {
          await assert.rejects(async () => value.call(self, bytes), `${name} did not throw`);
        }
      }
      expect(inspect(prototype)).toEqual(expect.any(String));
    }
  });

  test('cannot turn a live buffer into a token', () => {
    const [key] = pool.alloc(1).transfer().vrampoolBuffer.split('/');
    const [, index, generation] = buffer.ref;
    assert.throws(() => pool.receive({ vrampoolBuffer: `${key}/${index}/${generation}` }));
    expect(holdsOnly(buffer, 7)).toBe(true);
  });

  test('cannot make a view longer than its memory', () => {
    const view = Object.defineProperty(new Uint8Array(4), 'byteLength', { value: 200 });
    assert.throws(() => buffer.read(view), coded('INVALID_ARGUMENT'));
  });
});

describe('a getter that runs in the middle of a call', () => {
  const viewThat = (act) =>
    Object.defineProperty(new Uint8Array(4), 'byteLength', { get: () => (act(), 4) });
  const optionsThat = (act) => Object.defineProperty({}, 'tag', { get: () => void act() });

  test.each(['write', 'read', 'writeAsync', 'readAsync'])('may free the buffer of %s', (method) =>
    rejects(() => buffer[method](viewThat(() => buffer.free())), coded('FREED')),
  );

  test('may close the pool and open another', async () => {
    let next;
    const swap = () => {
      pool.close();
      next = openPool();
    };
    assert.throws(() => pool.alloc(8, optionsThat(swap)), coded('CLOSED'));
    expect(next.stats().liveBuffers).toBe(0);
  });

  test('may allocate from another pool', () => {
    const other = openPool();
    pool.alloc(
      1000,
      optionsThat(() => other.alloc(5)),
    );
    expect([pool.stats().requestedBytes, other.stats().requestedBytes]).toEqual([1256, 5]);
  });
});

test('any arguments give a result or a coded error', async () => {
  const targets = () => [pool, buffer, stream];
  const argument = fc.oneof(
    fc.anything({ withBigInt: true, withTypedArray: true, withNullPrototype: true, maxDepth: 1 }),
    fc.nat(2).map((i) => targets()[i]),
    fc.nat(300),
  );
  // These end the objects under test, or may rightly wait for ever.
  const skipped = ['constructor', 'close', 'free', 'transfer', 'acquire'];
  const calls = targets().flatMap((target) =>
    Object.entries(Object.getOwnPropertyDescriptors(Object.getPrototypeOf(target)))
      .filter(([name, { value }]) => value && !skipped.includes(name))
      .map(([name]) => target[name].bind(target)),
  );
  const property = fc.asyncProperty(
    fc.constantFrom(...calls),
    fc.array(argument, { maxLength: 3 }),
    async (call, args) => {
      try {
        await call(...args);
      } catch (error) {
        expect(error.code).toMatch(/^ERR_VRAMPOOL_/);
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 1500 });
});
