// Races MPI_X against PMPI_X in one launch. With libtutti.so preloaded, that is tutti against the library beneath.
//
//   race [COLLECTIVE...]    by default allreduce; "others" is the rest, and "passed" a call that goes to MPI
//
// A size is that of the longest buffer, up to $RACE_LONGEST bytes or 64 MiB.
// The two take turns for ROUNDS rounds, and a ratio is the median of the
// rounds' ratios. A round's time is the slowest rank's. Every round's result is checked against a plain loop.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 7, LONGEST = 64 << 20 };
static const double ROUND_SECONDS = 0.002;

enum collective { ALLREDUCE, REDUCE, REDUCE_SCATTER, SCAN, EXSCAN, BCAST, ALLGATHER, GATHER, SCATTER, ALLTOALL, BARRIER, PASSED };
static const char *names[] = {"allreduce", "reduce", "reduce-scatter", "scan",     "exscan",  "bcast",
                              "allgather", "gather", "scatter",        "alltoall", "barrier", "passed"};

static int rank, size;
static float *in, *out;
static MPI_Op own_op;

static float given(int r, int i) { return (i & 1023) + r + 1; }

static float summed(int ranks, int i) { return ranks * (i & 1023) + ranks * (ranks + 1) / 2; }

static void add(void *from, void *to, int *n, MPI_Datatype *type) {
  for (int i = 0; i < *n; i++) ((float *)to)[i] += ((float *)from)[i];
}

