// Every collective on ints, against plain loops.
#include "check.h"
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

// blocks places one block for each rank, in the types of both forms of a call.
struct blocks {
  int counts[MAX_RANKS], offsets[MAX_RANKS];
  MPI_Count counts_c[MAX_RANKS];
  MPI_Aint offsets_c[MAX_RANKS];
};

// call is one round of calls. The buffers hold room ints, and want is what out must become.
struct call {
  MPI_Comm comm;
  int rank, size, root, count, in_place, large, room;
  int *in, *out, *want;
};

#if MPI_VERSION >= 4
#define EITHER(plain, large_form) (c->large ? (large_form) : (plain))
#else
#define EITHER(plain, large_form) (plain)
#endif
#define CALL(name, ...) verify(c, #name, EITHER(NAMED(name)(__VA_ARGS__, c->comm), NAMED(name##_c)(__VA_ARGS__, c->comm)))
// CALL_V takes a macro that lists the arguments, given the suffix of the fields of struct blocks.
#define CALL_V(name, ARGS) verify(c, #name, EITHER(NAMED(name)(ARGS(), c->comm), NAMED(name##_c)(ARGS(_c), c->comm)))
#define EACH(i, n) for (int i = 0; i < (n); i++)

// uneven gives rank r a block of 0, 1 or 2 times count, in reverse order and with gaps.
static struct blocks uneven(const struct call *c, int shift) {
  struct blocks b;
  EACH(r, c->size) {
    b.counts_c[r] = b.counts[r] = (r + shift) % 3 * c->count;
    b.offsets_c[r] = b.offsets[r] = (c->size - 1 - r) * (2 * c->count + 1);
  }
  return b;
}

static void reset(struct call *c) {
  EACH(i, c->room) c->in[i] = given(c->rank, i), c->out[i] = c->want[i] = UNTOUCHED;
}

// source returns the send buffer. In place, it first copies n ints of input to the offset in out.
static void *source(struct call *c, int may, int offset, int n) {
  if (!c->in_place || !may) return c->in;
  memcpy(c->out + offset, c->in, n * sizeof(int));
  return MPI_IN_PLACE;
}

// undefined excuses a part of out, of which MPI says nothing.
static void undefined(struct call *c, int from, int to) {
  for (int i = from; i < to; i++) c->want[i] = INT32_MIN;
}

static void verify(struct call *c, const char *name, int code) {
  CHECK(code == MPI_SUCCESS, "%s returned %d", name, code);
  EACH(i, c->room) {
    CHECK(c->out[i] == c->want[i] || c->want[i] == INT32_MIN,
          "%s of %d on %d ranks, in place %d, large %d: element %d is %d, not %d", name, c->count, c->size,
          c->in_place, c->large, i, c->out[i], c->want[i]);
    CHECK(c->in[i] == given(c->rank, i), "%s of %d changed its input at %d", name, c->count, i);
  }
  reset(c);
}

static void reductions(struct call *c) {
  int n = c->count, is_root = c->rank == c->root;
  EACH(i, n) c->want[i] = summed(0, c->size, i);
  CALL(MPI_Allreduce, source(c, 1, 0, n), c->out, n, MPI_INT, MPI_SUM);

  if (is_root) EACH(i, n) c->want[i] = summed(0, c->size, i);
  CALL(MPI_Reduce, source(c, is_root, 0, n), is_root ? c->out : NULL, n, MPI_INT, MPI_SUM, c->root);

  EACH(i, n) c->want[i] = summed(0, c->rank + 1, i);
  CALL(MPI_Scan, source(c, 1, 0, n), c->out, n, MPI_INT, MPI_SUM);

  EACH(i, n) c->want[i] = summed(0, c->rank, i);
  if (c->rank == 0) undefined(c, 0, n);
  CALL(MPI_Exscan, source(c, 1, 0, n), c->out, n, MPI_INT, MPI_SUM);

  if (c->in_place) undefined(c, 0, n * c->size);
  EACH(i, n) c->want[i] = summed(0, c->size, c->rank * n + i);
  CALL(MPI_Reduce_scatter_block, source(c, 1, 0, n * c->size), c->out, n, MPI_INT, MPI_SUM);

  struct blocks b;
  // Equal blocks, or a longer first one: in place, MPICH 4.0 aborts if a block is longer than those before it.
  EACH(r, c->size) b.counts_c[r] = b.counts[r] = r == 0 && n % 2 ? 2 * n : n;
  int before = 0, total = 0;
  EACH(r, c->size) total += b.counts[r], before += r < c->rank ? b.counts[r] : 0;
  if (c->in_place) undefined(c, 0, total);
  EACH(i, b.counts[c->rank]) c->want[i] = summed(0, c->size, before + i);
#define REDUCE_SCATTER(form) source(c, 1, 0, total), c->out, b.counts##form, MPI_INT, MPI_SUM
  CALL_V(MPI_Reduce_scatter, REDUCE_SCATTER);
}

