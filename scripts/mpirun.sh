#!/usr/bin/env bash
# Runs a job on this machine under one of the libraries that install-mpi.sh
# installs, with its traffic kept to loopback and any number of ranks allowed.
#
#   mpirun.sh LIBRARY -n 4 PROGRAM [ARG...]
#   mpirun.sh LIBRARY --installed      succeeds if LIBRARY is installed
#
# LIBRARY is openmpi4, mpich4, openmpi5, mpich5, intel, abi (MPICH 5 through
# the standard ABI) or ucx (Open MPI 4 on UCX).
set -euo pipefail
prefix=${TUTTI_TEST_PREFIX:-/opt/tutti}
library=${1:-}
shift || true

export UCX_TLS=${UCX_TLS:-self,sm} UCX_NET_DEVICES=lo FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl_tcp_if_include=lo
export OMPI_MCA_oob_tcp_if_include=lo
# Without these two, Open MPI spends most of its start-up looking for fabrics.
export OMPI_MCA_pml=${OMPI_MCA_pml:-ob1} OMPI_MCA_btl=${OMPI_MCA_btl:-^openib,ofi,uct,usnic}
hydra=(-hosts localhost -localhost localhost)

case $library in
openmpi4) launcher=(mpirun.openmpi --oversubscribe) ;;
ucx)
  export OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any
  launcher=(mpirun.openmpi --oversubscribe)
  ;;
openmpi5) launcher=("$prefix/openmpi5/bin/mpirun" --oversubscribe) ;;
mpich4) launcher=(mpirun.mpich "${hydra[@]}") ;;
mpich5) launcher=("$prefix/mpich5/bin/mpiexec" "${hydra[@]}") ;;
abi)
  export TUTTI_MPI_LIB=$prefix/mpich5/lib/libmpi_abi.so
  launcher=("$prefix/mpich5/bin/mpiexec" "${hydra[@]}")
  ;;
intel)
  export I_MPI_ROOT=$prefix/intel I_MPI_FABRICS=shm
  launcher=("$prefix/intel/bin/mpiexec.hydra" "${hydra[@]}")
  ;;
*)
  echo "usage: mpirun.sh openmpi4|mpich4|openmpi5|mpich5|intel|abi|ucx -n RANKS PROGRAM [ARG...]" >&2
  exit 2
  ;;
esac

if [[ ${1:-} == --installed ]]; then
  command -v "${launcher[0]}" >/dev/null
  exit
fi
if [[ $library == openmpi5 ]] && unshare --net true 2>/dev/null; then
  # Its launcher listens on loopback only where there is no other interface.
  launcher=(unshare --net sh -c 'ip link set lo up && exec "$@"' sh "${launcher[@]}")
fi
exec "${launcher[@]}" "$@"
