// The real onnxruntime-node, in worker threads and at exit.
const { inChild, runScript } = require('../support/child');

const env = { VRAMPOOL_BACKEND: 'host' };

test('workers attach together, share one pool, and leave nothing when terminated', async () => {
  const result = await inChild(
    async ({ stats }) => {
      const { startWorker } = require('./test/onnx/worker');
      const rounds = [];
      for (let round = 0; round < 3; round++) {
        const started = await Promise.all([1, 2, 3].map(startWorker));
        const live = stats().tags.onnxruntime.liveBuffers;
        await Promise.all(started.map(({ worker }) => worker.terminate()));
        rounds.push({
          digests: started.map(({ digest }) => digest),
          live,
          left: stats().liveBuffers,
        });
      }
      const { open, run } = require('./test/onnx/kit');
      return { rounds, stock: await run(await open(), 16) };
    },
    { env },
  );
  const { live } = result.rounds[0];
  expect(live).toBeGreaterThan(0);
  expect(result.rounds).toEqual(
    Array(3).fill({ digests: Array(3).fill(result.stock), live, left: 0 }),
  );
});

describe.each(['here and in workers', 'in workers only'])('with sessions alive %s', (where) => {
  test.each([
    ['runs out of work', 0],
    ['calls exit', 0],
    ['throws', 1],
  ])('the process ends cleanly when it %s', async (ending, status) => {
    const result = await runScript(
      async (_, where, ending) => {
        if (where !== 'in workers only') {
          const { attachOnnxRuntime, open, run } = require('./test/onnx/kit');
          globalThis.session = await open(attachOnnxRuntime());
          await run(globalThis.session, 4);
        }
        const { startWorker } = require('./test/onnx/worker');
        for (const { worker } of await Promise.all([1, 2].map(startWorker))) worker.unref();
        if (ending === 'calls exit') process.exit(0);
        if (ending === 'throws') throw new Error('on purpose');
      },
      { args: [where, ending], env },
    );
    expect(result).toMatchObject({ status, signal: null });
    expect(result.stderr).toMatch(status === 0 ? /^$/ : /on purpose/);
  });
});
