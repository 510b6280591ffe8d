#!/bin/sh
# Checks vrampool on this machine's first visible GPU, and writes one report.
# Exits with 0 if nothing failed, 1 if something did, and 2 if the kit could not run.
set -u
ALL_STEPS='contract promises model streams costs benchmark pytorch'
SKIPPED=77

usage() {
  echo "Usage: run.sh [--report FILE] [STEP...]   The steps are: $ALL_STEPS" >&2
  exit 2
}

report=gpu-report.md
if [ "${1:-}" = --report ]; then
  [ $# -ge 2 ] || usage
  report=$2
  shift 2
fi
case $report in /*) ;; *) report=$PWD/$report ;; esac
steps=${*:-$ALL_STEPS}
for step in $steps; do
  case " $ALL_STEPS " in *" $step "*) ;; *) usage ;; esac
done
true >"$report" || exit 2

cd "$(dirname "$0")" || exit 2
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
trap 'exit 2' INT TERM
log=$work/log
failed=0

# Runs a command with its output in $log. A hung driver must not cost the rest of the report.
limited() { # SECONDS COMMAND...
  if command -v timeout >/dev/null; then set -- timeout -k 5 "$@"; else shift; fi
  "$@" >"$log" 2>&1 </dev/null
}

quote_log() {
  printf '\n```text\n%s\n```\n\n' "$(tail -n 60 "$log")"
}

summarize() { # TITLE RESULT
  echo "$1: $2" >&2
  echo "| $1 | $2 |" >>"$work/summary"
}

list_tests() { # FILTER
  bin/checks --gtest_list_tests "--gtest_filter=$1" |
    awk '/^[^ ]/ { suite = $1 } /^  / { print suite $1 }'
}

# Each test has its own process, since a device fault lasts as long as the process.
run_tests() { # TITLE FILTER FAILED|DIFFERS
  printf '\n## %s\n\n' "$1"
  good=0 bad=0 skipped=0
  for name in $(list_tests "$2"); do
    limited 120 bin/checks "--gtest_filter=$name" --gtest_print_time=0
    status=$?
    if [ $status != 0 ]; then
      bad=$((bad + 1))
      echo "- **$3** \`$name\` (exit code $status)"
      quote_log
    elif grep -q '^\[  SKIPPED \]' "$log"; then
      skipped=$((skipped + 1))
      echo "- skipped \`$name\`: $(sed -n '/: Skipped$/{n;p;}' "$log")"
    else
      good=$((good + 1))
      echo "- ok \`$name\`"
    fi
  done
  if [ $((good + bad + skipped)) = 0 ]; then
    failed=1
    summarize "$1" 'FAILED: no test ran'
    return
  fi
  [ $bad = 0 ] || [ "$3" = DIFFERS ] || failed=1
  result="$good ok"
  [ $bad = 0 ] || result="$result, $bad $3"
  [ $skipped = 0 ] || result="$result, $skipped skipped"
  summarize "$1" "$result"
}

run_program() { # TITLE markdown|text COMMAND...
  title=$1 format=$2
  shift 2
  printf '\n## %s\n\n' "$title"
  limited 600 "$@"
  status=$?
  if [ $status = 0 ] && [ "$format" = markdown ]; then cat "$log"; else quote_log; fi
  case $status in
  0) summarize "$title" ok ;;
  "$SKIPPED") summarize "$title" "skipped: $(tail -n 1 "$log")" ;;
  *)
    failed=1
    summarize "$title" "FAILED with exit code $status"
    ;;
  esac
}

run_pytorch() {
  python=${PYTHON:-python3}
  if command -v "$python" >/dev/null; then
    run_program 'PyTorch training' markdown "$python" train.py
  else
    summarize 'PyTorch training' "skipped: $python was not found."
  fi
}

run_step() {
  case $1 in
  contract) run_tests 'Device contract' '*Contract.*/cuda' FAILED ;;
  promises) run_tests 'Driver rules that vrampool relies on' '*Promise.*' FAILED ;;
  model) run_tests 'Driver rules that only the stand-in assumes' '*Model.*' DIFFERS ;;
  streams) run_tests 'Stitched buffers on several streams' 'StitchedStreams*' FAILED ;;
  costs) run_program 'Driver call costs' markdown bin/probe costs ;;
  benchmark) run_program 'Native benchmark' text bin/bench ;;
  pytorch) run_pytorch ;;
  esac
}

heading() { # VERDICT
  printf '# vrampool GPU report\n\n%s\n\n' "$1"
  echo "- Kit: $(cat VERSION)"
  echo "- Run: $(date -u '+%Y-%m-%d %H:%M UTC'), $(uname -srm)"
}

if ! limited 120 bin/probe gpu; then
  { heading '**Nothing was checked: no GPU could be used.**' && quote_log; } | tee "$report" >&2
  exit 2
fi
cp "$log" "$work/gpu"

for step in $ALL_STEPS; do
  case " $steps " in
  *" $step "*) run_step "$step" >>"$work/details" ;;
  *) echo "| $step | not selected |" >>"$work/summary" ;;
  esac
done

verdict='Nothing failed.'
[ $failed = 0 ] || verdict='**Some checks FAILED.**'
if grep -qi '^- GPU: .*stand-in' "$work/gpu"; then
  verdict="**This run used the stand-in driver, not a GPU.** It tests the kit alone: no kernel ran,
and its timings say nothing about any GPU. $verdict"
fi
{
  heading "$verdict"
  cat "$work/gpu"
  printf '\n| Step | Result |\n| --- | --- |\n'
  cat "$work/summary" "$work/details"
} >"$report"
printf '\n%s\nThe report is in %s\n' "$verdict" "$report" >&2
exit $failed
