// Chats that share a limit, on the CPU build of the real node-llama-cpp. No wait has a timeout, and
// the stock runtime says which tokens are right.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { writeLlama, writeLora } = require('./gguf');
const { withLlama } = require('./llama-kit');

const MiB = 2 ** 20;
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-serving-'));
const files = { group: path.join(folder, 'group') };
beforeAll(() => {
  // About 7 MiB each.
  files.a = writeLlama(path.join(folder, 'a.gguf'), { layers: 2, contextLength: 32768 });
  files.b = writeLlama(path.join(folder, 'b.gguf'), { layers: 2, seed: 2 });
  files.tenants = [1, 2, 3].map((seed) =>
    writeLora(path.join(folder, `${seed}.gguf`), { layers: 2, firstRank: 2048, seed }),
  );
});
afterAll(() => fs.rmSync(folder, { recursive: true }));
const within = withLlama(files);
const ONE_CHAT = '16MiB';

test('chats inside use, inside admit and on their own all end, with the stock tokens', async () => {
  const program = async (kit) => {
    const { defineModel, files, generate, getPool, llama, open, stats, stock } = kit;
    const paths = [files.a, files.b];
    const options = { sequences: 3, contextSize: 64 };
    const models = paths.map((file, i) =>
      defineModel(`chat ${i}`, { load: () => open(llama, file, options) }),
    );
    const contexts = [];
    for (const model of models) contexts.push(await model.use((context) => context));
    const rounds = [];
    for (const ways of [
      ['use', 'use'],
      ['use', 'admit', 'bare'],
    ]) {
      const reply = (way, i) =>
        ({
          use: () => models[i].use((context) => generate(context, 12)),
          admit: () => getPool().admit('64KiB', () => generate(contexts[i], 12)),
          bare: () => generate(contexts[i], 12),
        })[way]();
      rounds.push(await Promise.all(ways.flatMap((way) => [reply(way, 0), reply(way, 1)])));
    }
    const expected = [];
    for (const file of paths) expected.push(await generate(await open(stock, file), 12));
    return { rounds, expected, stats: stats() };
  };
  const { rounds, expected, stats } = await within(ONE_CHAT, program);
  expect(rounds).toEqual([2, 3].map((count) => Array(count).fill(expected).flat()));
  expect(stats.peakReservedBytes).toBeLessThanOrEqual(16 * MiB);
  expect(Object.values(stats.models).map(({ wakes }) => wakes > 0)).toEqual([true, true]);
});

