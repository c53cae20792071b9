// A profiling tool, which wraps a few calls and counts them.
#include <mpi.h>
#include <stdio.h>

static int calls;

int MPI_Init(int *argc, char ***argv) { return PMPI_Init(argc, argv); }

int MPI_Allreduce(const void *in, void *out, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  int code = PMPI_Allreduce(in, out, n, type, op, comm);
  return calls++, code;
}

int MPI_Bcast(void *buffer, int n, MPI_Datatype type, int root, MPI_Comm comm) { return calls++, PMPI_Bcast(buffer, n, type, root, comm); }

int MPI_Finalize(void) {
  printf("the tool saw %d calls\n", calls);
  return PMPI_Finalize();
}
