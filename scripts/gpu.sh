#!/usr/bin/env bash
# Tests and times package gpu on one real GPU. It builds apart from running, so
# that the machine with the GPU needs no Go.
#
#   gpu.sh build DIR      the test binary, tutti and the example
#   gpu.sh test DIR       the real suite, and the example
#   gpu.sh sanitize DIR   the kernels under compute-sanitizer
#   gpu.sh bench DIR      the figures of docs/gpu.md; needs Open MPI's mpirun
#   gpu.sh latency DIR    those of them that are medians of five launches; likewise
#
# Set TUTTI_NCCL_LIB unless the loader finds libnccl.so.2. All traffic stays on
# loopback.
set -euo pipefail
dir=$(realpath -m "${2:?usage: gpu.sh build|test|sanitize|bench|latency DIR}")
scripts=$(realpath "$(dirname "$0")")
export TUTTI_TEST_GPU=1 NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_NET_PLUGIN=none NCCL_RAS_ENABLE=0

# race RANKS SUBJECT ARG...: each rank is a host of its own to NCCL, which would otherwise
# refuse them.
race() {
  echo "== $1 ranks: tutti bench ${*:2}"
  # shellcheck disable=SC2016 # Each rank's shell expands them.
  "$scripts/mpirun.sh" openmpi4 -n "$1" sh -c 'NCCL_HOSTID=$$ exec "$@"' sh "$dir/tutti" bench "${@:2}" --place out
}

case $1 in
build)
  cd "$scripts/.."
  export CGO_ENABLED=0
  go test -c -ldflags='-s -w' -o "$dir/gpu.test" ./gpu
  go build -ldflags='-s -w' -o "$dir/" ./cmd/tutti ./examples/gpu
  ;;
test)
  "$dir/tutti" info
  "$dir/gpu.test" -test.run TestReal -test.timeout 8m "${@:3}"
  "$dir/gpu" -ranks 4
  "$dir/tutti" run -n 2 "$dir/gpu"
  ;;
sanitize)
  for tool in memcheck initcheck; do
    compute-sanitizer --tool $tool --error-exitcode 1 "$dir/gpu.test" -test.run TestRealKernels
  done
  # NCCL's own calls of the driver fail by design, and it moves padding that nothing has written.
  compute-sanitizer --tool memcheck --report-api-errors no --error-exitcode 1 "$dir/gpu.test" -test.run TestRealWidening
  ;;
bench)
  for ranks in 2 4; do
    race $ranks allreduce --gpu --vs staged -z 0 -n 7500 --sizes 4K,64K,256K,1M
    race $ranks allreduce --gpu --vs gpu-copy -z 0 -n 750 -w 1 -d float,bfloat16 --sizes 16M,256M
    # These rivals are too slow for long runs, so our time includes a cold start.
    race $ranks allreduce --gpu --vs nccl -z 0 -n 5 -w 1 -m 5 -d float,bfloat16 --sizes 4K,64K,256K,1M
    race $ranks allreduce --gpu --vs staged,nccl -z 0 -n 3 -w 1 -d float,bfloat16 --sizes 16M,256M
  done
  race 1 allreduce --via gpu-nccl --vs nccl -z 0 -n 3000 -w 1 --sizes 4K,1M,16M,256M
  race 1 allreduce --via gpu-nccl --vs nccl --sizes 4K,1M,16M,256M
  race 2 allreduce --via gpu-nccl --vs nccl -z 0 -n 30 -w 1 --sizes 4K,1M,16M
  race 1 allreduce --via gpu-host -z 0 -n 1500 -b 1K -e 1M -f 2
  ;;
latency)
  for _ in $(seq "${3:-5}"); do
    race 2 allreduce --gpu --vs staged --time 40ms --sizes 8,4K,16K,32K,64K,128K,256K,1M,16M
    race 2 pingpong --gpu --vs gpu-copy -z 0 -n 150 -w 3 --sizes 4K,16M,256M
    "$dir/gpu.test" -test.run '^$' -test.bench Queueing -test.benchtime 1x
  done
  ;;
*)
  echo "unknown step $1: choose among build, test, sanitize, bench, latency" >&2
  exit 2
  ;;
esac
