// For the tests of ONNX Runtime's genuine CUDA provider, which scripts/check/onnx-cuda.sh installs.
const fs = require('node:fs');
const path = require('node:path');
const { LLAMA_CUDA, onStandins } = require('./cuda-kit');
const { writeLlama } = require('./gguf');

const { ONNX_CUDA_PACKAGES } = process.env;

/** `onStandins` for the provider and for llama.cpp, whose model is `chat`. */
function withProvider(prepare) {
  return onStandins((folder) => {
    prepare(folder);
    writeLlama(path.join(folder, 'chat.gguf'));
    // conda-forge's provider needs a newer one than Debian's.
    const newer = path.join(ONNX_CUDA_PACKAGES, 'conda/lib/libstdc++.so.6');
    if (fs.existsSync(newer)) fs.symlinkSync(newer, path.join(folder, 'libstdc++.so.6'));
    const binaries = path.join(ONNX_CUDA_PACKAGES, 'node_modules/onnxruntime-node/bin/napi-v6');
    return [path.join(binaries, 'linux/x64/libonnxruntime_providers_cuda.so'), LLAMA_CUDA[13]];
  });
}

module.exports = {
  ONNX_CUDA_PACKAGES,
  describeProvider: ONNX_CUDA_PACKAGES ? describe : describe.skip,
  withProvider,
};
