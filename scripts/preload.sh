#!/usr/bin/env bash
# Races the preloaded library against the MPI beneath it, from C, on 2 bound processes.
#
#   preload.sh [LIBRARY...]   as mpirun.sh names them; by default all five
#
# RACES names the collectives, as bench/preload/race.c does; by default "allreduce others passed".
# RACE_LONGEST limits the sizes, in bytes.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(($#)) || set -- openmpi4 openmpi5 mpich4 mpich5 intel
read -ra races <<<"${RACES:-allreduce others passed}"

go build -buildmode=c-shared -o "$work/libtutti.so" ./cmd/libtutti
for library; do
  bind=(-bind-to core)
  [[ $library != openmpi* ]] || bind=(--bind-to core)
  scripts/mpicc.sh "$library" -O3 -o "$work/race" bench/preload/race.c -lm
  echo "# $library"
  scripts/mpirun.sh "$library" -n 2 "${bind[@]}" env LD_PRELOAD="$work/libtutti.so" "$work/race" "${races[@]}"
done
