// What child processes and workers use to run `convolutionModel` on the CUDA provider.
const { createHash } = require('node:crypto');
const { createRequire } = require('node:module');
const path = require('node:path');

const ort = createRequire(path.join(process.env.ONNX_CUDA_PACKAGES, 'package.json'))(
  'onnxruntime-node',
);
ort.env.logLevel = 'fatal';

const open = (source, options) =>
  ort.InferenceSession.create(source, {
    executionProviders: ['cuda'],
    logSeverityLevel: 4,
    ...options,
  });

/**
 * Gives the batch size whose plan filled the whole output, and a digest of the weights on the
 * device. If the run fails, it gives the error's code and message.
 */
async function convolve(session, batch) {
  const x = new ort.Tensor('float32', new Float32Array(batch * 3 * 66 * 66), [batch, 3, 66, 66]);
  try {
    const { y, table } = await session.run({ x, shape: new ort.Tensor('int64', [2n ** 20n]) });
    const plan = y.data.every((value) => value === y.data[0]) ? y.data[0] : 'mixed';
    return { plan, weights: createHash('sha256').update(table.data).digest('hex') };
  } catch ({ code, message }) {
    return { code, message };
  }
}

/** Has a batch of 24 refused after one of 1 has been planned, and frees the room again. */
async function spoil(pool, session) {
  await convolve(session, 1);
  // A model's run would wait for room that a buffer holds.
  const { allocatedBytes, limitBytes } = pool.stats();
  await pool.setLimit(allocatedBytes + 16 * 2 ** 20);
  const { code } = await convolve(session, 24);
  await pool.setLimit(limitBytes);
  if (code !== 'ERR_VRAMPOOL_OUT_OF_MEMORY') throw new Error(`The run ended with ${code}.`);
}

module.exports = { convolve, open, ort, spoil };
