// What every backend and layout must do. Each case gets `open(options)`, which makes such a pool.
const assert = require('node:assert/strict');
const { randomBytes } = require('node:crypto');
const fc = require('fast-check');
const {
  MiB,
  closePools,
  coded,
  holdsOnly,
  openPool,
  overlap,
  thrownBy,
  times,
} = require('../support/pools');

const everywhere = {
  'gives aligned buffers that do not overlap'(open) {
    const pool = open();
    const buffers = [1, 255, 256, 4097, MiB, MiB + 1, 5 * MiB].map((size) => pool.alloc(size));
    for (const [i, buffer] of buffers.entries()) {
      assert.equal(buffer.address % 256n, 0n);
      assert.ok(buffers.slice(0, i).every((other) => !overlap(buffer, other)));
    }
  },

  'counts requested, allocated and peak bytes, by tag too'(open) {
    const pool = open();
    const big = pool.alloc('3MiB', { tag: 'kv' });
    pool.alloc(100, { tag: 'kv' });
    pool.alloc(257);
    pool.free(big);
    const stats = pool.stats();
    assert.deepEqual(
      [stats.requestedBytes, stats.allocatedBytes, stats.liveBuffers, stats.peakRequestedBytes],
      [357, 768, 2, 3 * MiB + 357],
    );
    assert.deepEqual(stats.tags, {
      kv: { requestedBytes: 100, allocatedBytes: 256, liveBuffers: 1, limitBytes: null },
    });
    assert.equal(stats.fault, null);
    pool.resetPeaks();
    assert.equal(pool.stats().peakAllocatedBytes, 768);
  },

  'reuses freed memory with no driver call'(open) {
    const pool = open();
    const round = () => [300, 70_000, 9 * MiB].map((n) => pool.alloc(n)).forEach((b) => b.free());
    round();
    const { driverCalls } = pool.stats();
    times(20, round);
    assert.equal(pool.stats().driverCalls, driverCalls);
  },

  'refuses past the limit, says why, and goes on'(open) {
    const pool = open();
    const held = pool.alloc('48MiB', { tag: 'weights' });
    assert.equal(pool.tryAlloc('32MiB'), null);
    const error = thrownBy(() => pool.alloc('32MiB'));
    assert.deepEqual(
      [error.code, error.reason, error.requestedBytes, error.allocatedBytes, error.limitBytes],
      ['ERR_VRAMPOOL_OUT_OF_MEMORY', 'limit', 32 * MiB, 48 * MiB, 64 * MiB],
    );
    assert.match(error.message, /32 MiB[^]*weights/);
    held.free();
    assert.equal(pool.alloc('64MiB').byteLength, 64 * MiB);
  },

  async 'keeps its reserve through trim, and gives back the rest'(open) {
    const pool = open({ reserve: '8MiB' });
    assert.equal(pool.stats().reservedBytes, 8 * MiB);
    await pool.reserveAsync('16MiB');
    pool.alloc('40MiB').free();
    const before = pool.stats().reservedBytes;
    assert.equal(pool.trim(), before - pool.stats().reservedBytes);
    assert.equal(pool.stats().reservedBytes, 16 * MiB);
  },

  'gives empty buffers that cost nothing'(open) {
    const pool = open();
    const empty = pool.alloc(0);
    assert.deepEqual([empty.byteLength, empty.address, pool.stats().reservedBytes], [0, 0n, 0]);
    empty.free();
    assert.throws(() => empty.free(), coded('FREED'));
  },

  'shares its memory between streams'(open) {
    const pool = open();
    const [a, b] = [pool.createStream(), pool.createStream()];
    const first = pool.alloc('64MiB', { stream: a });
    first.usedOn(b);
    first.free();
    const second = pool.alloc('64MiB', { stream: b });
    b.close();
    second.free();
    assert.equal(pool.alloc('64MiB').byteLength, 64 * MiB);
  },

  async 'makes acquire and admit wait for a free'(open) {
    const pool = open();
    const held = pool.alloc('64MiB');
    const acquired = pool.acquire(['24MiB', '24MiB']);
    const admitted = pool.admit('32MiB', (scope) => scope.alloc('32MiB').byteLength);
    assert.equal(pool.stats().queue.depth, 2);
    held.free();
    for (const buffer of await acquired) buffer.free();
    assert.equal(await admitted, 32 * MiB);
    assert.equal(pool.stats().allocatedBytes, 0);
  },

  'has a snapshot that tiles what it holds'(open) {
    const pool = open();
    const buffers = [100, 5000, 2 * MiB, 7 * MiB].map((size) => pool.alloc(size));
    buffers[2].free();
    const { segments } = pool.snapshot();
    const sum = (list, field) => list.reduce((total, item) => total + item[field], 0);
    assert.equal(sum(segments, 'total_size'), pool.stats().reservedBytes);
    assert.equal(sum(segments, 'requested_size'), pool.stats().requestedBytes);
    for (const segment of segments) assert.equal(sum(segment.blocks, 'size'), segment.total_size);
  },

  'keeps buffers apart and intact under random use'(open, holdsData) {
    const size = fc.oneof(fc.nat(4096), fc.nat(MiB), fc.nat(6 * MiB));
    const step = fc.record({ op: fc.nat(9), size, pick: fc.nat() });
    const run = (steps) => {
      const pool = open({ limit: '32MiB' });
      const streams = [undefined, pool.createStream()];
      const live = [];
      const release = ({ buffer, byte }) => {
        assert.ok(!holdsData || holdsOnly(buffer, byte));
        buffer.free();
      };
      for (const { op, size, pick } of steps) {
        if (op === 0) pool.trim();
        else if (op < 4) live.splice(pick % (live.length || 1), 1).forEach(release);
        else {
          const buffer = pool.tryAlloc(size, { stream: streams[op % 2] });
          if (!buffer) continue;
          assert.ok(live.every((other) => !overlap(buffer, other.buffer)));
          if (holdsData) buffer.fill(pick % 256);
          live.push({ buffer, byte: pick % 256 });
        }
        pool.validate();
        const requested = live.reduce((sum, { buffer }) => sum + buffer.byteLength, 0);
        assert.equal(pool.stats().requestedBytes, requested);
      }
      live.forEach(release);
      pool.close();
    };
    const steps = fc.array(step, { minLength: 60, maxLength: 60 });
    fc.assert(fc.property(steps, run), { seed: 1, numRuns: 4, endOnFailure: true });
  },
};

