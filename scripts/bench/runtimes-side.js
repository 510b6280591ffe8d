// One side of scripts/bench/runtimes.js, in a process of its own so that its memory can be measured.
const { createHash } = require('node:crypto');
const { readFileSync } = require('node:fs');
const ort = require('onnxruntime-node');
const { encoderInput } = require('../../test/onnx/model');
const { cpuLlama } = require('../../test/runtimes/kit');

const [side] = process.argv.slice(2);
const SHAPE = { width: 256, tokens: 128 };

/**
 * What the kernel has given this process, leaving out mapped files. It counts a page with two
 * addresses once, and memory that was taken but never touched not at all.
 */
function heldBytes() {
  globalThis.gc();
  const report = readFileSync('/proc/self/smaps_rollup', 'utf8');
  const kib = (name) => Number(new RegExp(`^${name}: +(\\d+)`, 'm').exec(report)[1]);
  return (kib('Pss_Anon') + kib('Pss_Shmem')) * 1024;
}

/** Token ids, attention mask and token types, for a text encoder such as BERT. */
function tokenInput(session, batch) {
  const tensorOf = (name) => {
    const valueAt = (i) => (name === 'input_ids' ? 1000 + (i % 997) : Number(/mask/.test(name)));
    const values = BigInt64Array.from({ length: batch * SHAPE.tokens }, (_, i) =>
      BigInt(valueAt(i)),
    );
    return new ort.Tensor('int64', values, [batch, SHAPE.tokens]);
  };
  return Object.fromEntries(session.inputNames.map((name) => [name, tensorOf(name)]));
}

async function timed(work) {
  const start = performance.now();
  const value = await work();
  return [performance.now() - start, value];
}

let llama;
const definitions = {
  onnx: (file) => ({
    load: () => ort.InferenceSession.create(file, { intraOpNumThreads: 1 }),
    unload: (session) => session.release(),
  }),
  llama: (modelPath) => ({
    load: async () => (await llama.loadModel({ modelPath })).createContext({ contextSize: 512 }),
    unload: (context) => context.model.dispose(),
  }),
};

const sessions = [];
const inputs = new Map();
const chats = [];
const sleepers = {};
let loadedBytes;
let sequence;
let tokens;

const methods = {
  async openSessions(file, count, batches) {
    while (sessions.length < count) sessions.push(await definitions.onnx(file).load());
    const takesText = sessions[0].inputNames.includes('input_ids');
    for (const batch of batches) {
      inputs.set(
        batch,
        takesText ? tokenInput(sessions[0], batch) : encoderInput(ort, batch, SHAPE),
      );
    }
    return (loadedBytes = heldBytes());
  },

  async encode(session, batch) {
    const [ms, outputs] = await timed(() => sessions[session].run(inputs.get(batch)));
    const { data } = Object.values(outputs)[0];
    return { ms, output: createHash('sha256').update(data).digest('hex') };
  },

  memory() {
    const processBytes = heldBytes();
    return { processBytes, runBytes: processBytes - loadedBytes };
  },

  async openChat(file) {
    ({ llama } = await cpuLlama());
    sequence = (await definitions.llama(file).load()).getSequence();
    return true;
  },

  async generate(count, afresh) {
    if (afresh) {
      await tokens?.return();
      await sequence.clearHistory();
      tokens = sequence.evaluate(sequence.model.tokenize('once upon'), { yieldEogToken: true });
      await tokens.next();
    }
    const output = [];
    const [ms] = await timed(async () => {
      while (output.length < count) output.push((await tokens.next()).value);
    });
    return { ms, output: output.join() };
  },

  /** Gives the bytes that they take together. */
  async openChats(files, contextSize) {
    ({ llama } = await cpuLlama());
    for (const modelPath of files) {
      const model = await llama.loadModel({ modelPath });
      chats.push((await model.createContext({ contextSize })).getSequence());
    }
    return require('../../dist').stats().allocatedBytes;
  },

  async replies(count, atOnce) {
    const reply = async (chat) => {
      await chat.clearHistory();
      const output = [];
      for await (const token of chat.evaluate([300, 301, 302], { yieldEogToken: true }))
        if (output.push(token) === count) break;
      return output;
    };
    const [ms, outputs] = await timed(async () =>
      atOnce ? Promise.all(chats.map(reply)) : [await reply(chats[0]), await reply(chats[1])],
    );
    return { ms, output: outputs.join(' ') };
  },

  /** As a chat does, it evaluates only the part of the prompt that its sequence lacks. */
  async firstToken(index, prompt) {
    const chat = chats[index];
    const [ms] = await timed(async () => {
      await chat.adaptStateToTokens(prompt.slice(0, -1), false);
      const reply = chat.evaluate(prompt.slice(chat.nextTokenIndex), { yieldEogToken: true });
      await reply.next();
      await reply.return();
    });
    return ms;
  },

  /** Brings back a model that gave up its memory. The stock runtime can only load it again. */
  async restart(runtime, file) {
    const definition = definitions[runtime](file);
    if (side === 'stock') {
      const [ms, loaded] = await timed(definition.load);
      await definition.unload(loaded);
      return { ms };
    }
    const { defineModel } = require('../../dist/api/models');
    const model = (sleepers[runtime] ??= defineModel(runtime, definition));
    await model.wake();
    await model.sleep();
    const [ms] = await timed(() => model.wake());
    return { ms };
  },
};

process.on('message', async ({ method, args }) => process.send(await methods[method](...args)));