static void moves(struct call *c) {
  int n = c->count, is_root = c->rank == c->root, stays = is_root && c->in_place;
  EACH(i, n) c->want[i] = given(c->root, i);
  if (is_root) memcpy(c->out, c->in, n * sizeof(int));
  CALL(MPI_Bcast, c->out, n, MPI_INT, c->root);

  EACH(r, c->size) EACH(i, n) c->want[r * n + i] = given(r, i);
  CALL(MPI_Allgather, source(c, 1, c->rank * n, n), c->in_place ? 0 : n, c->in_place ? MPI_DATATYPE_NULL : MPI_INT,
       c->out, n, MPI_INT);

  // Only the root's description of the whole buffer counts.
  void *whole_out = is_root ? c->out : NULL, *whole_in = is_root ? c->in : NULL;
  MPI_Datatype whole_type = is_root ? MPI_INT : MPI_DATATYPE_NULL;
  if (is_root) EACH(r, c->size) EACH(i, n) c->want[r * n + i] = given(r, i);
  CALL(MPI_Gather, source(c, is_root, c->rank * n, n), n, MPI_INT, whole_out, is_root ? n : 0, whole_type, c->root);

  if (!stays) EACH(i, n) c->want[i] = given(c->root, c->rank * n + i);
  CALL(MPI_Scatter, whole_in, is_root ? n : 0, whole_type, stays ? MPI_IN_PLACE : c->out, n, MPI_INT, c->root);

  EACH(r, c->size) EACH(i, n) c->want[r * n + i] = given(r, c->rank * n + i);
  CALL(MPI_Alltoall, source(c, 1, 0, n * c->size), n, MPI_INT, c->out, n, MPI_INT);
}

static void uneven_moves(struct call *c) {
  struct blocks b = uneven(c, 1);
  int n = b.counts[c->rank], at = b.offsets[c->rank], is_root = c->rank == c->root, stays = is_root && c->in_place;
  EACH(r, c->size) EACH(i, b.counts[r]) c->want[b.offsets[r] + i] = given(r, i);
#define ALLGATHERV(form) source(c, 1, at, n), n, MPI_INT, c->out, b.counts##form, b.offsets##form, MPI_INT
  CALL_V(MPI_Allgatherv, ALLGATHERV);

  if (is_root) EACH(r, c->size) EACH(i, b.counts[r]) c->want[b.offsets[r] + i] = given(r, i);
#define GATHERV(form) source(c, is_root, at, n), n, MPI_INT, c->out, b.counts##form, b.offsets##form, MPI_INT, c->root
  CALL_V(MPI_Gatherv, GATHERV);

  if (!stays) EACH(i, n) c->want[i] = given(c->root, at + i);
#define SCATTERV(form) c->in, b.counts##form, b.offsets##form, MPI_INT, stays ? MPI_IN_PLACE : c->out, n, MPI_INT, c->root
  CALL_V(MPI_Scatterv, SCATTERV);

  b = uneven(c, c->rank);
  EACH(r, c->size) EACH(i, b.counts[r]) {
    c->want[b.offsets[r] + i] = given(r, at + i);
    if (c->in_place) c->out[b.offsets[r] + i] = c->in[b.offsets[r] + i];
  }
#define ALLTOALLV(form) \
  source(c, 1, 0, 0), b.counts##form, b.offsets##form, MPI_INT, c->out, b.counts##form, b.offsets##form, MPI_INT
  CALL_V(MPI_Alltoallv, ALLTOALLV);
}

// memory, unless NULL, holds the buffers of every_collective.
static int *memory;

