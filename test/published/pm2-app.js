// A worker that knows nothing of vrampool. It runs a session, says so in a file, and stays.
const { writeFileSync } = require('node:fs');
const ort = require('onnxruntime-node');

ort.InferenceSession.create('plain.onnx').then(async (session) => {
  await session.run({ x: new ort.Tensor(new Float32Array(512), [1, 1, 512]) });
  writeFileSync(`ready-${process.env.NODE_APP_INSTANCE}`, '');
  setInterval(() => session, 1000);
});
