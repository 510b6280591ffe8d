// What the tests' child processes and workers use of the real ONNX Runtime.
const { createHash } = require('node:crypto');
const ort = require('onnxruntime-node');
const { attachOnnxRuntime } = require('../../dist/adapters/onnx');
const { encoderInput, encoderModel } = require('./model');

const model = encoderModel();

/** A session with these options. */
const open = (options) => ort.InferenceSession.create(model, { intraOpNumThreads: 1, ...options });

/** Runs a batch, and gives a digest of the output's bits. */
async function run(session, batch, shape) {
  const { y } = await session.run(encoderInput(ort, batch, shape));
  if (!y.data.every(Number.isFinite)) throw new Error('The output is not finite.');
  return createHash('sha256').update(y.data).digest('hex');
}

/** One with 11 MiB of weights. */
function openLarge(options, seed = 1) {
  const large = encoderModel({ width: 512, seed });
  return ort.InferenceSession.create(large, { intraOpNumThreads: 1, ...options });
}

const runLarge = (session, batch) => run(session, batch, { width: 512 });

module.exports = { attachOnnxRuntime, open, openLarge, ort, run, runLarge };
