#!/usr/bin/env bash
# Compiles and links a C program, or with a .F90 file a Fortran program, for one
# of the libraries that install-mpi.sh installs.
#
#   mpicc.sh LIBRARY -o PROGRAM [FLAG...] FILE...     LIBRARY as mpirun.sh names it
set -euo pipefail
prefix=${TUTTI_TEST_PREFIX:-/opt/tutti}
library=${1:-}
shift || true

compiler=${CC:-cc} wrapper=mpicc bindings=()
if [[ $* == *.F90* ]]; then
  compiler=${FC:-gfortran} wrapper=mpifort bindings=(-lmpifort)
  [[ $library != openmpi5 ]] || bindings=(-lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh)
fi

# The wrappers from conda-forge want its own compilers, so its libraries are named here.
case $library in
openmpi4 | ucx) exec "$wrapper.openmpi" "$@" ;;
mpich4) exec "$wrapper.mpich" "$@" ;;
openmpi5 | mpich5)
  headers=$prefix/$library/include
  # MPICH 5's module is for a newer gfortran than Debian's. MPICH 4's has the same ABI.
  [[ $library/$wrapper != mpich5/mpifort ]] || headers=$(pkg-config --variable=includedir mpich)
  flags=(-I "$headers" "${bindings[@]}" -lmpi)
  ;;
abi) library=mpich5 flags=(-I "$prefix/mpich5/include" -DMPI_ABI -lmpi_abi) ;;
# Intel's run-time package has no header, and shares MPICH's ABI.
intel) flags=(-I "$(pkg-config --variable=includedir mpich)" "${bindings[@]}" -lmpi) ;;
*)
  echo "usage: mpicc.sh openmpi4|mpich4|openmpi5|mpich5|intel|abi -o PROGRAM [FLAG...] FILE..." >&2
  exit 2
  ;;
esac
exec "$compiler" "$@" -L "$prefix/$library/lib" -Wl,-rpath,"$prefix/$library/lib" "${flags[@]}"
