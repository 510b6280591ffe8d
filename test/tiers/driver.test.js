const { env } = require('../driver/standin');
const { inChild } = require('../support/child');

// A child that ends with misuse logged fails, as does one whose scenario throws.
function run(name, args = [], settings = {}, variables = {}) {
  const call = (_, name, args) => require('./test/tiers/scenarios')[name](...args);
  return inChild(call, { args: [name, args], env: { ...env(settings), ...variables } });
}

describe.each([
  ['the declared stream', true],
  ['a stream that the store was not told of', false],
])('kernels on %s', (_, declared) => {
  test.each([{}, { seed: 1 }, { seed: 2 }])('never race and lose nothing, with %j', (settings) =>
    run('kernelsInOrder', [declared], settings),
  );
});

test('copies overlap later kernels, and survive the closing of their stream', () =>
  run('copiesOverlapKernels'));

test.each([
  ['*', 1],
  ['cuMemHostAlloc', 2],
])('nothing is lost when any one call of %s fails with %p', async (name, code) => {
  const failures = await run('failEveryCall', [name, code]);
  if (name === '*') expect(failures).toBeGreaterThan(10);
});

test('unchanged tensors can still be read after a device fault', async () => {
  expect(await run('deviceFault')).toEqual([1, 2]);
});

test('says so when the system refuses pinned memory', async () => {
  const error = await run('pinnedMemoryRefused', [], { pinnedCapacity: 8192 });
  expect(error).toEqual({ reason: 'device', message: expect.stringMatching(/refused pinned/) });
});

test.each(['store', 'pool'])('closing the %s at any stage of a move leaks nothing', (which) =>
  run('closeAtEveryStage', [which]),
);

test.each([
  ['the shared pool', true],
  ['its own pool', false],
])('a worker that is terminated mid-copy leaves nothing in %s', async (_, shared) => {
  const variables = { VRAMPOOL_BACKEND: 'cuda', VRAMPOOL_LIMIT: '8MiB' };
  const { liveBuffers, leaks } = await run('terminateWorkers', [shared], {}, variables);
  expect(liveBuffers).toBe(0);
  expect(leaks).not.toMatch(/pinned/);
});
