// What the tests' child processes and workers use of the real ONNX Runtime.
const { createHash } = require('node:crypto');
const ort = require('onnxruntime-node');
const { attachOnnxRuntime } = require('../../dist/onnx');
const { encoderInput, encoderModel } = require('./model');

const model = encoderModel();

/** A session with these options. */
const open = (options) => ort.InferenceSession.create(model, { intraOpNumThreads: 1, ...options });

/** Runs a batch, and gives a digest of the output's bits. */
async function run(session, batch) {
  const { y } = await session.run(encoderInput(ort, batch));
  if (!y.data.every(Number.isFinite)) throw new Error('The output is not finite.');
  return createHash('sha256').update(y.data).digest('hex');
}

module.exports = { attachOnnxRuntime, open, ort, run };
