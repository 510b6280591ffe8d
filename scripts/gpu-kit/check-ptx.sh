#!/bin/sh
# Assembles the kernels of the kit and of the example, and checks with NVIDIA's tools how the doctor
# reads a library's GPU code and how the kit rewrites it.
set -eu
cd "$(dirname "$0")/../.."
tools=$(sh scripts/gpu-kit/cuda-tools.sh)

output=$(mktemp)
trap 'rm -f "$output"' EXIT
for file in scripts/gpu-kit/kernels.ptx examples/kernel/scale.ptx; do
  for gpu in sm_75 sm_80 sm_90; do
    "$tools/ptxas" --warning-as-error --gpu-name "$gpu" -o "$output" "$file"
    echo "$file assembles for $gpu."
  done
done
CUDA_TOOLS=$tools npm test -- test/gpu-kit/one-card
