#!/bin/sh
# Checks vrampool on this machine's first visible GPU, and writes one report.
# Exits with 0 if nothing failed, 1 if something did, and 2 if the kit could not run.
set -u
# Each step, with the percentage of the time that is kept for it. It may also use what is left over.
PLAN='contract:6 promises:6 model:6 streams:3 pool:6 aliases:2 costs:3 sleep:5 turns:3
  benchmark:11 pytorch:20 example:2 doctor:3 runtimes:17 faults:6'
ALL_STEPS=$(for entry in $PLAN; do printf '%s ' "${entry%:*}"; done)
LATE=124
SKIPPED=77

usage() {
  echo "Usage: run.sh [--report FILE] [--seconds N] [STEP...]   The steps are: $ALL_STEPS" >&2
  exit 2
}

report=gpu-report.md
seconds=460
while [ $# -ge 2 ]; do
  case $1 in
  --report) report=$2 ;;
  --seconds) seconds=$2 ;;
  *) break ;;
  esac
  shift 2
done
case $seconds in '' | 0* | *[!0-9]*) usage ;; esac
case $report in /*) ;; *) report=$PWD/$report ;; esac
steps=${*:-$ALL_STEPS}
for step in $steps; do
  case " $ALL_STEPS " in *" $step "*) ;; *) usage ;; esac
done
command -v timeout >/dev/null || { echo 'The kit needs the command timeout.' >&2 && exit 2; }
true >"$report" || exit 2

cd "$(dirname "$0")" || exit 2
kit=$PWD
python=${PYTHON:-python3}
# The checks choose their own settings.
for name in $(env | sed -n 's/^\(VRAMPOOL_[A-Z_]*\)=.*/\1/p'); do unset "$name"; done
# shellcheck disable=SC3045
ulimit -c 0
work=$(mktemp -d) || exit 2
child=
trap 'rm -rf "$work"' EXIT
trap '[ -z "$child" ] || kill "$child"; exit 2' INT TERM HUP
out=$work/out
err=$work/err
: >"$work/summary"
: >"$work/details"
: >"$work/unpassed"
failed=0
began=$(date +%s)
date=$(date -u '+%Y-%m-%d %H:%M UTC')

# Runs a command until $deadline at the latest, with its output in $out and $err. Sets $status.
limited() { # SECONDS COMMAND...
  left=$((deadline - $(date +%s)))
  [ "$left" -le "$1" ] || left=$1
  shift
  : >"$out"
  : >"$err"
  status=$LATE
  [ "$left" -gt 0 ] || return 0
  end=$(($(date +%s) + left))
  timeout -k 2 "$left" "$@" >"$out" 2>"$err" </dev/null &
  child=$!
  wait "$child" 2>/dev/null
  status=$?
  child=
  if [ "$status" = 137 ] && [ "$(date +%s)" -ge "$end" ]; then status=$LATE; fi
}

quote() { # LANGUAGE, of standard input
  text=$(cat)
  [ -z "$text" ] || printf '\n```%s\n%s\n```\n\n' "$1" "$text"
}

# Every result goes through here, so that the verdict misses none. CHECKS is a file in which a check
# that did not pass has a line that starts with "- skipped", or with "- " and a word in bold.
summarize() { # RESULT [CHECKS]
  printf '%s: %s\n' "$title" "$1" >&2
  printf '| %s | %s |\n' "$title" "$1" >>"$work/summary"
  case $1 in skipped:*) ;; *FAILED*) failed=1 ;; esac
  {
    [ $# = 1 ] || sed -nE 's/^- (\*\*|skipped )/\1/p' "$2"
    case $1 in skipped:* | not*) printf '%s\n' "$1" ;; *FAILED:*) echo "**FAILED**:${1#*FAILED:}" ;; esac
  } | while IFS= read -r line; do printf -- '- %s: %s\n' "$title" "$line"; done >>"$work/unpassed"
}

# Such as ", 2 FAILED, 1 skipped".
tally() { # CHECKS
  for word in FAILED DIFFERS WARNING skipped; do
    count=$(grep -cE "^- (\*\*)?$word" "$1") && printf ', %s %s' "$count" "$word"
  done
}

ending() {
  if [ "$status" = $LATE ]; then echo 'out of time'; else echo "exit code $status"; fi
}

# Turns GoogleTest's output into the report's lines, up to the first test that failed or did not
# end. That one's name and output go to $work/bad.
sift() {
  rm -f "$work/bad"
  awk -v bad="$work/bad" '
    /^\[ RUN      \] / { name = $4; text = ""; why = ""; next }
    name == "" { next }
    /^\[       OK \] / { print "- ok `" name "`"; name = ""; next }
    /^\[  SKIPPED \] / { print "- skipped `" name "`: " why; name = ""; next }
    /^\[  FAILED  \] / { exit }
    { text = text $0 "\n"; if (skipping) why = $0; skipping = /: Skipped$/ }
    END { if (name != "") printf "%s\n%s", name, text >bad }' "$out"
}

