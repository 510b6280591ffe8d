// The CPU build of the real node-llama-cpp on a host pool.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { writeDeepSeek4, writeLlama, writeLora } = require('./gguf');
const { withLlama } = require('./llama-kit');

const MiB = 2 ** 20;
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-llama-'));
const files = {};
beforeAll(() => {
  files.a = writeLlama(path.join(folder, 'a.gguf'), { contextLength: 8192 });
  files.b = writeLlama(path.join(folder, 'b.gguf'), { seed: 2 });
  files.deepSeek = writeDeepSeek4(path.join(folder, 'deepseek.gguf'));
  files.small = writeLlama(path.join(folder, 'small.gguf'), { layers: 2 });
  files.lora = writeLora(path.join(folder, 'lora.gguf'));
  files.wideLora = writeLora(path.join(folder, 'wide.gguf'), { firstRank: 4096 });
  files.state = path.join(folder, 'state.bin');
});
afterAll(() => fs.rmSync(folder, { recursive: true }));

const within = withLlama(files);

test.each([
  ['RAM', {}],
  ['a file', { VRAMPOOL_SLEEP_LIMIT: '0', VRAMPOOL_SLEEP_DIR: folder }],
])('a chat that sleeps in %s between any two tokens goes on with the same', async (_, env) => {
  const program = async ({ defineModel, files, generate, llama, open, stats, stock }) => {
    const lora = { lora: files.lora };
    const model = defineModel('chat', {
      load: () => open(llama, files.a, lora),
      unload: (context) => context.model.dispose(),
    });
    const context = await model.use((value) => value);
    const onDevice = [];
    const tokens = await generate(context, 12, async () => {
      await model.sleep();
      onDevice.push(stats().models.chat.residentBytes);
    });
    const figures = stats().models.chat;
    await model.sleep();
    await model.close();
    const expected = await generate(await open(stock, files.a, lora), 12);
    return { tokens, expected, onDevice, figures, left: stats().allocatedBytes };
  };
  const { tokens, expected, onDevice, figures, left } = await within('64MiB', program, env);
  expect(tokens).toEqual(expected);
  expect(new Set(tokens).size).toBeGreaterThan(3);
  expect(figures).toMatchObject({ loads: 1, sleeps: 11, wakes: 11 });
  expect(figures.residentBytes).toBeGreaterThan(fs.statSync(files.a).size + 2 * MiB);
  expect([Math.max(...onDevice), left]).toEqual([0, 0]);
});

test('two chats at once take turns, and each call on a sleeping one wakes it', async () => {
  const program = async ({ files, generate, llama, open, stats, stock }) => {
    const outputs = async (from) => {
      const [a, b] = await Promise.all([open(from, files.a), open(from, files.b)]);
      const tokens = await Promise.all([generate(a, 40), generate(b, 40)]);
      const evict = () => generate(b, 1);
      let sequence = a.getSequence();
      await sequence.evaluateWithoutGeneratingNewTokens(tokens[0]);
      await evict();
      await sequence.saveStateToFile(files.state);
      await sequence.dispose();
      sequence = a.getSequence();
      await evict();
      await sequence.loadStateFromFile(files.state, { acceptRisk: true });
      await evict();
      await sequence.eraseContextTokenRanges([{ start: 3, end: 9 }]);
      const embedder = await b.model.createEmbeddingContext({ contextSize: 64 });
      const { value } = await sequence.evaluate([tokens[1][0]]).next();
      return [tokens, value, (await embedder.getEmbeddingFor('a text')).vector];
    };
    return { pooled: await outputs(llama), stats: stats(), expected: await outputs(stock) };
  };
  const { pooled, expected, stats } = await within('40MiB', program);
  expect(pooled).toEqual(expected);
  expect(stats.peakReservedBytes).toBeLessThanOrEqual(40 * MiB);
  expect(Object.values(stats.models).map(({ wakes }) => wakes > 2)).toEqual([true, true]);
});

