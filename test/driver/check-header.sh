#!/bin/sh
# Compiles our CUDA declarations against NVIDIA's cuda.h, from $CUDA_INCLUDE or from conda-forge.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)

if [ -z "${CUDA_INCLUDE:-}" ]; then
  prefix=$root/.cache/cuda-headers
  CUDA_INCLUDE=$prefix/targets/x86_64-linux/include
  if [ ! -f "$CUDA_INCLUDE/cuda.h" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "Install micromamba, or set CUDA_INCLUDE to a folder that holds cuda.h." >&2
      exit 2
    fi
    micromamba create -q -y -p "$prefix" -c conda-forge --no-deps 'cuda-cudart-dev_linux-64>=13'
  fi
fi

"${CXX:-c++}" -std=c++17 -fsyntax-only -Wall -Wextra -I"$root/native" -I"$root/test" \
  -isystem "$CUDA_INCLUDE" -x c++ "$root/test/driver/header_check.inc"
version=$(sed -n 's/^#define CUDA_VERSION //p' "$CUDA_INCLUDE/cuda.h")
echo "The declarations match cuda.h of CUDA_VERSION $version."