# Tests share a process, since opening a GPU is slow, until one fails: a device fault lasts as long
# as the process.
run_tests() { # TITLE FILTER FAILED|DIFFERS [MOST_IN_A_PROCESS]
  title=$1
  printf '\n## %s\n\n' "$title"
  : >"$work/lines"
  bin/checks --gtest_list_tests "--gtest_filter=$2" |
    awk '/^[^ ]/ { suite = $1 } /^  / { print suite $1 }' >"$work/names"
  total=$(($(wc -l <"$work/names")))
  while ended=$(grep -c '^- ' "$work/lines"); [ "$ended" -lt "$total" ]; do
    [ "$(date +%s)" -lt "$deadline" ] || break
    names=$(tail -n "+$((ended + 1))" "$work/names" | head -n "${4:-$total}" | paste -s -d : -)
    limited 20 bin/checks "--gtest_filter=$names" --gtest_fail_fast --gtest_color=no
    passed=$(sift | tee -a "$work/lines" | wc -l)
    name=${names%%:*}
    if [ -f "$work/bad" ]; then
      name=$(head -n 1 "$work/bad")
      # The others used up its time, so it gets another process.
      [ "$status" = $LATE ] && [ "$passed" -gt 0 ] && continue
    elif [ "$passed" -gt 0 ]; then
      # Tests of misuse make the stand-in end with an error. Nothing else may, or hang at its end.
      case $status:$standin:$step in 0:* | *:yes:model | *:yes:faults) continue ;; esac
      name=$(tail -n 1 "$work/lines" | cut -d '`' -f 2)
      sed '$d' "$work/lines" >"$work/kept" && mv "$work/kept" "$work/lines"
    fi
    {
      echo "- **$3** \`$name\` ($(ending))"
      { tail -n +2 "$work/bad" 2>/dev/null; cat "$err"; } | tail -n 60 | quote text | sed 's/^./  &/'
    } >>"$work/lines"
  done
  cat "$work/lines"

  result="$(grep -c '^- ok' "$work/lines") ok$(tally "$work/lines")"
  if [ "$ended" -lt "$total" ]; then
    result="$result, FAILED: out of time for $((total - ended))"
  elif [ "$total" = 0 ]; then
    result='FAILED: no test ran'
  fi
  summarize "$result" "$work/lines"
}

# The lines for the checks in a program's output that did not pass. Markdown has them as they are.
checks_in() { # FORMAT
  # shellcheck disable=SC2016
  case $1 in
  markdown) cat ;;
  text) sed -nE 's/^FAILED +/- **FAILED** /p; s/^warning +/- **WARNING** /p; s/^skipped +/- skipped /p' | tr -s ' ' ;;
  json)
    sed -nE 's/^\{"measurement":"(.*)","allocator":"(.*)","completed":false.*/- **FAILED** `\1` of \2: out of memory/p
      s/^  "error": "(.*)",?$/- **FAILED** \1/p
      /^  "checks": \{/,/\}/ {
        s/^ *"(.*)": false,?$/- **FAILED** `\1`/p
        s/^ *"(.*)": null,?$/- skipped `\1`: It needs kernels that compute./p
      }'
    ;;
  esac
}

run_program() { # TITLE markdown|json|text COMMAND...
  title=$1 format=$2
  shift 2
  printf '\n## %s\n\n' "$title"
  limited "$seconds" "$@"
  if [ "$format" = markdown ]; then cat "$out"; else quote "$format" <"$out"; fi
  [ "$status" = 0 ] || tail -n 60 "$err" | quote text
  checks_in "$format" <"$out" >"$work/lines"
  counts=$(tally "$work/lines")
  case $status:$counts in
  0:*FAILED*) summarize "${counts#, }" "$work/lines" ;;
  0:*) summarize "ok$counts" "$work/lines" ;;
  $SKIPPED:*) summarize "skipped: $(tail -n 1 "$out" | tr -d '|')" ;;
  *) summarize "FAILED: $(ending)" "$work/lines" ;;
  esac
}

skip() { # TITLE REASON
  title=$1
  summarize "skipped: $2"
}

run_benchmark() {
  run_program 'Native benchmark' json bin/bench
  title="PyTorch's allocator in that benchmark"
  if [ ! -f peers/torch.so ]; then
    skip "$title" 'The kit was made without it.'
  elif [ "$standin" = yes ] || grep -q '^- Driver: CUDA 1[012]\.' "$work/gpu"; then
    skip "$title" 'It needs a real driver for CUDA 13.'
  else
    run_program "$title" json env "LD_LIBRARY_PATH=$kit/peers${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
      sh -ec 'for name in speed latency threads usage; do bin/bench $name --allocator peers/torch.so; done'
  fi
}

run_pytorch() {
  if command -v "$python" >/dev/null; then
    run_program 'PyTorch training' markdown "$python" train.py
  else
    skip 'PyTorch training' "$python was not found."
  fi
}

