// Plays ONNX Runtime's CUDA provider, in a child process.
const ort = require('../../build/fixtures/onnx_mock.node');
const { attachOnnxRuntime } = require('../../dist/adapters/onnx');
const standin = require('../driver/standin');

let pattern = 0;

/** A stream whose work runs only when something waits for it. */
function busyStream() {
  const stream = standin.createStream();
  standin.hold(stream);
  return stream;
}

/** Allocates 8 MiB naming the stream `told`, queues kernels on `stream`, and frees at once. */
function use(told, stream) {
  const byteLength = 8 * 2 ** 20;
  const buffer = { address: ort.alloc('Cuda:0', byteLength, told), byteLength };
  standin.launchWrite(stream, buffer, ++pattern);
  standin.launchCheck(stream, buffer, pattern);
  ort.free('Cuda:0', buffer.address);
  return buffer.address;
}

module.exports = (minorVersion = 23) => {
  ort.setVersion(`1.${minorVersion}.0`, minorVersion);
  attachOnnxRuntime();
  return { attachOnnxRuntime, busyStream, ort, standin, use };
};