test('chats in a worker and in another member of the group take turns with ours', async () => {
  const program = async (kit) => {
    const { once } = require('node:events');
    const { files, generate, open, stock } = kit;
    const chat = async ({ generate, llama, open, stats }, file, ready) => {
      const context = await open(llama, file);
      await ready();
      const tokens = [await generate(context, 12), await generate(context, 12)];
      await ready();
      const { group } = stats();
      await ready();
      await context.model.dispose();
      return { tokens, reservedBytes: group.reservedBytes, members: group.members.length };
    };
    const source = `(async () => {
      const port = require('node:worker_threads').parentPort ?? process;
      const send = (message) => (port.postMessage ?? port.send).call(port, message);
      const ready = () => (send('ready'), require('node:events').once(port, 'message'));
      const { cpuLlama, generate } = require('./test/runtimes/kit');
      const llama = require('./dist/adapters/llama').attachLlama((await cpuLlama()).llama);
      const open = async (from, modelPath) =>
        (await from.loadModel({ modelPath })).createContext({ contextSize: 256, batchSize: 64 });
      const kit = { ...require('./dist'), generate, llama, open };
      send(await (${chat})(kit, ${JSON.stringify(files.b)}, ready));
    })()`;
    const worker = new (require('node:worker_threads').Worker)(source, {
      eval: true,
      execArgv: [],
    });
    const member = require('node:child_process').spawn(process.execPath, ['-e', source], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const listen = () =>
      Promise.all([worker, member].map(async (other) => (await once(other, 'message'))[0]));
    let heard = listen();
    const ours = await chat(kit, files.a, async () => {
      await heard;
      heard = listen();
      worker.postMessage('go');
      member.send('go');
    });
    const results = [ours, ...(await heard)];
    const expected = [];
    for (const file of [files.a, files.b])
      expected.push(await generate(await open(stock, file), 12));
    return { results, expected };
  };
  const { results, expected } = await within(ONE_CHAT, program, { VRAMPOOL_GROUP: files.group });
  const [a, b] = expected.map((tokens) => ({ tokens: [tokens, tokens], members: 2 }));
  expect(results).toMatchObject([a, b, b]);
  for (const { reservedBytes } of results) expect(reservedBytes).toBeLessThanOrEqual(16 * MiB);
});

test('an automatic context takes what is left, and evicts only for a useful size', async () => {
  const program = async ({ alloc, defineModel, files, llama, stats }) => {
    const model = await llama.loadModel({ modelPath: files.a });
    const beside = async (size, contextSize, asleep) => {
      const other = defineModel('other', { load: () => alloc(size) });
      await other.wake();
      if (asleep) await other.sleep();
      const options = { contextSize, batchSize: 32, failedCreationRemedy: false };
      const context = await model.createContext(options);
      await other.wake();
      const states = Object.values(stats().models).map(({ state }) => state);
      await Promise.all([context.dispose(), other.close()]);
      return [context.contextSize, states.every((state) => state === 'awake')];
    };
    return {
      alone: await beside(1),
      left: await beside('24MiB'),
      leftBySleeper: await beside('24MiB', 'auto', true),
      useful: await beside('60MiB'),
      least: await beside('60MiB', { min: 6144 }),
      most: await beside('60MiB', { max: 2048 }),
      refusals: stats().outOfMemoryErrors,
    };
  };
  const { alone, left, ...rest } = await within('72MiB', program);
  // A token has 2 KiB of cache.
  expect(alone[0]).toBeGreaterThan((48 * MiB) / 2048);
  expect(left[0]).toBeGreaterThan((24 * MiB) / 2048);
  expect([alone[1], left[1]]).toEqual([true, true]);
  expect(rest).toEqual({
    leftBySleeper: left,
    useful: [4096, false],
    least: [6144, false],
    most: [2048, true],
    refusals: 0,
  });
});

test("node-llama-cpp's signals end a wait, move nothing, and spare the other requests", async () => {
  const program = async (kit) => {
    const { files, llama, llamaCpp, occupy, open, small, stats, stock, until } = kit;
    const prompt = (context, signal) =>
      new llamaCpp.LlamaChatSession({
        contextSequence: context.getSequence(),
        systemPrompt: '',
      }).prompt('hi', { maxTokens: 4, signal });
    const context = await open(llama, files.a, { sequences: 3 });
    const release = await occupy('14MiB');
    const calls = [
      (signal) => prompt(context, signal),
      (signal) =>
        new llamaCpp.LlamaCompletion({ contextSequence: context.getSequence() }).generateCompletion(
          'hi',
          { signal },
        ),
      (createSignal) => context.model.createContext({ ...small, createSignal }),
      (loadSignal) => llama.loadModel({ modelPath: files.b, loadSignal }),
    ];
    const neighbour = prompt(context);
    await until(() => stats().queue.depth === 1);
    const reasons = [];
    for (const call of calls) {
      const abort = new AbortController();
      const outcome = call(abort.signal).catch((error) => error);
      await until(() => stats().queue.depth === 2 && stats().queue.waitingFor !== 'transfer');
      abort.abort('enough');
      reasons.push(await outcome);
    }
    const wakes = Object.values(stats().models).map((model) => model.wakes);
    const { depth } = stats().queue;
    await release();
    const texts = [await neighbour, await prompt(await open(stock, files.a))];
    return { reasons, wakes, depth, texts };
  };
  const { texts, ...rest } = await within(ONE_CHAT, program);
  expect(rest).toEqual({ reasons: Array(4).fill('enough'), wakes: [0], depth: 1 });
  expect(texts[0]).toBe(texts[1]);
});

test('with stopOnAbortSignal, a reply that waits halfway gives the text that it has', async () => {
  const program = async ({ files, llama, llamaCpp, occupy, open, stats, stock, until }) => {
    const replies = async (context, interrupt) => {
      const contextSequence = context.getSequence();
      const session = new llamaCpp.LlamaChatSession({ contextSequence, systemPrompt: '' });
      const abort = new AbortController();
      let release;
      let text = '';
      const { responseText, stopReason } = await session.promptWithMeta('hi', {
        signal: abort.signal,
        stopOnAbortSignal: true,
        onTextChunk(chunk) {
          text += chunk;
          if (text.length >= 3) release ??= interrupt(abort, text);
        },
      });
      await (
        await release
      )?.();
      return {
        responseText,
        stopReason,
        text,
        next: await session.prompt('and', { maxTokens: 3 }),
      };
    };
    const ours = await replies(await open(llama, files.a), async (abort) => {
      const release = await occupy('14MiB');
      await until(() => stats().queue.depth === 1);
      abort.abort();
      return release;
    });
    const session = new llamaCpp.LlamaChatSession({
      contextSequence: (await open(stock, files.a)).getSequence(),
      systemPrompt: '',
    });
    const whole = await session.prompt('hi', { maxTokens: 64 });
    session.setChatHistory([
      ...session.getChatHistory().slice(0, -1),
      { type: 'model', response: [ours.responseText] },
    ]);
    return { ours, whole, next: await session.prompt('and', { maxTokens: 3 }) };
  };
  const { ours, whole, next } = await within(ONE_CHAT, program);
  expect(ours).toMatchObject({ stopReason: 'abort', responseText: ours.text, next });
  expect(ours.text.length).toBeGreaterThanOrEqual(3);
  expect(whole.slice(0, ours.text.length)).toBe(ours.text);
});

test('a LoRA adapter ends with the last context that uses it', async () => {
  const program = async ({ files, generate, llama, small, stats, stock, until }) => {
    const serve = async (from, note) => {
      const model = await from.loadModel({ modelPath: files.a });
      const open = (lora) => model.createContext({ ...small, lora });
      const tokens = [];
      note();
      for (const lora of [...files.tenants, files.tenants[0]]) {
        const [first, second] = await Promise.all([open(lora), open(lora)]);
        await first.dispose();
        tokens.push(await generate(second, 4));
        await second.dispose();
        note();
      }
      const adapters = [files.tenants[0], 'missing.gguf'].map((filePath) => ({ filePath }));
      await open({ adapters }).catch(note);
      await open(files.tenants[1]);
      return { model, tokens };
    };
    const held = [];
    const ours = await serve(llama, () => held.push(stats().allocatedBytes));
    await until(() => (globalThis.gc(), stats().allocatedBytes === held[0]));
    return { held, tokens: ours.tokens, expected: (await serve(stock, () => {})).tokens };
  };
  const { held, tokens, expected } = await within('32MiB', program);
  expect(tokens).toEqual(expected);
  expect(held).toEqual(Array(6).fill(held[0]));
});

test('a full queue sheds new requests, and never a reply that has begun', async () => {
  const program = async ({
    files,
    generate,
    getPool,
    llama,
    occupy,
    open,
    stats,
    stock,
    until,
  }) => {
    const context = await open(llama, files.a, { sequences: 3 });
    const newcomers = [];
    let served;
    const tokens = await generate(context, 2, async () => {
      const release = await occupy('14MiB');
      getPool().setQueueLimit(0);
      // They ask for the same model between two tokens, and so before the reply does.
      const asking = [1, 2].map(() => generate(context, 1).catch(({ code }) => code));
      newcomers.push(await Promise.race(asking));
      const { depth } = stats().queue;
      served = until(() => stats().queue.depth > depth).then(release);
    });
    await served;
    return { tokens, newcomers, expected: await generate(await open(stock, files.a), 2) };
  };
  const { tokens, newcomers, expected } = await within(ONE_CHAT, program);
  expect(tokens).toEqual(expected);
  expect(newcomers).toEqual(['ERR_VRAMPOOL_QUEUE_FULL']);
});

test('a draft model that gets no turn predicts nothing, and its target goes on', async () => {
  const program = async ({ files, generate, llama, llamaCpp, open, stats, stock }) => {
    const options = { sequences: 2, contextSize: 64 };
    const draft = await open(llama, files.b, options);
    const target = await open(llama, files.a, options);
    const replies = [];
    for (const minTokens of [0, 2]) {
      const { DraftSequenceTokenPredictor: Predictor } = llamaCpp;
      const tokenPredictor = new Predictor(draft.getSequence(), { minTokens });
      const getSequence = () => target.getSequence({ tokenPredictor });
      replies.push(await generate({ model: target.model, getSequence }, 8));
    }
    const expected = await generate(await open(stock, files.a), 8);
    return { replies, expected, states: Object.values(stats().models).map(({ state }) => state) };
  };
  const env = { VRAMPOOL_PINNED_MODELS: '*/a.gguf' };
  const { replies, expected, states } = await within(ONE_CHAT, program, env);
  expect(replies).toEqual([expected, expected]);
  expect(states).toEqual(['asleep', 'awake']);
});
