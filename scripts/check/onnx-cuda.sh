#!/bin/sh
# Runs the tests of ONNX Runtime's genuine CUDA provider, on the stand-in CUDA libraries. npm has no
# provider, so each goes beside the onnxruntime-node of its version: conda-forge's for CUDA 12, and
# the newest, for CUDA 13, from the onnxruntime-gpu wheel.
set -eu
cd "$(dirname "$0")/../.."

from_conda() {
  CONDA_OVERRIDE_CUDA=12.9 micromamba create -q -y -p "$prefix/conda" -c conda-forge \
    --override-channels --no-deps "onnxruntime-cpp=$version=*cuda129" 'libstdcxx>=14'
  providers=$prefix/conda/lib
}

from_wheel() {
  python3 -m venv "$prefix/venv"
  "$prefix/venv/bin/pip" install -q --no-deps --no-compile --target "$prefix/wheel" \
    "onnxruntime-gpu==$version"
  providers=$prefix/wheel/onnxruntime/capi
}

status=0
for release in 1.26.0:conda 1.31.1:wheel; do
  version=${release%:*}
  prefix=$PWD/.cache/onnx-cuda-$version
  if [ ! -e "$prefix/.done" ]; then
    rm -rf "$prefix"
    "from_${release#*:}"
    npm install --silent --prefix "$prefix" --ignore-scripts "onnxruntime-node@$version"
    ln -s "$providers"/libonnxruntime_providers_*.so \
      "$prefix"/node_modules/onnxruntime-node/bin/napi-v*/linux/x64
    touch "$prefix/.done"
  fi
  echo "ONNX Runtime $version"
  ONNX_CUDA_PACKAGES=$prefix npm test -- test/runtimes/cuda-onnx "$@" || status=1
done
exit $status