test('a refusal is our error, leaves nothing, and the call can be repeated', async () => {
  const program = async ({ files, generate, getPool, isOutOfMemory, llama, small, stats }) => {
    const refusal = async (call) => {
      const before = stats().allocatedBytes;
      const error = await call().catch((e) => e);
      return [isOutOfMemory(error) || String(error), error.reason, stats().allocatedBytes - before];
    };
    const load = () => llama.loadModel({ modelPath: files.a, onLoadProgress() {} });
    const refusals = [await refusal(load)];
    const names = Object.keys(stats().models);
    await getPool().setLimit('32MiB');
    const model = await load();
    for (const ignoreMemorySafetyChecks of [false, true]) {
      const options = { contextSize: 8192, ignoreMemorySafetyChecks };
      refusals.push(await refusal(() => model.createContext(options)));
    }
    const tokens = await generate(await model.createContext(small), 2);
    globalThis.gc();
    await model.dispose();
    await llama.dispose();
    return { refusals, names, tokens, models: stats().models, left: stats().allocatedBytes };
  };
  expect(await within('16MiB', program)).toEqual({
    refusals: Array(3).fill([true, 'limit', 0]),
    names: [],
    tokens: [expect.any(Number), expect.any(Number)],
    models: {},
    left: 0,
  });
});

test('a decode that needs more in a full pool takes it from an idle model, or else overdraws', async () => {
  const program = async ({ files, generate, getPool, llama, open, stats, stock }) => {
    // A wide adapter makes the first decode reserve a larger compute buffer.
    const options = { lora: files.wideLora, contextSize: 2048, batchSize: 512 };
    const inFullPool = async () => {
      const context = await open(llama, files.a, options);
      const filling = [];
      for (let size = 2 ** 26; size >= 256; size /= 2)
        for (let buffer; (buffer = getPool().tryAlloc(size));) filling.push(buffer);
      const tokens = await generate(context, 4);
      const { peakReservedBytes, overdraftBytes, models } = stats();
      for (const buffer of filling) buffer.free();
      await context.model.dispose();
      const states = Object.values(models).map(({ state }) => state);
      return { tokens, peakReservedBytes, overdraftBytes, states };
    };
    const idle = await llama.loadModel({ modelPath: files.b });
    const beside = await inFullPool();
    await idle.dispose();
    const alone = await inFullPool();
    return { beside, alone, tokens: await generate(await open(stock, files.a, options), 4) };
  };
  const { beside, alone, tokens } = await within('128MiB', program);
  expect(beside).toEqual({
    tokens,
    peakReservedBytes: 128 * MiB,
    overdraftBytes: 0,
    states: ['asleep', 'awake'],
  });
  expect(alone).toMatchObject({ tokens, states: ['awake'] });
  expect(alone.overdraftBytes).toBeGreaterThan(0);
});

test('weights that the user maps stay outside, with a warning, and the summary shows them', async () => {
  const program = async ({ files, getPool, llama }) => {
    const warnings = [];
    process.on('warning', ({ message }) => warnings.push(message));
    await (await llama.loadModel({ modelPath: files.small })).dispose();
    const model = await llama.loadModel({ modelPath: files.a, useMmap: true });
    const summaries = [getPool().summary()];
    await model.dispose();
    return [...summaries, getPool().summary(), warnings];
  };
  const [loaded, disposed, warnings] = await within('16MiB', program);
  expect(warnings).toEqual([expect.stringMatching(/a\.gguf.* no limit holds.*useMmap/)]);
  expect(loaded).toMatch(/outside the pool +host +GPU\n.*a\.gguf +2\d\.\d+ MiB +0 B/);
  expect(disposed).not.toMatch(/a\.gguf/);
});

test('a model that is collected or aborted leaves nothing, and bad input is named', async () => {
  const program = async ({ attachLlama, files, llama, stats }) => {
    // A load this small can end before node-llama-cpp reports its progress.
    const abortHalfway = async () => {
      for (let attempt = 0; attempt < 20; attempt++) {
        const abort = new AbortController();
        const onLoadProgress = (share) => share > 0.5 && abort.abort(new Error('enough'));
        const options = { modelPath: files.a, loadSignal: abort.signal, onLoadProgress };
        await (await llama.loadModel(options)).dispose();
      }
    };
    const calls = [
      abortHalfway,
      () => llama.loadModel({ modelPath: files.a }).then(() => 'loaded'),
      () => llama.loadModel({ modelPath: 'missing.gguf' }),
      async () => attachLlama(Promise.resolve(llama)),
      async () => attachLlama(llama, { tag: 'other' }),
      async () => attachLlama(llama) === llama,
    ];
    const outcomes = [];
    for (const call of calls) outcomes.push(await call().catch((e) => e.code ?? e.message));
    for (let i = 0; i < 500 && Object.keys(stats().models).length > 0; i++) {
      globalThis.gc();
      await require('node:timers/promises').setTimeout(10);
    }
    return [outcomes, stats().models, stats().allocatedBytes];
  };
  expect(await within('64MiB', program)).toEqual([
    ['enough', 'loaded', 'ENOENT', 'ERR_VRAMPOOL_INVALID_ARGUMENT', 'ERR_VRAMPOOL_CONFIG', true],
    {},
    0,
  ]);
});

