// ONNX Runtime's genuine CUDA provider, on the stand-in CUDA libraries. scripts/check/onnx-cuda.sh
// installs it and runs this file. The provider itself waits for the device as each session is made.
const fs = require('node:fs');
const path = require('node:path');
const { encoderModel } = require('../onnx/model');
const { runNode } = require('../support/child');
const { MiB } = require('./cuda-kit');
const { ONNX_CUDA_PACKAGES, describeProvider, withProvider } = require('./cuda-onnx-kit');

const OUT_OF_MEMORY = 'ERR_VRAMPOOL_OUT_OF_MEMORY';
const WEIGHTS = 22 * MiB;
/** Holds one session at work, and not two. */
const ONE_SESSION = '40MiB';

describeProvider('ONNX Runtime’s CUDA provider', () => {
  const { env, run } = withProvider((folder) => {
    for (const [seed, name] of ['first', 'second'].entries()) {
      const model = encoderModel({ width: 512, layers: 2, seed });
      fs.writeFileSync(path.join(folder, `${name}.onnx`), model);
    }
  });

  test('weights and activations are counted, and nothing else is on the device', async () => {
    const result = await run(async (child) => {
      const { openSession, runBatch, standin, stats, vrampool, warnings } = child;
      const session = await openSession('first');
      for (const batch of [1, 16, 4]) await runBatch(session, batch);
      const busy = { stats: stats(), device: standin.counts() };
      await session.release();
      await new Promise((resolve) => setTimeout(resolve, 50));
      await vrampool.getPool().trim();
      return { ...busy, after: { stats: stats(), device: standin.counts() }, warnings };
    });
    const [model, ...others] = Object.values(result.stats.models);
    expect([model.residentBytes, model.runningBytes, others]).toEqual([WEIGHTS, 0, []]);
    expect(model.budgetBytes).toBeGreaterThan(4 * MiB);
    expect(result.device.usedBytes).toBe(result.stats.reservedBytes);
    expect(result.device).toMatchObject({ segments: 0, calls: { cuCtxSynchronize: 1 } });
    expect(result.after.stats.models).toEqual({});
    expect(result.after.device).toMatchObject({ usedBytes: 0, mappings: 0, handles: 0 });
    expect(result.warnings).toEqual([]);
  });

  test.each([
    ['the flag', true],
    ['defineModel', false],
  ])(
    'sessions take turns with %s, keep their bytes and never wait for the device',
    async (_, flag) => {
      const result = await run(
        async (
          { openSession, runBatch, loadOrt, buffersOf, modelNamed, standin, stats, warnings },
          flag,
        ) => {
          loadOrt();
          const { attachOnnxRuntime } = require('vrampool/onnx');
          const { defineModel } = require('vrampool/models');
          const runs = {};
          const before = {};
          for (const name of ['first', 'second']) {
            if (flag) {
              const session = await openSession(name);
              runs[name] = (batch) => runBatch(session, batch);
            } else {
              const model = defineModel(name, {
                load: () => openSession(name, attachOnnxRuntime()),
              });
              runs[name] = (batch) => model.use((session) => runBatch(session, batch));
            }
            await runs[name](8);
            before[name] = buffersOf(name);
          }
          const whileAsleep = modelNamed('first');
          const waitsBefore = standin.calls('cuCtxSynchronize');
          const after = {};
          for (const batch of [1, 8, 3]) {
            for (const name of ['first', 'second']) {
              await runs[name](batch);
              after[name] = buffersOf(name);
            }
          }
          const waits = standin.calls('cuCtxSynchronize') - waitsBefore;
          return { before, after, whileAsleep, waits, stats: stats(), warnings };
        },
        { flag, args: [flag], limit: ONE_SESSION },
      );
      expect(result.before.first).toHaveLength(10);
      expect(result).toMatchObject({ after: result.before, waits: 0, warnings: [] });
      const { state, residentBytes, savedBytes } = result.whileAsleep;
      expect([state, residentBytes + savedBytes]).toEqual(['asleep', WEIGHTS]);
      // Only the pages that the other lacked have left.
      expect(Math.min(residentBytes, savedBytes)).toBeGreaterThan(0);
      expect(Object.values(result.stats.models).map(({ wakes }) => wakes)).toEqual([3, 3]);
      expect(result.stats.peakReservedBytes).toBeLessThanOrEqual(result.stats.limitBytes);
    },
  );

  test('sessions that are both awake share their activations with no wait', async () => {
    const result = await run(async ({ openSession, runBatch, standin, stats }) => {
      const sessions = [await openSession('first'), await openSession('second')];
      const figures = () => [standin.calls('cuCtxSynchronize'), stats().reservedBytes];
      await runBatch(sessions[0], 16);
      const before = figures();
      for (const i of [1, 0, 1, 0]) await runBatch(sessions[i], 16);
      return { before, after: figures() };
    });
    expect(result.after).toEqual(result.before);
  });

  test('a refused session or run is our error, leaks nothing and can be asked for again', async () => {
    const result = await run(
      async ({ openSession, runBatch, loadOrt, failureOf, stats, vrampool }) => {
        loadOrt().env.logLevel = 'fatal';
        const refusals = [
          await failureOf(openSession('first')),
          await failureOf(openSession('first')),
        ];
        const leaked = [stats().allocatedBytes];
        await vrampool.getPool().setLimit('40MiB');
        const session = await openSession('first');
        for (let i = 0; i < 2; i++) refusals.push(await failureOf(runBatch(session, 128)));
        await runBatch(session, 2);
        leaked.push(stats().allocatedBytes);
        await vrampool.getPool().setLimit('256MiB');
        await runBatch(session, 128);
        return { refusals, leaked };
      },
      { limit: '16MiB' },
    );
    expect(result).toEqual({ refusals: Array(4).fill(OUT_OF_MEMORY), leaked: [0, WEIGHTS] });
  });

  test('a run that needs an idle session’s room takes it, with no refusal and no wait', async () => {
    const result = await run(
      async ({ openSession, runBatch, loadOrt, standin, stats }) => {
        loadOrt().env.logLevel = 'fatal';
        const sessions = [await openSession('first'), await openSession('second')];
        const rounds = [];
        for (let round = 0; round < 4; round++) {
          for (const session of sessions) await runBatch(session, 48);
          const waits = standin.calls('cuCtxSynchronize');
          rounds.push({ waits, refusals: stats().outOfMemoryErrors });
        }
        return rounds;
      },
      { limit: '64MiB' },
    );
    expect(result).toEqual(Array(4).fill({ waits: result[0].waits, refusals: 0 }));
  });

  test('a chat’s graph captures survive two sessions that take turns and are refused', async () => {
    const { models, overdraftBytes, failures, captures } = await run(
      async ({
        getLlama,
        openChat,
        decode,
        openSession,
        runBatch,
        loadOrt,
        failureOf,
        standin,
        stats,
      }) => {
        loadOrt().env.logLevel = 'fatal';
        const sessions = [await openSession('first'), await openSession('second')];
        const { sequence } = await openChat(await getLlama(), 'chat');
        const repeat = async (work) => {
          for (let i = 1; i <= 24; i++) await work(i);
        };
        const failures = [];
        const request = async (session, i) =>
          failures.push(await failureOf(runBatch(session, i % 6 ? i : 300)));
        await Promise.all([
          repeat((i) => decode(sequence, 1 + (i % 3), 4)),
          ...sessions.map((session) => repeat((i) => request(session, i))),
        ]);
        return { ...stats(), failures, captures: standin.calls('cuStreamBeginCapture') };
      },
      { limit: '80MiB' },
    );
    expect(Object.keys(models)).toHaveLength(3);
    expect(Object.values(models).some(({ wakes }) => wakes > 0)).toBe(true);
    expect(failures.filter(Boolean)).toEqual(Array(8).fill(OUT_OF_MEMORY));
    expect(captures).toBeGreaterThan(0);
    expect(overdraftBytes).toBe(0);
  });

  test('a session on another GPU gets one warning, and runs as it would without us', async () => {
    const result = await run(
      async ({ openSession, runBatch, stats, warnings }) => {
        const options = { executionProviders: [{ name: 'cuda', deviceId: 1 }] };
        for (let i = 0; i < 2; i++) await runBatch(await openSession('first', options), 2);
        const outside = stats().peakAllocatedBytes;
        const served = await openSession('second');
        // The pool's allocator is registered by now.
        await runBatch(await openSession('first', options), 2);
        await runBatch(served, 2);
        return { warnings, outside, inside: stats().allocatedBytes };
      },
      { driver: { devices: 2 } },
    );
    const warnings = [expect.stringMatching(/first\.onnx.*GPU 1, and the pool is on GPU 0/)];
    expect(result).toEqual({ warnings, outside: 0, inside: WEIGHTS });
  });

  test('the program for a real card runs as far as it can without kernels', async () => {
    const args = ['--turns=4', '--timed=8', `--onnx-packages=${ONNX_CUDA_PACKAGES}`];
    const { status, stdout } = await runNode(['test/runtimes/on-gpu.js', ...args], { env: env() });
    const { checks, speeds } = JSON.parse(stdout);
    expect({ status, checks, speeds: speeds?.map(({ of }) => of) }).toEqual({
      status: 0,
      checks: { sameOutputs: null, allInPool: true, sleptEveryTurn: true, withinLimit: true },
      speeds: ['tokens', 'tokens', 'sequences'],
    });
  });
});
