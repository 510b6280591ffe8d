#!/bin/sh
# Compiles our ONNX Runtime declarations against the real header, from conda-forge.
set -eu
cd "$(dirname "$0")/../.."
prefix=$PWD/.cache/onnx-headers
include=$prefix/include/onnxruntime/core/session
[ -f "$include/onnxruntime_c_api.h" ] ||
  micromamba create -q -y -p "$prefix" -c conda-forge --no-deps 'onnxruntime-cpp=1.24.2=*cpu'

set -- -std=c++17 -Inative -isystem "$include"
"${CXX:-c++}" "$@" -fsyntax-only -Wno-ignored-attributes test/onnx/header_check.cc
clang-tidy --quiet test/onnx/header_check.cc -- "$@"
echo "The declarations match onnxruntime_c_api.h."
