// The headline claims, through the public API.
const { inChild, standinEnv } = require('../support/child');
const { GiB, MiB, closePools, openPool, times } = require('../support/pools');

afterEach(closePools);

test.each(['host', 'cuda'])(
  'on %s, 500 MiB fit a 1 GiB pool whose every other 4 MiB is free',
  async (backend) => {
    const result = await inChild(
      (vrampool, backend) => {
        const { holdsOnly, times } = require('./test/support/pools');
        const pool = vrampool.createPool({ backend, limit: '1GiB' });
        const all = times(256, () => pool.alloc('4MiB'));
        const kept = all.filter((buffer, i) => i % 2 === 1 || buffer.free());
        kept.forEach((buffer, i) => buffer.fill(i));
        const large = pool.alloc('500MiB');
        large.fill(200);
        const intact = holdsOnly(large, 200) && kept.every(holdsOnly);
        const { stitches, reservedBytes } = pool.stats();
        [large, ...kept].forEach((buffer) => buffer.free());
        return { intact, stitches, reservedBytes, trimmed: pool.trim() };
      },
      { args: [backend], env: standinEnv() },
    );
    expect(result).toEqual({ intact: true, stitches: 1, reservedBytes: GiB, trimmed: GiB });
  },
);

test.each([null, '256MiB'])(
  '2.51 GiB fit beside 6.25 GiB scattered over 13.91 of 15.78 GiB, with maxSplitSize %s',
  (maxSplitSize) => {
    const pool = openPool({ limit: '15.78GiB', maxSplitSize });
    const round = () => {
      const pairs = times(10, () => [pool.alloc('0.766GiB'), pool.alloc('0.625GiB')]);
      pairs.forEach(([gap]) => gap.free());
      const before = pool.stats();
      const large = pool.alloc('2.51GiB');
      [large, ...pairs.map(([, kept]) => kept)].forEach((buffer) => buffer.free());
      return before;
    };
    const first = round();
    expect(first.allocatedBytes).toBe(6.25 * GiB);
    expect(first.reservedBytes / GiB).toBeCloseTo(13.91, 1);
    const { driverCalls } = pool.stats();
    times(5, round);
    expect(pool.stats().driverCalls).toBe(driverCalls);
  },
);

test('a reserve serves with no driver call, keeps others out, and survives trim', async () => {
  const result = await inChild(
    ({ createPool }) => {
      const pool = createPool({ backend: 'cuda' });
      pool.reserve('768MiB');
      const before = pool.stats().driverCalls;
      ['300MiB', 100, '64KiB', '400MiB'].map((size) => pool.alloc(size)).forEach((b) => b.free());
      const calls = pool.stats().driverCalls - before;
      const trimmed = pool.trim();
      const other = createPool({ backend: 'cuda' });
      return [calls, trimmed, other.tryAlloc('300MiB'), other.alloc('256MiB').byteLength];
    },
    { env: standinEnv({ CUDA_STANDIN: 'capacity=1GiB' }) },
  );
  expect(result).toEqual([0, 0, null, 256 * MiB]);
});

test('with no reserve, trim after stitching gives the driver everything back', async () => {
  const result = await inChild(
    ({ createPool }) => {
      const standin = require('./test/driver/standin');
      const pool = createPool({ backend: 'cuda' });
      const all = Array.from({ length: 16 }, () => pool.alloc('4MiB'));
      const kept = all.filter((buffer, i) => i % 2 === 1 || buffer.free());
      [pool.alloc('32MiB'), ...kept].forEach((buffer) => buffer.free());
      const { stitches, deviceFreeBytes } = pool.stats();
      pool.trim();
      const afterTrim = pool.stats().deviceFreeBytes;
      pool.close();
      return [stitches, deviceFreeBytes, afterTrim, standin.leaks()];
    },
    { env: standinEnv({ CUDA_STANDIN: 'capacity=64MiB' }) },
  );
  expect(result).toEqual([1, 0, 64 * MiB, '']);
});

test.each([
  [512, 196],
  [64, 1563],
])('100,000 buffers of 2,176 bytes at %i a slab take %i slabs', (bucketsPerAlloc, slabs) => {
  const pool = openPool({ bucketsPerAlloc });
  times(100_000, () => pool.alloc(2176));
  expect(pool.stats().slabs).toBe(slabs);
});
