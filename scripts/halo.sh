#!/usr/bin/env bash
# Races grid's halo exchange against MPI with subarray types, on 2 bound processes.
#
#   halo.sh [LIBRARY...]   as mpirun.sh names them; by default all five
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=${TUTTI_TEST_PREFIX:-/opt/tutti}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(($#)) || set -- openmpi4 openmpi5 mpich4 mpich5 intel

CGO_ENABLED=0 go build -o "$work/halo" ./bench/internal/halo
for library; do
  case $library in
  openmpi4) headers=$(pkg-config --variable=includedir ompi-c) ;;
  # Intel's run-time package has no header, and shares MPICH's ABI.
  mpich4 | intel) headers=$(pkg-config --variable=includedir mpich) ;;
  *) headers=$prefix/$library/include ;;
  esac
  bind=(-bind-to core)
  [[ $library != openmpi* ]] || bind=(--bind-to core)
  # It links to nothing: its calls go to the library that the job has loaded.
  "${CC:-cc}" -O2 -shared -fPIC -Wno-stringop-overflow -I "$headers" -o "$work/rival.so" bench/internal/halo/c/halo.c
  scripts/mpirun.sh "$library" -n 2 "${bind[@]}" "$work/halo" -rival "$work/rival.so"
done
