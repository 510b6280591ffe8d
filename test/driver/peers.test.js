// A pool beside GPUs that claim peer access and are then refused it.
const { inChild } = require('../support/child');
const { env } = require('./standin');

/** Puts a model to sleep and wakes it, then has each GPU in `peers` write its buffer. */
async function sleepAndShare(vrampool, later, peers) {
  const standin = require('./test/driver/standin');
  const warnings = [];
  process.on('warning', ({ message }) => warnings.push(message));
  const pool = vrampool.createPool({ backend: 'cuda' });
  standin.configure(later);
  const model = require('vrampool/models').defineModel('m', {
    pool,
    load: () => pool.alloc('8MiB'),
  });
  await model.wake();
  await model.sleep();
  const { state } = model;
  const grants = standin.calls('cuMemSetAccess');
  const written = await model.use((buffer) =>
    peers.map((peer) => {
      const stream = standin.createStream(peer);
      standin.launchWrite(stream, buffer, peer);
      standin.synchronize(stream);
      standin.destroyStream(stream);
      return standin.peek(buffer.address, 1)[0];
    }),
  );
  await new Promise(setImmediate);
  const grantsToWake = standin.calls('cuMemSetAccess') - grants;
  return { layout: pool.config.layout, state, written, grantsToWake, warnings };
}

test.each([
  ['from the start', { failingPeers: 2 }, {}, /INVALID_DEVICE/],
  ['for lack of memory', { failingPeers: 2, peerError: 2 }, {}, /OUT_OF_MEMORY/],
  ['once the pool is open', {}, { failingPeers: 2 }, /INVALID_DEVICE/],
  ['when it is asked about', { fail: 'cuDeviceCanAccessPeer:1:999' }, {}, /CanAccessPeer/],
])('a peer that fails %s is left out, with one warning', async (_, driver, later, cause) => {
  const run = (settings, change) =>
    inChild(sleepAndShare, { args: [change, [2]], env: env({ devices: 3, ...settings }) });
  const [healthy, result] = await Promise.all([run({}, {}), run(driver, later)]);
  expect(healthy).toMatchObject({ layout: 'pages', state: 'asleep', written: [2], warnings: [] });
  expect(result).toEqual({ ...healthy, warnings: [expect.stringMatching(/^GPU 1 .* peer/)] });
  expect(result.warnings[0]).toMatch(cause);
});