test('no call on a sleeping DeepSeek-V4 touches its memory, and each gives the stock tokens', async () => {
  const program = async ({ defineModel, files, generate, llama, open, stock }) => {
    const outputs = async (context, sleep) => {
      const tokens = [await generate(context, 4, sleep)];
      let sequence = context.getSequence();
      const edits = [
        () => sequence.clearHistory(),
        () => sequence.eraseContextTokenRanges([{ start: 3, end: 9 }]),
        () => sequence.adaptStateToTokens([400, 401]),
        () => sequence.dispose().then(() => (sequence = context.getSequence())),
      ];
      for (const edit of edits) {
        await sequence.evaluateWithoutGeneratingNewTokens(Array.from(Array(20), (_, i) => 300 + i));
        await sleep();
        await edit();
        await sleep();
        tokens.push([sequence.stateCellsStartIndex, (await sequence.evaluate([350]).next()).value]);
      }
      await sleep();
      await context.model.dispose();
      return tokens;
    };
    const model = defineModel('chat', { load: () => open(llama, files.deepSeek) });
    return [
      await outputs(await model.use((context) => context), () => model.sleep()),
      await outputs(await open(stock, files.deepSeek), () => {}),
    ];
  };
  const [pooled, expected] = await within('64MiB', program);
  expect(pooled).toEqual(expected);
  expect(new Set(expected.flat()).size).toBeGreaterThan(4);
});

test('a disposal ends the calls that wait for room, even inside the work that has the room', async () => {
  const program = async (kit) => {
    const { alloc, attachLlama, cpuLlama, defineModel, files, getPool, small, stats } = kit;
    const other = defineModel('other', { load: () => alloc('20MiB') });
    const outcomes = {};
    for (const target of ['context', 'model', 'llama']) {
      const { llama, DisposedError } = await cpuLlama();
      const model = await attachLlama(llama).loadModel({ modelPath: files.small });
      llama.maxThreads = 0;
      const context = await model.createContext(small);
      const embedder = await model.createEmbeddingContext(small);
      const sequence = context.getSequence();
      await sequence.evaluateWithoutGeneratingNewTokens([300, 301]);
      outcomes[target] = await other.use(async () => {
        const calls = getPool().admission.budgets.outside(() => [
          sequence.saveStateToFile(files.state),
          sequence.evaluate([302]).next(),
          ...['a', 'b'].map((text) => embedder.getEmbeddingFor(text)),
          ...(target === 'context' ? [] : [model.createContext(small)]),
        ]);
        const settled = Promise.allSettled(calls);
        while (stats().queue.depth < 2) await new Promise(setImmediate);
        const disposing = { context: [context, embedder], model: [model], llama: [llama] }[target];
        await Promise.all(disposing.map((one) => one.dispose()));
        return (await settled).map(({ reason }) => reason instanceof DisposedError || `${reason}`);
      });
      await llama.dispose();
    }
    await other.close();
    return { outcomes, models: stats().models, left: stats().allocatedBytes };
  };
  const [four, five] = [Array(4).fill(true), Array(5).fill(true)];
  expect(await within('24MiB', program)).toEqual({
    outcomes: { context: four, model: five, llama: five },
    models: {},
    left: 0,
  });
});

