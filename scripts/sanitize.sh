#!/usr/bin/env bash
# Runs the native tests under the address, undefined-behaviour and thread sanitizers, and fuzzes the
# core. Needs g++ and clang with their sanitizer runtimes, cmake, ninja and GoogleTest.
# Usage: scripts/sanitize.sh [address] [thread] [fuzz]    FUZZ_SECONDS sets how long to fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

build() { # FOLDER SANITIZERS TARGET COMPILER
  cmake -S . -B "$1" -G Ninja -DCMAKE_CXX_COMPILER="$4" \
    -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS_SANITIZE="-O1 -g1" \
    -DCMAKE_CXX_FLAGS="-fsanitize=$2 -fno-sanitize-recover=all" >/dev/null
  cmake --build "$1" --target "$3" -j "$(nproc)" >"$1/build.log" || { cat "$1/build.log" && exit 1; }
}

# Older sanitizer runtimes cannot place their shadow memory under the wider address randomisation of
# recent kernels.
run() { setarch "$(uname -m)" --addr-no-randomize "$@"; }

[ $# -gt 0 ] || set -- address thread fuzz
for check in "$@"; do
  folder=.cache/sanitize/$check
  case $check in
    address)
      build "$folder" address,undefined vrampool_tests clang++
      run "$folder/test/native/vrampool_tests" --gtest_brief=1
      ;;
    thread)
      # The tests bring their own operator new, which Clang's runtime does not allow.
      build "$folder" thread vrampool_tests g++
      run "$folder/test/native/vrampool_tests" --gtest_brief=1
      ;;
    fuzz)
      build "$folder" address,undefined,fuzzer-no-link vrampool_fuzz clang++
      mkdir -p "$folder/corpus"
      run "$folder/test/model/vrampool_fuzz" "$folder/corpus" -seed=1 -max_len=2048 -len_control=0 \
        -max_total_time="${FUZZ_SECONDS:-60}" -artifact_prefix="$folder/" -verbosity=0 \
        -print_final_stats=1
      ;;
    *)
      echo "Unknown check '$check'. Choose from address, thread and fuzz." >&2
      exit 2
      ;;
  esac
done
