// Calls whose ranks differ in whether they use the MPI_ name or the PMPI_ name.
#include "check.h"
#include <setjmp.h>

static int shuffling;

// by_pmpi holds on all ranks for a third of the calls, and on some for another third. All ranks draw alike.
int by_pmpi(void) {
  static __thread unsigned seed = 1;
  if (!shuffling) return 0;
  int kind = rand_r(&seed) % 3, some = rand_r(&seed);
  return kind == 2 ? some >> world_rank & 1 : kind;
}

// shuffled has the scenarios that follow it mix the names.
void shuffled(void) { shuffling = 1; }

// turns makes five allreduces, of which rank 0 makes three by the MPI_ name.
void turns(void) {
  int odd = world_rank == world_size - 1, pmpi[] = {odd, 1, odd, 0, !odd};
  for (int i = 0; i < LENGTH(pmpi); i++) {
    int mine = given(world_rank, i), sum;
    (pmpi[i] ? PMPI_Allreduce : MPI_Allreduce)(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sum == summed(0, world_size, i), "sum %d is %d", i, sum);
  }
}

// files has MPI call PMPI_ names for itself, as most libraries do for $SCRATCH_FILE.
void files(void) {
  MPI_File file;
  int mine = given(world_rank, 0), all[MAX_RANKS];
  int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
  CHECK(!MPI_File_open(MPI_COMM_WORLD, getenv("SCRATCH_FILE"), mode, MPI_INFO_NULL, &file), "no file");
  MPI_File_write_at_all(file, world_rank * sizeof mine, &mine, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_sync(file);
  MPI_File_read_at_all(file, 0, all, world_size, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  for (int r = 0; r < world_size; r++) CHECK(all[r] == given(r, 0), "rank %d wrote %d", r, all[r]);
}

static int total;

// All ranks but 0 make their call last, so that it returns into MPI.
__attribute__((optimize("O2"))) static int sum_up(MPI_Comm comm, int key, void *value, void *extra) {
  static const int one = 1;
  if (world_rank) return PMPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  PMPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return total != world_size;
}

static jmp_buf escape;

static void leave(MPI_Comm *comm, int *code, ...) { longjmp(escape, 1); }

// exits has calls return elsewhere than to their makers: from the tail of a callback, and from an error handler.
void exits(void) {
  int key;
  MPI_Comm comm;
  MPI_Errhandler handler;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  MPI_Comm_create_errhandler(leave, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  if (world_rank == 1 && !setjmp(escape)) MPI_Allreduce(&(double){1}, &(double){0}, 1, MPI_DOUBLE, MPI_BAND, comm);

  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_up, &key, NULL);
  MPI_Comm_set_attr(comm, key, NULL);
  MPI_Comm_delete_attr(comm, key);
  CHECK(total == world_size, "the total is %d", total);
}