const withData = {
  'reads back what was written, through any kind of view'(open) {
    const buffer = open().alloc(64);
    buffer.fill(0);
    buffer.write(new Float32Array([9, 1.5, -2]).subarray(1), 8);
    assert.deepEqual([...buffer.read(new Float32Array(4))], [0, 0, 1.5, -2]);
    assert.equal(buffer.read(new DataView(new ArrayBuffer(8), 4), 12).getFloat32(0, true), -2);
    buffer.write(new Uint8Array(0), 64);
  },

  'copies between buffers on different streams'(open) {
    const pool = open();
    const [from, to] = [pool.alloc(8, { stream: pool.createStream() }), pool.alloc(12)];
    from.write(Buffer.from('abcdefgh'));
    to.fill(0x2e);
    to.copyFrom(from, 2);
    to.copyFrom(from, 0, 6, 1);
    from.fill(0);
    assert.equal(to.read(Buffer.alloc(12)).toString(), 'g.abcdefgh..');
  },

  'refuses copies out of bounds, and changes nothing'(open) {
    const pool = open();
    const [buffer, larger] = [pool.alloc(100), pool.alloc(101)];
    buffer.fill(7);
    for (const copy of [
      () => buffer.write(new Uint8Array(101)),
      () => buffer.write(new Uint8Array(1), 100),
      () => buffer.read(new Uint8Array(2), 2 ** 53 - 1),
      () => buffer.copyFrom(larger),
      () => buffer.copyFrom(larger, 0, 102),
      () => buffer.copyFrom(buffer, 1, 0, 50),
    ]) {
      assert.throws(copy, coded('INVALID_ARGUMENT'));
    }
    assert.ok(holdsOnly(buffer, 7));
  },

  async 'runs asynchronous copies in call order'(open) {
    const buffer = open().alloc('4MiB');
    const data = randomBytes(4 * MiB);
    const [, before, , after] = await Promise.all([
      buffer.writeAsync(data),
      buffer.readAsync(Buffer.alloc(4 * MiB)),
      buffer.writeAsync(Buffer.from('late')),
      buffer.readAsync(Buffer.alloc(4)),
    ]);
    assert.ok(before.equals(data));
    assert.equal(after.toString(), 'late');
  },

  async 'recycles a buffer freed during a copy only after the copy'(open) {
    const pool = open({ limit: '16MiB' });
    const buffer = pool.alloc('8MiB');
    buffer.fill(1);
    const reads = times(2, () => buffer.readAsync(Buffer.alloc(8 * MiB)));
    buffer.free();
    // The second read cannot start before this tick ends.
    assert.equal(pool.stats().deferredBytes, 8 * MiB);
    const other = pool.alloc('8MiB');
    other.fill(2);
    const waiter = pool.acquire(['8MiB']);
    for (const data of await Promise.all(reads)) assert.ok(data.equals(Buffer.alloc(8 * MiB, 1)));
    await waiter;
    assert.equal(pool.stats().deferredBytes, 0);
  },
};

const withoutData = {
  async 'refuses to read or write'(open) {
    const buffer = open().alloc(8);
    assert.throws(() => buffer.write(new Uint8Array(8)), coded('INVALID_ARGUMENT', /simulated/));
    assert.throws(() => buffer.fill(0), coded('INVALID_ARGUMENT'));
    await assert.rejects(buffer.readAsync(new Uint8Array(8)), coded('INVALID_ARGUMENT'));
  },
};

const casesFor = (backend) => ({
  ...everywhere,
  ...(backend === 'simulated' ? withoutData : withData),
});

/** By name, 'passed' or the failure. */
async function runCases(backend, layout) {
  const open = (options) => openPool({ backend, layout, limit: '64MiB', ...options });
  const results = {};
  for (const [name, run] of Object.entries(casesFor(backend))) {
    try {
      await run(open, backend !== 'simulated');
      closePools();
      results[name] = 'passed';
    } catch (error) {
      results[name] = `${error.stack}\n${error.cause?.stack ?? ''}`;
    }
  }
  return results;
}

module.exports = { casesFor, runCases };