// libtutti.so has the PMPI_ names too, which would add a little to MPI's times. PLAIN is MPI's own function.
static void *mpi;
#define PLAIN(name) ({ \
  static __typeof__(&PMPI_##name) plain; \
  plain ?: (plain = dlsym(mpi, "PMPI_" #name)); })

#define CALL(name, ...) (ours ? MPI_##name(__VA_ARGS__) : PLAIN(name)(__VA_ARGS__))

static int call(enum collective c, int ours, int n) {
  MPI_Comm world = MPI_COMM_WORLD;
  int block = n / size;
  switch (c) {
  case ALLREDUCE: return CALL(Allreduce, in, out, n, MPI_FLOAT, MPI_SUM, world);
  case REDUCE: return CALL(Reduce, in, out, n, MPI_FLOAT, MPI_SUM, 0, world);
  case REDUCE_SCATTER: return CALL(Reduce_scatter_block, in, out, block, MPI_FLOAT, MPI_SUM, world);
  case SCAN: return CALL(Scan, in, out, n, MPI_FLOAT, MPI_SUM, world);
  case EXSCAN: return CALL(Exscan, in, out, n, MPI_FLOAT, MPI_SUM, world);
  case BCAST: return CALL(Bcast, rank ? out : in, n, MPI_FLOAT, 0, world);
  case ALLGATHER: return CALL(Allgather, in, block, MPI_FLOAT, out, block, MPI_FLOAT, world);
  case GATHER: return CALL(Gather, in, block, MPI_FLOAT, out, block, MPI_FLOAT, 0, world);
  case SCATTER: return CALL(Scatter, in, block, MPI_FLOAT, out, block, MPI_FLOAT, 0, world);
  case ALLTOALL: return CALL(Alltoall, in, block, MPI_FLOAT, out, block, MPI_FLOAT, world);
  case BARRIER: return CALL(Barrier, world);
  // On one rank, so that no wait for a peer hides the difference.
  default: return CALL(Allreduce, in, out, n, MPI_FLOAT, own_op, MPI_COMM_SELF);
  }
}

#define WANT(count, value) \
  for (int i = 0, end = (count); i < end; i++) wrong |= out[i] != (value); \
  break

static void check(enum collective c, int ours, int n) {
  int block = n / size, wrong = 0;
  switch (c) {
  case ALLREDUCE: WANT(n, summed(size, i));
  case REDUCE: WANT(rank ? 0 : n, summed(size, i));
  case REDUCE_SCATTER: WANT(block, summed(size, rank * block + i));
  case SCAN: WANT(n, summed(rank + 1, i));
  case EXSCAN: WANT(rank ? n : 0, summed(rank, i));
  case BCAST: WANT(rank ? n : 0, given(0, i));
  case ALLGATHER: WANT(block * size, given(i / block, i % block));
  case GATHER: WANT(rank ? 0 : block * size, given(i / block, i % block));
  case SCATTER: WANT(block, given(0, rank * block + i));
  case ALLTOALL: WANT(block * size, given(i / block, rank * block + i % block));
  case BARRIER: break;
  case PASSED: WANT(n, given(rank, i));
  }
  if (!wrong) return;
  fprintf(stderr, "%s of %d floats by %s is wrong on rank %d\n", names[c], n, ours ? "tutti" : "MPI", rank);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// timed returns the seconds that one of so many calls takes.
static double timed(enum collective c, int ours, int n, int calls) {
  memset(out, 0, n * sizeof *out);
  PLAIN(Barrier)(MPI_COMM_WORLD);
  double seconds = -MPI_Wtime();
  for (int i = 0; i < calls; i++) call(c, ours, n);
  seconds += MPI_Wtime();
  PLAIN(Allreduce)(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  check(c, ours, n);
  return seconds / calls;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median(double *values) {
  qsort(values, ROUNDS, sizeof *values, ascending);
  return values[ROUNDS / 2];
}

// race prints a row for one size, and returns how many times faster MPI_X is than PMPI_X.
static double race(enum collective c, int bytes) {
  int n = bytes / sizeof(float), calls[2];
  double seconds[2][ROUNDS], ratios[ROUNDS], extra[ROUNDS];
  for (int ours = 0; ours < 2; ours++) {
    int warm = bytes < 65536 ? 100 : 1;
    timed(c, ours, n, warm);
    calls[ours] = 1 + ROUND_SECONDS / timed(c, ours, n, warm);
  }
  for (int r = 0; r < ROUNDS; r++) {
    for (int turn = 0; turn < 2; turn++) {
      int ours = (r + turn) % 2;
      seconds[ours][r] = timed(c, ours, n, calls[ours]);
    }
    ratios[r] = seconds[0][r] / seconds[1][r];
    extra[r] = seconds[1][r] - seconds[0][r];
  }
  if (rank == 0) printf("%-14s %9d %12.3f %12.3f %6.2f\n", names[c], bytes, 1e6 * median(seconds[0]), 1e6 * median(seconds[1]), median(ratios));
  if (rank == 0 && c == PASSED) printf("# passed: %.1f ns more\n", 1e9 * median(extra));
  return median(ratios);
}

static void sweep(enum collective c) {
  int sizes = 0, worst_size = 0, last = c >= BARRIER ? 8 : atol(getenv("RACE_LONGEST") ?: "0") ?: LONGEST;
  if (last > LONGEST) last = LONGEST;
  double logs = 0, worst = INFINITY;
  for (long bytes = 8; bytes <= last; bytes *= c == ALLREDUCE || bytes == LONGEST / 2 ? 2 : 4) {
    double ratio = race(c, bytes);
    sizes++, logs += log(ratio);
    if (ratio < worst) worst = ratio, worst_size = bytes;
  }
  if (rank == 0 && c != PASSED) printf("# %s: geometric mean %.2f, worst %.2f at %d B\n", names[c], exp(logs / sizes), worst, worst_size);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  Dl_info library;
  if (!dladdr(dlsym(RTLD_NEXT, "PMPI_Initialized"), &library) || !(mpi = dlopen(library.dli_fname, RTLD_LAZY))) MPI_Abort(MPI_COMM_WORLD, 2);
  MPI_Op_create(add, 1, &own_op);
  in = malloc(LONGEST), out = malloc(LONGEST);
  for (size_t i = 0; i < LONGEST / sizeof *in; i++) in[i] = given(rank, i);

  if (rank == 0) printf("%-14s %9s %12s %12s %6s\n", "collective", "bytes", "MPI, us", "tutti, us", "ratio");
  if (argc == 1) sweep(ALLREDUCE);
  for (int a = 1; a < argc; a++) {
    int known = 0;
    for (enum collective c = ALLREDUCE; c <= PASSED; c++)
      if (!strcmp(argv[a], names[c]) || (!strcmp(argv[a], "others") && c != ALLREDUCE && c != PASSED)) known = 1, sweep(c);
    if (known) continue;
    fprintf(stderr, "no collective is called %s\n", argv[a]);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Finalize();
}
