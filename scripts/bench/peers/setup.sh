#!/usr/bin/env bash
# Downloads PyTorch's and RMM's allocators from conda-forge (about 500 MB, once) and builds them
# into plug-ins of the benchmark. Needs x86-64 Linux, micromamba and g++, and no GPU.
set -euo pipefail
[ $# = 2 ] || { echo "usage: $0 PEERS_FOLDER STAND_IN_LIBCUDA" >&2; exit 2; }
src=$(cd "$(dirname "$0")" && pwd)
libcuda=$(realpath "$2")
mkdir -p "$1"/{lib,standin}
cd "$1"
export MAMBA_ROOT_PREFIX=$PWD/mamba

fetch() { # PREFIX PACKAGE...
  local prefix=$PWD/$1
  shift
  [ -e "$prefix/.done" ] && return
  command -v micromamba >/dev/null || { echo "micromamba is not on the PATH" >&2; exit 1; }
  micromamba create -q -y -p "$prefix" -c conda-forge --override-channels --no-deps "$@" >&2
  touch "$prefix/.done"
}
fetch torch 'libtorch=2.10.0=cuda130*'
fetch deps cuda-cudart-dev_linux-64=13.0.96 cuda-crt-dev_linux-64=13.0.88 'libstdcxx>=14' 'libgcc>=14'
fetch rmm librmm=22.06.01 spdlog=1.10.0 thrust=1.16.0
fetch cudart cuda-cudart_linux-64=13.0.96

# Copies, because libc10_cuda.so prefers whatever lies beside it to LD_LIBRARY_PATH, which must
# choose between the genuine runtime in cudart/ and the one in standin/.
cp -fL torch/lib/libc10{,_cuda}.so deps/lib/{libstdc++.so.6,libgcc_s.so.1} lib/
cxx=(g++ -std=c++17 -O3 -DNDEBUG -Wall -fPIC -shared -pthread -I "$src/.."
  -isystem deps/targets/x86_64-linux/include)

echo 'libcudart.so.13 { global: cuda*; local: *; };' >standin/exports.map
gcc -O2 -fPIC -c "$src/idle_calls.c" -o standin/idle_calls.o
gcc -shared standin/idle_calls.o -o standin/libnvidia-ml.so.1
"${cxx[@]}" "$src/cudart.cc" standin/idle_calls.o "$libcuda" -ldl \
  -Wl,-soname,libcudart.so.13,--version-script,standin/exports.map -o standin/libcudart.so.13

plugin=("${cxx[@]}" -fvisibility=hidden -fvisibility-inlines-hidden -fno-plt)
"${plugin[@]}" -isystem torch/include "$src/torch.cc" -Llib -lc10_cuda -lc10 -o lib/torch.so
"${plugin[@]}" -isystem rmm/include -DSPDLOG_ACTIVE_LEVEL=SPDLOG_LEVEL_OFF \
  -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP "$src/rmm.cc" standin/libcudart.so.13 -o lib/rmm.so
