// A profiling tool whose own thread makes collective calls from MPI_Init_thread on. Rank 0 is early for each.
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

static MPI_Comm own;
static pthread_t thread;

static void *monitor(void *unused) {
  int rank, sum;
  PMPI_Comm_rank(own, &rank);
  for (int i = 0; i < 10; i++) {
    PMPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, own);
    if (rank) usleep(30000);
  }
  return NULL;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  return PMPI_Init_thread(argc, argv, required, provided) ?: PMPI_Comm_dup(MPI_COMM_WORLD, &own) ?: pthread_create(&thread, NULL, monitor, NULL);
}

int MPI_Finalize(void) { return pthread_join(thread, NULL) ?: PMPI_Finalize(); }
