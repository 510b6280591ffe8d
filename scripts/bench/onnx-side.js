// One side of scripts/bench/onnx.js, in a process of its own so that its memory can be measured.
const { createHash } = require('node:crypto');
const { readFileSync } = require('node:fs');
const ort = require('onnxruntime-node');
const { encoderInput, encoderModel } = require('../../test/onnx/model');

const [side, modelFile] = process.argv.slice(2);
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

const sessions = [];
const inputs = new Map();
let loadedBytes;

const methods = {
  async load(count, batches) {
    const sessionOptions = { intraOpNumThreads: 1 };
    const options =
      side === 'pool'
        ? require('../../dist/onnx').attachOnnxRuntime({ sessionOptions })
        : sessionOptions;
    for (let seed = 1; seed <= count; seed++) {
      const model = modelFile || encoderModel({ width: SHAPE.width, layers: 2, seed });
      sessions.push(await ort.InferenceSession.create(model, options));
    }
    for (const batch of batches) {
      inputs.set(
        batch,
        modelFile ? tokenInput(sessions[0], batch) : encoderInput(ort, batch, SHAPE),
      );
    }
    loadedBytes = heldBytes();
    return ort.env.versions.node;
  },

  async run(session, batch) {
    const start = performance.now();
    const outputs = await sessions[session].run(inputs.get(batch));
    const ms = performance.now() - start;
    const { data } = Object.values(outputs)[0];
    return { ms, digest: createHash('sha256').update(data).digest('hex') };
  },

  memory() {
    const processBytes = heldBytes();
    return { processBytes, runBytes: processBytes - loadedBytes };
  },
};

process.on('message', async ({ method, args }) => process.send(await methods[method](...args)));
