#!/usr/bin/env bash
# Installs what the tests in test/ run under, on Debian, as root.
#
#   install-mpi.sh debian   Open MPI 4.1, MPICH 4.0, Slurm, iproute2, qemu-user, NumPy,
#                           gfortran, HPC Challenge, mpi4py, and on x86-64 the emulated machine of rdma.sh
#                           and a C compiler for arm64
#   install-mpi.sh conda    Open MPI 5, MPICH 5 and Intel MPI from conda-forge,
#                           each in a prefix under $TUTTI_TEST_PREFIX (/opt/tutti)
#   install-mpi.sh          both
#
# What is already installed is left alone.
set -euo pipefail
prefix=${TUTTI_TEST_PREFIX:-/opt/tutti}

install_debian() {
  local missing=() rdma=() cross=() package
  if [[ $(uname -m) == x86_64 ]]; then
    rdma=(qemu-system-x86 linux-image-amd64 busybox-static kmod ibverbs-providers)
    cross=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
  fi
  for package in openmpi-bin libopenmpi-dev mpich libmpich-dev libpmix-dev \
    slurm-wlm munge iproute2 qemu-user libc6-arm64-cross gcc pkgconf python3-numpy \
    gfortran hpcc python3-mpi4py "${rdma[@]}" "${cross[@]}"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# conda_prefix NAME LAUNCHER SPEC
conda_prefix() {
  [[ -x $prefix/$1/bin/$2 ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "install-mpi.sh: micromamba is not on PATH; see https://mamba.readthedocs.io" >&2
    exit 1
  fi
  micromamba create -q -y -p "$prefix/$1" --override-channels -c conda-forge "$3"
}

install_conda() {
  conda_prefix openmpi5 mpirun 'openmpi=5'
  conda_prefix mpich5 mpiexec 'mpich=5'
  conda_prefix intel mpiexec.hydra 'impi_rt=2021.17'
}

case ${1:-all} in
debian) install_debian ;;
conda) install_conda ;;
all) install_debian && install_conda ;;
*)
  echo "usage: install-mpi.sh [debian|conda]" >&2
  exit 2
  ;;
esac
