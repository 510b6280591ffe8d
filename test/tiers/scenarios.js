// What driver.test.js runs in a child process, on the stand-in driver.
const assert = require('node:assert/strict');
const { getPool } = require('../..');
const standin = require('../driver/standin');
const { closePools, turn } = require('../support/pools');
const { startWorker } = require('../support/workers');
const { byteOf, checkLedger, onDevice, openStore, settled, touch } = require('./support');

const SMALL = 4096;
const CODES = /^ERR_VRAMPOOL_(DRIVER|OUT_OF_MEMORY)$/;

/** A store with room for two small tensors, and the stream that its kernels run on. */
async function openOnGpu(keys, { declared = true, ...options } = {}) {
  let stream;
  const optionsFor = (pool) => {
    stream = pool.createStream();
    return { deviceLimit: 2 * SMALL, ...options, ...(declared && { stream }) };
  };
  const { pool, store } = await openStore('', 1, optionsFor, { backend: 'cuda' });
  for (const [i, key] of [...keys].entries()) await store.add(key, Buffer.alloc(SMALL, i + 1));
  return { pool, store, stream };
}

function requireClean() {
  closePools();
  assert.deepEqual([standin.misuse(), standin.leaks()].flat().filter(Boolean), []);
}

/** Kernels that nobody waits for check and change each tensor, pass after pass. */
async function kernelsInOrder(declared) {
  const keys = [...'abcde'];
  const { pool, store, stream } = await openOnGpu(keys, { declared });
  const bytes = keys.map((_, i) => i + 1);
  const pass = async () => {
    for (const [i, key] of keys.entries()) {
      const readOnly = i % 2 === 0;
      const run = ([tensor]) => {
        standin.launchCheck(stream, tensor, bytes[i]);
        if (!readOnly) standin.launchWrite(stream, tensor, (bytes[i] += 10));
        const scratch = pool.alloc(SMALL, { stream });
        standin.launchWrite(stream, scratch, 0);
        scratch.free();
      };
      await store.use([key], run, { readOnly });
    }
  };
  await pass();
  await store.warmUp(pass);
  for (let i = 0; i < 4; i++) await pass();
  await store.use(['b'], async ([b]) => {
    standin.launchWrite(stream, b, 200);
    assert.equal(b.read(Buffer.alloc(1))[0], 200);
    standin.launchWrite(stream, b, 201);
    assert.equal(await byteOf(store, 'b'), 201);
    standin.launchWrite(stream, b, 202);
    b.write(Buffer.alloc(SMALL, bytes[1]));
  });
  for (const [i, key] of keys.entries()) assert.equal(await byteOf(store, key), bytes[i]);

  await store.add('zeros', SMALL);
  await store.use(['zeros'], ([zeros]) => standin.launchCheck(stream, zeros, 0));
  await store.delete('zeros');
  await store.use(['a'], ([a]) => standin.launchWrite(stream, a, 1));
  store.close();
  pool.alloc('2MiB').fill(9);
  requireClean();
}

/** An eviction waits for the victim's kernels, and not for those queued since. */
async function copiesOverlapKernels() {
  const { store, stream } = await openOnGpu('abc');
  await store.use(['a'], ([a]) => standin.launchWrite(stream, a, 7));
  await store.use(['b'], ([b]) => standin.launchWrite(stream, b, 8));
  await touch(store, 'c');
  assert.equal(onDevice(store, 'abc'), 'bc');
  assert.ok(standin.queued(stream) > 0);
  assert.equal(await byteOf(store, 'a'), 7);

  await store.use(['b'], ([b]) => {
    standin.launchWrite(stream, b, 9);
    stream.close();
  });
  await store.evict();
  assert.equal(await byteOf(store, 'b'), 9);
  requireClean();
}

