#include "check.h"
#include <stdarg.h>

int world_rank, world_size, errors_handled;
char last_error[MPI_MAX_ERROR_STRING];
static int status;

void wrong(const char *file, int line, const char *format, ...) {
  char text[1024];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  printf("WRONG on rank %d, %s:%d: %s\n", world_rank, file, line, text);
  fflush(stdout);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void record(MPI_Comm *comm, int *code, ...) {
  int length;
  errors_handled++;
  MPI_Error_string(*code, last_error, &length);
}

void record_errors(MPI_Comm comm) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(record, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
}

// disagree has the ranks from $FIRST_ODD, or 1, give another op, count or collective than the rest.
// Another length is a count so much greater that it takes another algorithm.
static int disagree(MPI_Comm comm, const char *what) {
  static int in[1 << 16] = {1, 2, 3, 4}, out[LENGTH(in)];
  int odd = world_rank >= atoi(getenv("FIRST_ODD") ?: "1"), count = 4, code;
  if (odd && !strcmp(what, "count")) count = 3;
  if (odd && !strcmp(what, "length")) count = LENGTH(in);
  if (odd && !strcmp(what, "collective")) // one that is served: Open MPI keeps its barrier within a host
    code = getenv("TUTTI_HOST") ? MPI_Barrier(comm) : MPI_Reduce_scatter_block(in, out, 1, MPI_INT, MPI_SUM, comm);
  else
    code = MPI_Allreduce(in, out, count, MPI_INT, odd && !strcmp(what, "op") ? MPI_MAX : MPI_SUM, comm);
  if (code == MPI_SUCCESS) printf("rank %d got %d %d %d %d\n", world_rank, out[0], out[1], out[2], out[3]);
  return code;
}

static void mismatch(void) {
  const char *kinds[] = {"op", "count", "length", "collective"};
  for (int k = 0; k < LENGTH(kinds); k++) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    record_errors(comm);
    errors_handled = 0;
    int code = disagree(comm, kinds[k]);
    CHECK(code != MPI_SUCCESS && errors_handled == 1, "%s: code %d, %d handled", kinds[k], code, errors_handled);
    printf("rank %d handled %s: %s\n", world_rank, kinds[k], last_error);
    MPI_Comm_free(&comm);
  }
  every_collective(MPI_COMM_WORLD, 3, 0, 0);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *extra) {
  every_collective(comm == MPI_COMM_SELF ? MPI_COMM_WORLD : comm, 3, 0, 0);
  return MPI_SUCCESS;
}

// attributes has callbacks make collective calls from within MPI_Comm_free and MPI_Finalize.
// The ranks differ in whether they set the attribute before or after their first collective.
static void attributes(void) {
  int key;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  for (int round = 0; round < 4; round++) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, round % 2 ? world_rank : -world_rank, &comm);
    if (world_rank == 0) MPI_Comm_set_attr(comm, key, NULL);
    every_collective(comm, 3, 0, 0);
    if (world_rank != 0) MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_free(&comm);
  }
}

static void fatal(void) { disagree(MPI_COMM_WORLD, "op"); }

// parted has the last rank's call go to MPI where the others' is served, as $PARTING says. In a
// reduce to that rank the others do not wait, and go on to MPI_Finalize.
static void parted(void) {
  static int in[256], out[LENGTH(in)];
  const char *how = getenv("PARTING");
  int last = world_size - 1, odd = world_rank == last;
  if (!strcmp(how, "op")) MPI_Allreduce(in, out, 4, MPI_INT, odd ? MPI_LOR : MPI_SUM, MPI_COMM_WORLD);
  if (!strcmp(how, "datatype")) MPI_Allreduce(in, out, 4, odd ? MPI_LONG_DOUBLE : MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (strstr(how, "reduce")) MPI_Reduce(in, out, LENGTH(in), MPI_INT, odd ? MPI_LOR : MPI_SUM, last, MPI_COMM_WORLD);
  if (strstr(how, "then barrier")) MPI_Barrier(MPI_COMM_WORLD);
  if (!strcmp(how, "barrier")) odd ? MPI_Barrier(MPI_COMM_WORLD) : MPI_Allreduce(in, out, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void exit7(void) { status = 7; }

static const struct {
  const char *name;
  void (*run)(void);
} scenarios[] = {
    {"collectives", collectives}, {"subsets", subsets}, {"once", once},   {"ops", ops},       {"mixed", mixed},
    {"unserved", unserved},       {"inter", inter},     {"state", state}, {"signals", signals}, {"threads", threads},
    {"pending", pending},         {"churn", churn},     {"errors", errors}, {"mismatch", mismatch}, {"fatal", fatal},
    {"exit7", exit7},             {"attributes", attributes}, {"parted", parted},
    {"lengthy", lengthy},         {"repeats", repeats}, {"device", device}, {"blocked", blocked},
    {"shuffled", shuffled},       {"turns", turns},     {"files", files}, {"exits", exits},
    {"unheard", unheard},
};

int main(int argc, char **argv) {
  int level = -1, provided;
  for (int a = 1; a < argc; a++) {
    if (!strcmp(argv[a], "threads")) level = MPI_THREAD_MULTIPLE;
    if (!strcmp(argv[a], "signals")) before_init();
    if (!strcmp(argv[a], "blocked")) block();
  }
  if (level < 0)
    MPI_Init(&argc, &argv);
  else
    MPI_Init_thread(&argc, &argv, level, &provided);
  setvbuf(stdout, malloc(BUFSIZ), _IOLBF, BUFSIZ); // MPICH unbuffers it, which tears lines
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  CHECK(world_size >= 2 && world_size <= MAX_RANKS, "%d ranks", world_size);
  for (int a = 1; a < argc; a++) {
    int s = 0;
    while (s < LENGTH(scenarios) && strcmp(argv[a], scenarios[s].name)) s++;
    CHECK(s < LENGTH(scenarios), "no scenario %s", argv[a]);
    scenarios[s].run();
  }
  printf("ok %d of %d\n", world_rank, world_size);
  MPI_Finalize();
  return status;
}