# The user's folders of libraries, and then those in which a machine may have CUDA's without the
# loader knowing: the toolkit's, a container's driver, and those that PyTorch installs.
library_path() {
  {
    printf '%s\n' "${LD_LIBRARY_PATH:-}" /usr/local/cuda/lib64 /usr/local/nvidia/lib64
    timeout 10 "$python" -c 'import glob, sys
for path in sys.path: print(*sorted(glob.glob(glob.escape(path) + "/nvidia/*/lib")), sep="\n")'
  } 2>/dev/null </dev/null | grep . | paste -s -d : -
}

run_node() { # TITLE FORMAT PROGRAM [ARGUMENT...]
  title=$1 format=$2 program=$kit/package/$3
  shift 3
  if [ ! -f package/node ]; then
    skip "$title" 'The kit was made without --node.'
    return
  fi
  # The doctor looks for runtimes around its working folder.
  [ ! -d package/test/packages ] || cd package/test/packages || exit 2
  run_program "$title" "$format" env "LD_LIBRARY_PATH=$(library_path)" "$kit/package/node" "$program" "$@"
  cd "$kit" || exit 2
}

run_runtimes() {
  title='Runtimes with and without the pool'
  if [ ! -d package/test/packages ]; then
    skip "$title" 'The kit was made without --runtimes.'
  elif [ -d package/onnx ]; then
    run_node "$title" json test/runtimes/on-gpu.js --onnx-packages "$kit/package/onnx"
  else
    run_node "$title" json test/runtimes/on-gpu.js
    skip 'ONNX Runtime among them' 'The kit was made without --onnx-packages.'
  fi
}

run_step() {
  case $1 in
  contract) run_tests 'Device contract' '*Contract.*/cuda' FAILED ;;
  promises) run_tests 'Driver rules that vrampool relies on' '*Promise.*' FAILED ;;
  model) run_tests 'Driver rules that only the stand-in assumes' '*Model.*' DIFFERS ;;
  streams) run_tests 'Stitched buffers on several streams' 'StitchedStreams*' FAILED ;;
  pool) run_tests 'The pool on this driver' 'Pool*-*Fault.*' FAILED ;;
  aliases) run_tests 'One page through two addresses at once' '*/Aliases.*' DIFFERS ;;
  costs) run_program 'Driver call costs' markdown bin/probe costs ;;
  sleep) run_program 'Sleep and wake' markdown bin/probe sleep "$model_mib" ;;
  turns) run_node 'Models that take turns' markdown scripts/gpu-kit/turns.js "$model_mib" ;;
  benchmark) run_benchmark ;;
  pytorch) run_pytorch ;;
  example) run_node 'A kernel on a pool buffer, from Node' text examples/kernel/main.js ;;
  doctor) run_node 'The doctor' text dist/tools/cli/main.js doctor --backend cuda ;;
  runtimes) run_runtimes ;;
  faults)
    run_tests 'The pool after a device fault' 'Pool*Fault.*' FAILED 1
    run_tests 'Misuse, and device faults' '*Fault.*-Pool*' DIFFERS 1
    ;;
  esac
}

heading() { # VERDICT
  printf '# vrampool GPU report\n\n%s\n\nAbout this run:\n\n' "$1"
  echo "- Kit: $(cat VERSION)"
  echo "- Run: $date, $(uname -srm), $(($(date +%s) - began)) s"
}

write_report() { # HEADLINE
  verdict=$1
  [ ! -s "$work/unpassed" ] || verdict="$1 These did not pass:

$(cat "$work/unpassed")"
  [ "$standin" = no ] ||
    verdict="**This run used the stand-in driver, not a GPU.** It tests the kit alone: no kernel ran,
and its timings say nothing about any GPU. $verdict"
  {
    heading "$verdict"
    cat "$work/gpu"
    printf '\n| Step | Result |\n| --- | --- |\n'
    cat "$work/summary" "$work/details"
  } >"$report"
}

deadline=$((began + seconds))
limited 30 bin/probe gpu
if [ "$status" != 0 ]; then
  { heading '**Nothing was checked: no GPU could be used.**' && cat "$out" "$err" | quote text; } |
    tee "$report" >&2
  exit 2
fi
cp "$out" "$work/gpu"
standin=no model_mib=1024
if grep -qi '^- GPU: .*stand-in' "$work/gpu"; then standin=yes model_mib=32; fi

selected() { case " $steps " in *" ${1%:*} "*) ;; *) return 1 ;; esac }
kept=0
for entry in $PLAN; do
  if selected "$entry"; then kept=$((kept + ${entry#*:})); fi
done
for entry in $PLAN; do
  # The card may be taken away at any moment.
  write_report '**The run did not reach its end.**'
  step=${entry%:*}
  if selected "$step"; then
    kept=$((kept - ${entry#*:}))
    deadline=$((began + seconds - seconds * kept / 100))
    run_step "$step" >>"$work/details"
  else
    title=$step && summarize 'not selected' 2>/dev/null
  fi
done

if [ $failed = 1 ]; then
  write_report '**Some checks FAILED.**'
elif [ -s "$work/unpassed" ]; then
  write_report '**Not every check passed.**'
else
  write_report 'Every check passed.'
fi
printf '\n%s\nThe report is in %s\n' "$verdict" "$report" >&2
exit $failed
