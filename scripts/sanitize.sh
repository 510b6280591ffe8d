#!/usr/bin/env bash
# Runs the native tests under the address, undefined-behaviour and thread sanitizers, runs the
# JavaScript suites on an addon built with the first two, and fuzzes the core. Needs g++ and clang
# with their sanitizer runtimes, cmake, ninja and GoogleTest.
# Usage: scripts/sanitize.sh [address] [addon] [thread] [fuzz]    FUZZ_SECONDS sets how long to fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

build() { # FOLDER SANITIZERS TARGETS COMPILER [CMAKE OPTIONS...]
  cmake -S . -B "$1" -G Ninja -DCMAKE_CXX_COMPILER="$4" \
    -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS_SANITIZE="-O1 -g1" \
    -DCMAKE_CXX_FLAGS="-fsanitize=$2 -fno-sanitize-recover=all" "${@:5}" >/dev/null
  cmake --build "$1" --target $3 -j "$(nproc)" >"$1/build.log" || { cat "$1/build.log" && exit 1; }
}

# One build serves the native tests and the addon.
build_for_address() { # TARGETS
  local folder=.cache/sanitize/address modules=$PWD/node_modules
  node -e 'require("./scripts/build/steps").installDependencies()'
  build $folder address,undefined "$1" clang++ -DCMAKE_JS_VERSION=1 \
    -DCMAKE_JS_INC="$modules/node-api-headers/include;$modules/node-addon-api" \
    -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/$folder/Release"
}

# Older sanitizer runtimes cannot place their shadow memory under the wider address randomisation of
# recent kernels.
run() { setarch "$(uname -m)" --addr-no-randomize "$@"; }

# Runs a share of the GoogleTests on each core.
run_tests() { # FOLDER [OPTIONS...]
  local shards=() status=0
  for ((i = 0; i < $(nproc); i++)); do
    GTEST_TOTAL_SHARDS=$(nproc) GTEST_SHARD_INDEX=$i \
      run "$1/test/native/vrampool_tests" --gtest_brief=1 "${@:2}" &
    shards+=($!)
  done
  for shard in "${shards[@]}"; do wait "$shard" || status=1; done
  return $status
}

[ $# -gt 0 ] || set -- address addon thread fuzz
for check in "$@"; do
  folder=.cache/sanitize/$check
  case $check in
    address)
      build_for_address vrampool_tests
      # Suites under this prefix only add seeds and sizes to others.
      run_tests "$folder" --gtest_filter='-LongSweep/*'
      ;;
    addon)
      # The suites run in a copy of the clone, whose build folder is the sanitized one.
      build_for_address 'vrampool_addon standin fixtures_onnx'
      node -e 'require("./scripts/build/steps").installRuntimes()
        require("./scripts/build/typescript").compileTypeScript()'
      rm -rf "$folder" && mkdir -p "$folder"
      git ls-files -co --exclude-standard -z | xargs -0 cp --parents -t "$folder"
      cp -r dist "$folder"
      ln -s ../address "$folder/build"
      ln -s "$PWD/node_modules" "$folder"
      ln -s "$PWD/test/packages/node_modules" "$folder/test/packages"
      cd "$folder"
      # Node itself leaks at exit.
      run env ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
        LD_PRELOAD="$(clang++ -print-file-name="libclang_rt.asan-$(uname -m).so")" \
        node_modules/.bin/jest 'test/(admission|api|buckets|models|onnx|runtimes|tiers|workers)/'
      cd "$OLDPWD"
      ;;
    thread)
      # The tests bring their own operator new, which Clang's runtime does not allow.
      build "$folder" thread vrampool_tests g++
      # These suites have one thread, and would take most of the time.
      run_tests "$folder" --gtest_filter='-*LongSweep*:*/ModelTest.*:*Faults.*:*Stitch*.*'
      ;;
    fuzz)
      build "$folder" address,undefined,fuzzer-no-link vrampool_fuzz clang++
      mkdir -p "$folder/corpus"
      run "$folder/test/model/vrampool_fuzz" "$folder/corpus" -seed=1 -max_len=2048 -len_control=0 \
        -max_total_time="${FUZZ_SECONDS:-60}" -artifact_prefix="$folder/" -verbosity=0 \
        -print_funcs=0 -print_final_stats=1
      ;;
    *)
      echo "Unknown check '$check'. Choose from address, addon, thread and fuzz." >&2
      exit 2
      ;;
  esac
done
