#!/usr/bin/env bash
# Races tutti against the five libraries of install-mpi.sh, and rewrites the
# tables and plots of docs/performance.md. Needs root, for hosts.sh. Arguments
# go to `tutti matrix`:
#
#   matrix.sh                                 everything that has no stored result
#   matrix.sh --only '^allreduce\.' --fresh   one row again
set -euo pipefail
cd "$(dirname "$0")/.."

libraries=()
for name in openmpi4 openmpi5 mpich4 mpich5 intel; do
  if ! scripts/mpirun.sh "$name" --installed; then
    echo "$name is not installed: run scripts/install-mpi.sh" >&2
    exit 1
  fi
  libraries+=(--mpi "$name=scripts/mpirun.sh $name")
done

CGO_ENABLED=0 go build -o dist/tutti ./cmd/tutti
export TUTTI_TEST_NAME=tutti-matrix
trap 'scripts/hosts.sh down' EXIT
scripts/hosts.sh up
dist/tutti matrix "${libraries[@]}" --fabric "ucx=scripts/mpirun.sh ucx" --hosts "tcp=scripts/hosts.sh pair" "$@"
