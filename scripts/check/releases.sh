#!/bin/sh
# Runs the main tests of each runtime on the CPU, with its oldest release that we serve and with
# those whose addon changed its shape. `npm test` has the newest.
set -eu
cd "$(dirname "$0")/../.."

LLAMA='3.10.0 3.17.1 3.18.1 3.19.0 3.21.1'
ONNX='1.21.0 1.22.0'

install() { # PACKAGE VERSION [MORE PACKAGES]
  prefix=.cache/releases/$1-$2
  [ ! -e "$prefix/.done" ] || return 0
  npm install --silent --prefix "$prefix" --ignore-scripts --no-audit --omit=optional --omit=peer \
    "$1@$2" ${3:+"$3"} && touch "$prefix/.done"
}

status=0
check() { # PACKAGE VERSION TEST...
  echo "$1 $2"
  prefix=$PWD/.cache/releases/$1-$2
  shift 2
  # The count shows a test that was renamed.
  [ -e "$prefix/.done" ] &&
    EARLIER_RELEASE=$prefix npm test -- runtimes/llama runtimes/register -t "$(IFS='|' && echo "$*")" &&
    [ "$(cat .cache/reports/counts)" = "$# 0" ] || { echo "FAILED: $# tests must pass" && status=1; }
}

for version in $LLAMA; do
  install node-llama-cpp "$version" "@node-llama-cpp/linux-x64@$version" &
done
for version in $ONNX; do install onnxruntime-node "$version" & done
wait

for version in $LLAMA; do
  check node-llama-cpp "$version" 'a pipeline, a session and a chat' 'a chat that sleeps in RAM' \
    'two chats at once' 'a refusal is our error, leaves' 'refused at any step.*small' \
    'chats inside use, inside admit' 'signals end a wait' 'with stopOnAbortSignal'
done
# The first that can free an adapter again.
check node-llama-cpp 3.19.0 'a LoRA adapter ends'
for version in $ONNX; do
  check onnxruntime-node "$version" "a session's options, errors and class" \
    'a session that can never fit' "bounds a run's wait for its model" 'over many reloads'
done
exit $status
