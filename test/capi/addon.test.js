// The example addon, allocating from the pool that JavaScript sees.
const fs = require('node:fs');
const path = require('node:path');
const { includeDir } = require('../../dist/capi');
const { env: standin } = require('../driver/standin');
const { coded } = require('../onnx/failure');
const { inChild } = require('../support/child');

const env = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '16MiB' };

test('includeDir holds the headers', () => {
  for (const name of ['vrampool.h', 'vrampool_node.h']) {
    expect(fs.existsSync(path.join(includeDir, name))).toBe(true);
  }
});

test('an addon shares the memory, limit and statistics of the shared pool', async () => {
  const result = await inChild(
    async ({ alloc, stats }) => {
      const example = require('./test/capi/connect')('host');
      const { failure } = require('./test/onnx/failure');
      const address = example.alloc(16 * 2 ** 20, 0n);
      example.fill(address, 42, 16 * 2 ** 20);
      const { tags } = stats();
      const errors = [await failure(() => alloc(1)), await failure(() => example.alloc(1, 0n))];
      example.free(address);
      errors.push(await failure(() => example.free(address)));
      const buffer = alloc('16MiB');
      errors.push(await failure(() => example.free(buffer.address)));
      const view = new Uint8Array(1);
      buffer.read(view);
      return { tags, errors, byte: view[0] };
    },
    { env },
  );
  expect(result.tags).toMatchObject({ example: { requestedBytes: 16 * 2 ** 20 } });
  expect(result.errors).toEqual([
    coded('OUT_OF_MEMORY', /example/),
    coded('OUT_OF_MEMORY', /VRAMPOOL_LIMIT/),
    coded('FREED', /0x[0-9a-f]+/),
    coded('FREED', /did not come from/),
  ]);
  expect(result.byte).toBe(42);
});

test('an addon gets the pool that init() configured', async () => {
  const bytes = await inChild(async ({ init }) => {
    const pool = await init({ backend: 'host', limit: '8MiB' });
    require('./test/capi/connect')('host').alloc(1000, 0n);
    return pool.stats().requestedBytes;
  });
  expect(bytes).toBe(1000);
});

test('a free by an addon wakes the queue', async () => {
  const result = await inChild(
    async ({ getPool }) => {
      const example = require('./test/capi/connect')('host');
      const address = example.alloc(12 * 2 ** 20, 0n);
      const waiting = getPool().acquire(['8MiB']);
      const { depth } = getPool().stats().queue;
      example.free(address);
      return [depth, (await waiting)[0].byteLength];
    },
    { env },
  );
  expect(result).toEqual([1, 8 * 2 ** 20]);
});

test('a buffer outlives the worker that allocated it', async () => {
  const live = await inChild(
    async ({ stats }) => {
      const { once } = require('node:events');
      const { Worker } = require('node:worker_threads');
      const source = `require('node:worker_threads').parentPort.postMessage(
        require('./test/capi/connect')('host').alloc(4096, 0n))`;
      const worker = new Worker(source, { eval: true });
      const [[address]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
      const before = stats().liveBuffers;
      require('./test/capi/connect')('host').free(address);
      return [before, stats().liveBuffers];
    },
    { env },
  );
  expect(live).toEqual([1, 0]);
});

test('an addon that needs CUDA gets no host pool, and only the real table is accepted', async () => {
  const errors = await inChild(
    ({ getPool }) => {
      const { failure } = require('./test/onnx/failure');
      const example = require('./build/fixtures/capi_example.node');
      const wrong = [undefined, 7n, getPool()].map((value) => () => example.connect(value, 1));
      return Promise.all([() => require('./test/capi/connect')('cuda'), ...wrong].map(failure));
    },
    { env },
  );
  expect(errors).toEqual([
    coded('CONFIG', /host backend.*VRAMPOOL_BACKEND=cuda/),
    ...Array(3).fill(coded('INVALID_ARGUMENT', /getApi\(\)/)),
  ]);
});

test('a stream made in JavaScript orders the addon’s memory without a wait for the device', async () => {
  const result = await inChild(
    ({ getPool }) => {
      const example = require('./test/capi/connect')('cuda');
      const standin = require('./test/driver/standin');
      const streams = [getPool().createStream(), getPool().createStream()];
      const before = standin.calls('cuCtxSynchronize');
      const addresses = streams.map((stream, value) => {
        const byteLength = 16 * 2 ** 20;
        const buffer = { address: example.alloc(byteLength, stream.handle), byteLength };
        standin.hold(stream);
        standin.launchWrite(stream, buffer, value);
        standin.launchCheck(stream, buffer, value);
        example.free(buffer.address);
        return buffer.address;
      });
      const waits = standin.calls('cuCtxSynchronize') - before;
      streams[1].synchronize();
      return { same: addresses[0] === addresses[1], waits };
    },
    { env: { ...standin(), VRAMPOOL_LIMIT: '16MiB' } },
  );
  expect(result).toEqual({ same: true, waits: 0 });
});