test('a disposal at any moment of a call lets it settle, and leaves nothing', async () => {
  const program = async ({ attachLlama, cpuLlama, files, small, stats }) => {
    const { llama } = await cpuLlama();
    // Disposes of `victim` as soon as this many native calls have begun.
    const binding = require('./dist/adapters/llama/binding').native();
    const { start } = binding;
    let countdown, victim, disposal;
    binding.start = (...args) => {
      if (--countdown === 0) disposal = Promise.resolve().then(() => victim.dispose());
      return start(...args);
    };
    const failures = [];
    const note = ({ message }) => failures.push(message);
    attachLlama(llama);
    for (let moment = 1; moment <= 6; moment++) {
      countdown = -1;
      const model = (victim = await llama.loadModel({ modelPath: files.small }));
      countdown = moment;
      const work = async () => {
        await (await model.createEmbeddingContext(small)).getEmbeddingFor('a text');
        const sequence = (await model.createContext(small)).getSequence();
        await sequence.evaluate([300]).next();
        await sequence.saveStateToFile(files.state);
        await sequence.loadStateFromFile(files.state, { acceptRisk: true });
        await sequence.evaluate([301]).next();
      };
      await work().catch(note);
      await disposal;
    }
    [countdown, victim] = [1, llama];
    await llama.loadModel({ modelPath: files.small }).catch(note);
    await disposal;
    return { failures, models: stats().models, left: stats().allocatedBytes };
  };
  expect(await within('64MiB', program)).toEqual({
    failures: Array(7).fill('Object is disposed'),
    models: {},
    left: 0,
  });
});

test.each(['small', 'deepSeek'])(
  'a call on a sequence that is refused at any step can be repeated: %s',
  async (name) => {
    const program = async ({ VrampoolError, files, llama, open, stock }, name) => {
      // Refuses one lease, once this many have been granted.
      const hosting = require('./dist/adapters/hosting/hosting');
      const { lease } = hosting;
      let countdown = -1;
      hosting.lease = (...args) =>
        countdown-- === 0
          ? Promise.reject(new VrampoolError('TIMEOUT', 'no room'))
          : lease(...args);
      const prompt = (length) => Array.from({ length }, (_, i) => 300 + ((i * 7) % 200));
      const calls = {
        'three batches': (sequence) => sequence.evaluateWithoutGeneratingNewTokens(prompt(40)),
        erase: (sequence) => sequence.eraseContextTokenRanges([{ start: 0, end: 2 }]),
        'erase to a checkpoint': (sequence) =>
          sequence.eraseContextTokenRanges([{ start: 18, end: 20 }]),
        load: (sequence) => sequence.loadStateFromFile(files.state, { acceptRisk: true }),
      };
      const after = async (context, call, step) => {
        const sequence = context.getSequence({ checkpoints: { interval: 8 } });
        await sequence.evaluateWithoutGeneratingNewTokens(prompt(20));
        const before = sequence.contextTokens.join();
        countdown = step;
        const refused = await call(sequence).catch(({ message }) => message);
        const reached = countdown < 0;
        countdown = -1;
        const kept = !refused || sequence.contextTokens.join() === before;
        if (refused) await call(sequence);
        const tokens = [sequence.nextTokenIndex];
        for await (const token of sequence.evaluate([350])) if (tokens.push(token) > 3) break;
        await sequence.dispose();
        return { reached, refused, result: { kept, tokens } };
      };
      const options = { batchSize: 16 };
      const [ours, theirs] = [
        await open(llama, files[name], options),
        await open(stock, files[name], options),
      ];
      const saved = theirs.getSequence();
      await saved.evaluateWithoutGeneratingNewTokens([400, 401, 402]);
      await saved.saveStateToFile(files.state);
      await saved.dispose();
      const [results, expected, refusals] = [{}, {}, []];
      for (const [label, call] of Object.entries(calls)) {
        const { result: wanted } = await after(theirs, call, -1);
        for (let step = 0, reached = true; reached; step++) {
          const outcome = await after(ours, call, step);
          [results[`${label} ${step}`], expected[`${label} ${step}`]] = [outcome.result, wanted];
          if (outcome.refused) refusals.push(outcome.refused);
          reached = outcome.reached;
        }
      }
      return { results, expected, refusals };
    };
    const withName = `(kit) => (${program})(kit, '${name}')`;
    const { results, expected, refusals } = await within('64MiB', withName);
    expect(results).toEqual(expected);
    expect(refusals.length).toBeGreaterThanOrEqual(6);
    expect([...new Set(refusals)]).toEqual(['no room']);
  },
);
