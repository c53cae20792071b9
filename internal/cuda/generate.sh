#!/usr/bin/env bash
# Compiles kernels.cu to kernels.ptx.gz, after a line with the source's digest.
# It needs nvcc 12.0: a driver refuses the PTX of a toolkit newer than itself.
set -euo pipefail
cd "$(dirname "$0")"
nvcc --version | grep -q 'release 12\.0,' || { echo "generate.sh needs nvcc 12.0" >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
# A fused multiply-add rounds once where Go rounds twice.
nvcc -ptx -arch=compute_70 -std=c++17 --fmad=false -Werror all-warnings -o "$work/kernels.ptx" kernels.cu
{
  echo "// source $(sha256sum <kernels.cu | cut -d' ' -f1)"
  cat "$work/kernels.ptx"
} | gzip -9n >kernels.ptx.gz
