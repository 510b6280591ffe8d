// The published CUDA builds of node-llama-cpp, on the stand-in CUDA libraries.
const path = require('node:path');
const { runNode } = require('../support/child');
const { LLAMA_CUDA, MiB, onStandins } = require('./cuda-kit');
const { writeLlama, writeLora } = require('./gguf');

const OUT_OF_MEMORY = 'ERR_VRAMPOOL_OUT_OF_MEMORY';
/** Holds one chat of 25 MiB of weights and 4 MiB of KV cache, and not two. */
const ONE_CHAT = '52MiB';

function writeModels(folder) {
  writeLlama(path.join(folder, 'first.gguf'), { contextLength: 32768 });
  writeLlama(path.join(folder, 'second.gguf'), { seed: 2, contextLength: 32768 });
  writeLlama(path.join(folder, 'large.gguf'), { layers: 24 });
  writeLora(path.join(folder, 'lora.gguf'));
}

(process.arch === 'x64' ? describe : describe.skip)('node-llama-cpp for CUDA', () => {
  const { env, run } = onStandins((folder) => {
    writeModels(folder);
    return [LLAMA_CUDA[13]];
  });

  test('weights, caches and scratch are counted, and nothing else is on the device', async () => {
    const chat = async (
      { getLlama, openChat, decode, standin, stats, vrampool, warnings },
      flag,
    ) => {
      const { model, sequence } = await openChat(await getLlama(), 'first');
      await decode(sequence, 100, 4);
      const { usedBytes, calls } = standin.counts();
      const busy = { usedBytes, calls, stats: flag && stats() };
      await model.dispose();
      if (flag) await vrampool.getPool().trim();
      return { ...busy, after: standin.counts(), statsAfter: flag && stats(), warnings };
    };
    const stock = await run(chat, { flag: false, args: [false] });
    const ours = await run(chat, { args: [true] });
    expect(stock.calls.cuMemCreate).toBeGreaterThan(0);
    expect(ours.stats.requestedBytes).toBe(stock.usedBytes);
    expect(ours.usedBytes).toBe(ours.stats.reservedBytes);
    const [model, ...others] = Object.values(ours.stats.models);
    expect([model.residentBytes, others]).toEqual([ours.stats.allocatedBytes, []]);
    expect(ours.calls).toMatchObject({ cuMemAlloc: 0, cuCtxSynchronize: 0 });
    expect(ours.calls.cuGraphLaunch).toBe(stock.calls.cuGraphLaunch);
    expect(ours.after).toMatchObject({ usedBytes: 0, mappings: 0, handles: 0, pinnedBytes: 0 });
    expect(ours.statsAfter).toMatchObject({ liveBuffers: 0, reservedBytes: 0 });
    expect(ours.warnings).toEqual([]);
  });

  test('two chats take turns at every token, and keep their bytes and graphs', async () => {
    const result = await run(
      async (child) => {
        const { getLlama, openChat, decode, fillCache, stateOf, buffersOf, standin } = child;
        const llama = await getLlama();
        const chats = [];
        for (const name of ['first', 'second']) {
          const { sequence } = await openChat(llama, name);
          await decode(sequence, 100, 3);
          const state = await fillCache(sequence);
          chats.push({ name, sequence, before: { state, buffers: buffersOf(name) } });
        }
        const whileAsleep = buffersOf('first');
        for (const chat of chats) {
          chat.after = { state: await stateOf(chat.sequence), buffers: buffersOf(chat.name) };
        }
        const captures = standin.calls('cuStreamBeginCapture');
        const launches = standin.calls('cuGraphLaunch');
        let mostUsed = 0;
        for (let turn = 0; turn < 6; turn++) {
          for (const { sequence } of chats) await decode(sequence, 1);
          mostUsed = Math.max(mostUsed, standin.counts().usedBytes);
        }
        return {
          chats: chats.map(({ before, after }) => ({ before, after })),
          ...{ whileAsleep, mostUsed, stats: child.stats(), warnings: child.warnings },
          captures: standin.calls('cuStreamBeginCapture') - captures,
          launches: standin.calls('cuGraphLaunch') - launches,
          waits: standin.calls('cuCtxSynchronize'),
        };
      },
      { limit: ONE_CHAT },
    );
    for (const { before, after } of result.chats) {
      expect(before.buffers.length).toBeGreaterThanOrEqual(3);
      expect(after).toEqual(before);
    }
    expect(result).toMatchObject({ whileAsleep: [], waits: 0, warnings: [] });
    expect(result.launches).toBeGreaterThan(result.captures);
    expect(result.mostUsed).toBeLessThanOrEqual(result.stats.limitBytes);
    expect(result.stats.peakReservedBytes).toBeLessThanOrEqual(result.stats.limitBytes);
    expect(Object.values(result.stats.models).map(({ wakes }) => wakes)).toEqual([7, 7]);
  });

  test('a refused model or context is our error, leaks nothing and can be asked for again', async () => {
    const result = await run(
      async ({ getLlama, openChat, decode, file, failureOf, stats, vrampool }) => {
        const llama = await getLlama();
        const forced = { ignoreMemorySafetyChecks: true };
        const { model, sequence } = await openChat(llama, 'first');
        await decode(sequence, 100);
        const { liveBuffers } = stats();
        const load = () =>
          llama.loadModel({ modelPath: file('large.gguf'), gpuLayers: 'max', ...forced });
        const widen = () => model.createContext({ contextSize: 8192, ...forced });
        const refusals = [];
        for (const ask of [load, load, widen, widen]) refusals.push(await failureOf(ask()));
        await decode(sequence, 1);
        const leaked = stats().liveBuffers - liveBuffers;
        await vrampool.getPool().setLimit('256MiB');
        const withRoom = [await failureOf(load()), await failureOf(widen())];
        await llama.dispose();
        return { refusals, leaked, withRoom, left: stats().liveBuffers };
      },
      { limit: ONE_CHAT },
    );
    const refusals = Array(4).fill(OUT_OF_MEMORY);
    expect(result).toEqual({ refusals, leaked: 0, withRoom: [null, null], left: 0 });
  });

  test('automatic layers and context sizes fit the limit, and count idle models as free', async () => {
    const result = await run(
      async ({ getLlama, decode, file, stats }) => {
        const llama = await getLlama();
        const chosen = { vram: await llama.getVramState() };
        for (const name of ['first', 'second', 'large']) {
          const model = await llama.loadModel({ modelPath: file(`${name}.gguf`) });
          const context = await model.createContext();
          await decode(context.getSequence(), 4);
          chosen[name] = { layers: model.gpuLayers, contextSize: context.contextSize };
        }
        return { ...chosen, stats: stats() };
      },
      { limit: '64MiB' },
    );
    expect(result.vram).toMatchObject({ total: 64 * MiB, used: 4 * MiB, free: 60 * MiB });
    expect(result.first.layers).toBe(9);
    expect(result.first.contextSize).toBeGreaterThan(1024);
    expect(result.second).toEqual(result.first);
    expect(result.large.layers).toBeGreaterThan(0);
    expect(result.large.layers).toBeLessThan(25);
    expect(result.stats.peakReservedBytes).toBeLessThanOrEqual(64 * MiB);
  });

  async function loadByDefault({ getLlama, decode, file, stats }) {
    const llama = await getLlama({ vramPadding: 0, logLevel: 'disabled' });
    const layers = [];
    for (const name of ['large', 'first']) {
      const model = await llama.loadModel({ modelPath: file(`${name}.gguf`) });
      await decode((await model.createContext()).getSequence(), 4);
      layers.push(model.gpuLayers);
    }
    return { layers, stats: stats() };
  }

  test.each([
    ['a limit below an even share', 32, { devices: 2, capacity: '1GiB' }, 0],
    ['LongSweep: a limit below one layer', 6, { devices: 2, capacity: '1GiB' }, 0],
    ['LongSweep: the pool on the last', 32, { devices: 3, capacity: '256MiB' }, 2],
    ['LongSweep: a limit near the card', 200, { devices: 2, capacity: '256MiB' }, 1],
  ])('default loads on several GPUs fit the limit: %s', async (_, limit, driver, device) => {
    const variables = { VRAMPOOL_DEVICE: `${device}` };
    const { layers, stats } = await run(loadByDefault, { limit: `${limit}MiB`, driver, variables });
    expect(layers).toEqual([25, 9]);
    expect(stats.peakReservedBytes).toBeLessThanOrEqual(limit * MiB);
  });

  test.each([
    ['0', true],
    ['1', false],
  ])('GGML_CUDA_ENABLE_UNIFIED_MEMORY=%s is read as ggml reads it', async (value, served) => {
    const program = async ({ getLlama, file, stats, warnings }) => {
      // The stand-in runtime has no managed memory, and aborts if ggml asks for that.
      const vocabOnly = process.env.GGML_CUDA_ENABLE_UNIFIED_MEMORY === '1';
      await (await getLlama()).loadModel({ modelPath: file('first.gguf'), vocabOnly });
      return [stats().allocatedBytes > 0, warnings];
    };
    expect(await run(program, { variables: { GGML_CUDA_ENABLE_UNIFIED_MEMORY: value } })).toEqual([
      served,
      served ? [] : [expect.stringMatching(/no limit holds.*UNIFIED_MEMORY/)],
    ]);
  });

  test('an early release takes any GGML_CUDA_ENABLE_UNIFIED_MEMORY as on', async () => {
    const program = () => {
      const { whyOtherBuild } = require('./dist/adapters/llama/attach');
      return ['3.10.0', '3.22.3'].map((version) => whyOtherBuild('cuda', version) ?? 'served');
    };
    const variables = { GGML_CUDA_ENABLE_UNIFIED_MEMORY: '0' };
    expect(await run(program, { variables })).toEqual([expect.stringMatching(/is set/), 'served']);
  });

  async function decodeAtTheLimit({ getLlama, openChat, decode, file, stats, standin, vrampool }) {
    const options = { contextSize: 2048, batchSize: 512, flashAttention: false };
    const { model, context, sequence } = await openChat(await getLlama(), 'first', options);
    await decode(sequence, 1);
    // The next decode reserves its compute buffer again. No public method does this after the first.
    await context._setLoras([{ filePath: file('lora.gguf') }]);
    await vrampool.getPool().trim();
    await vrampool.getPool().setLimit(stats().reservedBytes);
    await decode(sequence, 2000, 3);
    const [during, { usedBytes, calls }] = [stats(), standin.counts()];
    await model.dispose();
    return { during, usedBytes, waits: calls.cuCtxSynchronize, after: stats() };
  }

  test.each([
    ['with virtual memory', {}],
    ['LongSweep: without', { virtualMemory: 0 }],
  ])('a decode that grows at the limit overdraws, and does not abort: %s', async (_, driver) => {
    const { during, usedBytes, waits, after } = await run(decodeAtTheLimit, { driver });
    expect(during.overdraftBytes).toBeGreaterThan(0);
    expect([usedBytes, waits]).toEqual([during.limitBytes + during.overdraftBytes, 0]);
    expect(after).toMatchObject({ overdraftBytes: 0, liveBuffers: 0 });
  });

  test('a decode on a full card sends an idle model away, and does not abort', async () => {
    const { models } = await run(
      async ({ getLlama, openChat, decode, stats }) => {
        const llama = await getLlama();
        const options = { contextSize: 2048, batchSize: 512, flashAttention: false };
        const chats = [
          await openChat(llama, 'first', options),
          await openChat(llama, 'second', options),
        ];
        for (const { sequence } of chats) await decode(sequence, 2000, 3);
        return stats();
      },
      // Both fit, but not with their 12 MiB of scratch.
      { driver: { capacity: '150MiB' } },
    );
    expect(Object.values(models).map(({ state }) => state)).toEqual(['asleep', 'awake']);
  });

  test('attachLlama and defineModel: a chat sleeps between tokens beside a graph capture', async () => {
    const result = await run(
      async ({ getLlama, openChat, decode, fillCache, stateOf, standin, stats, vrampool }) => {
        const llama = require('vrampool/llama').attachLlama(await getLlama());
        const chat = require('vrampool/models').defineModel('chat', {
          load: () => openChat(llama, 'first'),
          unload: ({ model }) => model.dispose(),
        });
        const neighbour = standin.createStream();
        standin.beginCapture(neighbour, 'relaxed');
        await chat.use(({ sequence }) => decode(sequence, 100));
        const states = [await chat.use(({ sequence }) => fillCache(sequence))];
        const usedAsleep = [];
        for (let token = 0; token < 4; token++) {
          await chat.sleep();
          await vrampool.getPool().trim();
          usedAsleep.push(standin.counts().usedBytes);
          if (token === 0) states.push(await chat.use(({ sequence }) => stateOf(sequence)));
          await chat.use(({ sequence }) => decode(sequence, 1));
        }
        const names = Object.keys(stats().models);
        await chat.close();
        const intact = standin.endCapture(neighbour);
        return { states, usedAsleep, names, intact, left: stats().liveBuffers };
      },
      { flag: false },
    );
    const states = Array(2).fill(result.states[0]);
    expect(result).toEqual({
      states,
      usedAsleep: [0, 0, 0, 0],
      names: ['chat'],
      intact: true,
      left: 0,
    });
  });

  async function serveAtOnce({
    getLlama,
    openChat,
    decode,
    file,
    standin,
    stats,
    vrampool,
    warnings,
  }) {
    const llama = await getLlama({ logLevel: 'disabled' });
    const chats = await Promise.all([
      openChat(llama, 'first', { flashAttention: false }),
      openChat(llama, 'first', { lora: file('lora.gguf') }),
      openChat(llama, 'second'),
    ]);
    const serve = async ({ sequence }) => {
      for (let request = 0; request < 6; request++) await decode(sequence, request % 2 ? 1 : 60, 4);
    };
    await Promise.all(chats.map(serve));
    const wakes = Object.values(stats().models).reduce((sum, model) => sum + model.wakes, 0);
    const libraries = process.report.getReport().sharedObjects;
    await llama.dispose();
    await vrampool.getPool().trim();
    return { wakes, libraries, device: standin.counts(), warnings };
  }

  test.each([
    ['work in a random order', { driver: { seed: 1 } }, []],
    ['debug', { variables: { VRAMPOOL_DEBUG: '1' } }, []],
    [
      'a second GPU',
      { limit: '24MiB', driver: { devices: 2, capacity: '128MiB' } },
      [expect.stringMatching(/also .* on GPU 1/)],
    ],
  ])('LongSweep: three chats at once, with %s', async (_, options, warnings) => {
    const result = await run(serveAtOnce, { limit: '80MiB', ...options });
    expect(result.wakes).toBeGreaterThan(0);
    expect(result.device.calls.cuStreamBeginCapture).toBeGreaterThan(0);
    expect(result).toMatchObject({ device: { usedBytes: 0 }, warnings });
  });

  describe('LongSweep: the build for CUDA 12', () => {
    const { run } = onStandins((folder) => {
      writeModels(folder);
      return [LLAMA_CUDA[12]];
    });

    test('serves three chats at once', async () => {
      const result = await run(serveAtOnce, { limit: '80MiB' });
      expect(result.libraries).toContainEqual(expect.stringMatching(/fallback.libggml-cuda/));
      expect(result.wakes).toBeGreaterThan(0);
      expect(result).toMatchObject({ device: { usedBytes: 0 }, warnings: [] });
    });
  });

  test('LongSweep: these tests would notice a decode on a sleeping model', async () => {
    const unleased = run(
      async ({ getLlama, openChat, decode, vrampool }) => {
        const { context, sequence } = await openChat(await getLlama(), 'first');
        const pool = vrampool.getPool();
        await pool.admit(pool.config.limit, () => {});
        delete sequence._decodeTokens;
        context._ctx.decodeBatch = Object.getPrototypeOf(
          context._ctx.constructor,
        ).prototype.decodeBatch;
        await decode(sequence, 1);
      },
      { limit: ONE_CHAT },
    );
    await expect(unleased).rejects.toThrow(/SIGABRT.*CUDA error/s);
  });

  test('LongSweep: the program for a real card runs as far as it can without kernels', async () => {
    const args = ['test/runtimes/on-gpu.js', '--turns=4', '--timed=8'];
    const { status, stdout, stderr } = await runNode(args, { env: env() });
    const checks = { sameOutputs: null, allInPool: true, sleptEveryTurn: true, withinLimit: true };
    expect({ status, stderr, ...JSON.parse(stdout) }).toMatchObject({
      status: 0,
      stderr: '',
      checks,
    });
  });
});