/** Fails the first, second, ... call of `name` in one workload. Gives how many failures showed. */
async function failEveryCall(name, code) {
  let failures = 0;
  for (let nth = 1; ; nth++) {
    const { pool, store, stream } = await openOnGpu('abc', { hostLimit: 3 * SMALL });
    const bytes = { a: 1, b: 2, c: 3 };
    const attempt = (promise) =>
      promise.catch((error) => {
        assert.match(String(error.code), CODES, error.stack);
        failures++;
      });
    const change = (key) =>
      store.use([key], ([tensor]) => standin.launchWrite(stream, tensor, (bytes[key] += 10)));
    const pass = async () => {
      for (const key of 'abc') await attempt(key === 'b' ? touch(store, key) : change(key));
    };
    const before = standin.calls(name);
    standin.fail(name, nth, code);
    await attempt(store.add('d', Buffer.alloc(SMALL, 4)).then(() => (bytes.d = 4)));
    await attempt(store.warmUp(pass));
    await pass();
    await settled(store);
    const reached = standin.calls(name) - before >= nth;
    standin.clearFailures();

    // A driver that cannot leave its context is beyond use, and only the host tier can answer.
    const faulted = pool.stats().fault !== null;
    checkLedger(pool, store, 'abcd');
    for (const [key, byte] of Object.entries(bytes)) {
      if (!faulted) await touch(store, key);
      if (!faulted || store.status(key).tier === 'host')
        assert.equal(await byteOf(store, key), byte);
    }
    requireClean();
    if (!reached) return failures;
  }
}

async function deviceFault() {
  const { store } = await openOnGpu('abc');
  await touch(store, 'a');
  standin.faultDevice();
  await assert.rejects(touch(store, 'b'), (error) => CODES.test(error.code));
  const bytes = [await byteOf(store, 'a'), await byteOf(store, 'b')];
  closePools();
  return bytes;
}

async function pinnedMemoryRefused() {
  const { store } = await openOnGpu('abcd');
  const { reason, message } = await store.add('e', Buffer.alloc(SMALL)).catch((error) => error);
  for (const [i, key] of [...'abcd'].entries()) assert.equal(await byteOf(store, key), i + 1);
  requireClean();
  return { reason, message };
}

/** Closes after 0, 1, 2, ... turns of the event loop, so at each stage of the moves. */
async function closeAtEveryStage(which) {
  for (let turns = 0; turns < 40; turns++) {
    const opened = await openOnGpu('abc', { hostLimit: 3 * SMALL });
    const { store, stream } = opened;
    const change = (key) => store.use([key], ([tensor]) => standin.launchWrite(stream, tensor, 5));
    const calls = [store.add('d', Buffer.alloc(SMALL)), ...[...'abcdab'].map(change)];
    const results = Promise.allSettled([...calls, store.read('c', Buffer.alloc(1)), store.evict()]);
    for (let i = 0; i < turns; i++) await new Promise(setImmediate);
    opened[which].close();
    for (const { reason } of await results) {
      if (reason) assert.equal(reason.code, 'ERR_VRAMPOOL_CLOSED', reason.stack);
    }
    await settled(store).catch(() => {});
    if (which === 'store') assert.equal(opened.pool.stats().liveBuffers, 0);
    requireClean();
  }
}

/** Gives what is left of workers that were terminated with copies and kernels under way. */
async function terminateWorkers(shared) {
  const pool = getPool();
  for (let round = 0; round < 4; round++) {
    const worker = startWorker(
      async (vrampool, shared, uses) => {
        const standin = require('./test/driver/standin');
        const pool = shared ? vrampool.getPool() : vrampool.createPool();
        const stream = pool.createStream();
        const store = pool.createTieredStore({ stream, deviceLimit: '4MiB' });
        for (const key of 'abc') await store.add(key, Buffer.alloc(2 ** 21, 1));
        for (let i = 0; ; i++) {
          const use = store.use(['abc'[i % 3]], ([t]) => standin.launchWrite(stream, t, i % 256));
          if (i === uses) send('copying'); // eslint-disable-line no-undef
          await use;
        }
      },
      shared,
      2 * round,
    );
    await worker.next();
    await worker.terminate();
    await turn();
    pool.scope((scope) => scope.alloc(pool.config.limit).fill(3));
  }
  return { liveBuffers: pool.stats().liveBuffers, leaks: String(standin.leaks()) };
}

module.exports = {
  closeAtEveryStage,
  copiesOverlapKernels,
  deviceFault,
  failEveryCall,
  kernelsInOrder,
  pinnedMemoryRefused,
  terminateWorkers,
};
