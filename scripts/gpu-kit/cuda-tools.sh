#!/bin/sh
# Prints the folder of ptxas, fatbinary and cuobjdump, which it first installs from conda-forge.
# They are those of CUDA 13.0, so that every driver for CUDA 13 loads what they make.
set -eu
prefix=$(cd "$(dirname "$0")/../.." && pwd)/.cache/cuda-tools-13.0

if [ ! -e "$prefix/.done" ]; then
  command -v micromamba >/dev/null || { echo "Install micromamba, for CUDA's tools." >&2 && exit 2; }
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge --override-channels --no-deps \
    cuda-nvcc-tools=13.0 cuda-cuobjdump=13.0 >&2
  touch "$prefix/.done"
fi
echo "$prefix/bin"