void every_collective(MPI_Comm comm, int count, int in_place, int large) {
  struct call c = {.comm = comm, .count = count, .in_place = in_place, .large = large};
  MPI_Comm_rank(comm, &c.rank);
  MPI_Comm_size(comm, &c.size);
  // MPICH 4.0 crashes in a long reduce in place to any root but 0.
  c.root = in_place && count > 100 ? 0 : (count + large) % c.size;
  c.room = c.size * (2 * count + 1) + 1;
  c.in = memory ?: malloc(3 * c.room * sizeof(int));
  c.out = c.in + c.room;
  c.want = c.out + c.room;
  reset(&c);
  reductions(&c);
  moves(&c);
  uneven_moves(&c);
  verify(&c, "MPI_Barrier", MPI_Barrier(comm));
  if (!memory) free(c.in);
}

// barrier checks that no rank leaves before the last, which dawdles, has come. All share one clock.
static void barrier(void) {
  if (world_rank == world_size - 1) usleep(20000);
  struct timespec came, left;
  clock_gettime(CLOCK_MONOTONIC, &came);
  MPI_Barrier(MPI_COMM_WORLD);
  clock_gettime(CLOCK_MONOTONIC, &left);
  long long last = came.tv_sec * 1000000000LL + came.tv_nsec;
  PMPI_Bcast(&last, 1, MPI_LONG_LONG, world_size - 1, MPI_COMM_WORLD);
  CHECK(left.tv_sec * 1000000000LL + left.tv_nsec >= last, "left the barrier early");
}

void collectives(void) {
  const int counts[] = {0, 1, 1000, 70001};
  EACH(k, LENGTH(counts)) EACH(in_place, 2) EACH(large, 2) every_collective(MPI_COMM_WORLD, counts[k], in_place, large);
  barrier();
}

// subsets uses communicators that order, or leave out, ranks.
void subsets(void) {
  MPI_Comm reversed, halves;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &halves);
  every_collective(reversed, 7, 0, 0);
  every_collective(reversed, 5000, 1, 1);
  every_collective(halves, 7, 1, 0);
  every_collective(MPI_COMM_SELF, 7, 0, 0);
  MPI_Comm_free(&reversed);
  MPI_Comm_free(&halves);
}

// once calls each collective once.
void once(void) { every_collective(MPI_COMM_WORLD, 3, 0, 0); }

// lengthy does so with a vector of several segments, and an odd length.
void lengthy(void) { every_collective(MPI_COMM_WORLD, 600001, 0, 0); }

// repeats checks that a sum which rounds has the same bits on every rank, and at every length.
void repeats(void) {
  enum { N = 300007 };
  static float in[N], whole[N], part[N];
  EACH(i, N) in[i] = (i % 2 ? 1e3f : 1) / (3 + (i + 7 * world_rank) % 101);
  MPI_Allreduce(in, whole, N, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  for (int n = 5; 2 * n < N; n *= 9) {
    MPI_Allreduce(in + n, part, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    PMPI_Bcast(part, n, MPI_FLOAT, n % world_size, MPI_COMM_WORLD);
    CHECK(!memcmp(part, whole + n, n * sizeof *part), "a sum of %d floats rounds otherwise", n);
  }
}

// device makes every call twice. The second time, the last rank gives the memory of the driver at $DRIVER.
void device(void) {
  enum { SHORT = 1024 };
  static int in[SHORT], out[SHORT];
  for (int round = 0; round < 2; round++) {
    if (round == 1 && world_rank == world_size - 1) {
      memory = dlsym(dlopen(getenv("DRIVER"), RTLD_NOW), "device_memory");
      CHECK(memory, "%s", dlerror());
    }
    every_collective(MPI_COMM_WORLD, 1 << 19, round, 0);
    for (int receiving = 0; receiving < 2; receiving++) {
      int *from = memory && !receiving ? memory : in, *to = memory && receiving ? memory : out;
      EACH(i, SHORT) from[i] = given(world_rank, i), to[i] = UNTOUCHED;
      MPI_Allreduce(from, to, SHORT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
      EACH(i, SHORT) CHECK(to[i] == summed(0, world_size, i), "element %d is %d", i, to[i]);
    }
  }
  memory = NULL;
}
