// Datatypes, ops and communicators, of which some must go to MPI.
#include "check.h"
#include <complex.h>

enum { N = 37 };

// small is an input so small that no type overflows. One in four is zero.
static int small(int rank, int i, int is_signed) { return (i * (rank + 1) + rank + i / 4) % 4 - is_signed; }

static long apply(MPI_Op op, long a, long b) {
  return op == MPI_SUM    ? a + b
         : op == MPI_PROD ? a * b
         : op == MPI_MIN  ? (a < b ? a : b)
         : op == MPI_MAX  ? (a > b ? a : b)
         : op == MPI_BAND ? a & b
         : op == MPI_BOR  ? a | b
         : op == MPI_BXOR ? a ^ b
         : op == MPI_LAND ? a && b
         : op == MPI_LOR  ? a || b
                          : !a != !b;
}

// REDUCE tries the ops from first to before last, in the order of the list in ops.
#define REDUCE(T, type, is_signed, first, last)                                                   \
  for (int o = first; o < last; o++) {                                                            \
    T in[N], out[N];                                                                              \
    for (int i = 0; i < N; i++) in[i] = small(world_rank, i, is_signed);                          \
    MPI_Allreduce(in, out, N, type, list[o], MPI_COMM_WORLD);                                     \
    for (int i = 0; i < N; i++) {                                                                 \
      long want = (T)small(0, i, is_signed);                                                      \
      for (int r = 1; r < world_size; r++) want = apply(list[o], want, (T)small(r, i, is_signed)); \
      CHECK(out[i] == (T)want, #type ", op %d: element %d is %ld, not %ld", o, i, (long)out[i], want); \
    }                                                                                             \
  }

void ops(void) {
  MPI_Op list[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
  REDUCE(int, MPI_INT, 1, 0, 10)
  REDUCE(long, MPI_LONG, 1, 0, 10)
  REDUCE(unsigned char, MPI_UNSIGNED_CHAR, 0, 0, 10)
  REDUCE(signed char, MPI_SIGNED_CHAR, 1, 0, 3)
  REDUCE(short, MPI_SHORT, 1, 0, 3)
  REDUCE(long long, MPI_LONG_LONG, 1, 0, 3)
  REDUCE(unsigned, MPI_UNSIGNED, 0, 0, 3)
  REDUCE(uint16_t, MPI_UINT16_T, 0, 0, 3)
  REDUCE(uint64_t, MPI_UINT64_T, 0, 0, 3)
  REDUCE(float, MPI_FLOAT, 1, 0, 4)
  REDUCE(double, MPI_DOUBLE, 1, 0, 4)
  REDUCE(unsigned char, MPI_BYTE, 0, 4, 7)
  REDUCE(_Bool, MPI_C_BOOL, 0, 7, 10)

  double complex z = world_rank + 1 + I, product, want = 1;
  for (int r = 0; r < world_size; r++) want *= r + 1 + I;
  MPI_Allreduce(&z, &product, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD);
  CHECK(product == want, "a complex product is %g%+gi", creal(product), cimag(product));

  struct { double value; int index; } mine = {world_rank > 0, 100 - world_rank}, best;
  MPI_Allreduce(&mine, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
  CHECK(best.value == 1 && best.index == 101 - world_size, "MPI_MAXLOC gave %g at %d", best.value, best.index);
}

// layout describes a block of n ints as count items of a type, which puts int i at place(i).
struct layout {
  MPI_Datatype type;
  int count, stride, swapped;
};

static int place(struct layout l, int i) { return (i ^ l.swapped) * l.stride; }

// describe returns one of four layouts: ints, one contiguous type, every other int, and swapped
// pairs, which have no gap and yet cannot be copied as they lie.
static struct layout describe(int kind, int n) {
  struct layout l = {MPI_INT, n, 1, 0};
  switch (kind % 4) {
  case 0: return l;
  case 1: l.count = 1, MPI_Type_contiguous(n, MPI_INT, &l.type); break;
  case 2: l.stride = 2, MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &l.type); break;
  case 3: l.count = n / 2, l.swapped = 1, MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &l.type); break;
  }
  MPI_Type_commit(&l.type);
  return l;
}

// received checks and clears blocks of n ints. Block b is from rank first+b, starting at its element skip.
static void received(const char *name, int *out, struct layout l, int n, int blocks, int first, int skip) {
  for (int i = 0; i < n * blocks; i++) {
    int *got = &out[place(l, i)], want = given(first + i / n, skip + i % n);
    CHECK(*got == want, "%s of %d, stride %d, swapped %d: int %d is %d, not %d", name, n, l.stride, l.swapped, i, *got, want);
    *got = 0;
  }
  for (int i = 0; i < 2 * n * world_size; i++) CHECK(out[i] == 0, "%s wrote in a gap, at %d", name, i);
}

// mixed has the ranks describe the same ints in different ways. Freed types' handles come back as other types.
void mixed(void) {
  MPI_Comm world = MPI_COMM_WORLD;
  for (int round = 0; round < 8; round++) {
    int n = round < 4 ? 4 : 20000, root = round / 2 % world_size;
    struct layout s = describe(round + world_rank, n), r = describe(round + 3 * world_rank + round / 4, n);
    int *in = calloc(4 * n * world_size, sizeof(int)), *out = in + 2 * n * world_size;
    for (int i = 0; i < n * world_size; i++) in[place(s, i)] = given(world_rank, i);

    if (world_rank == root) MPI_Bcast(in, s.count, s.type, root, world);
    else MPI_Bcast(out, r.count, r.type, root, world), received("MPI_Bcast", out, r, n, 1, root, 0);
    MPI_Allgather(in, s.count, s.type, out, r.count, r.type, world);
    received("MPI_Allgather", out, r, n, world_size, 0, 0);
    MPI_Gather(in, s.count, s.type, out, r.count, r.type, root, world);
    received("MPI_Gather", out, r, n, world_rank == root ? world_size : 0, 0, 0);
    MPI_Scatter(in, s.count, s.type, out, r.count, r.type, root, world);
    received("MPI_Scatter", out, r, n, 1, root, world_rank * n);
    MPI_Alltoall(in, s.count, s.type, out, r.count, r.type, world);
    received("MPI_Alltoall", out, r, n, world_size, 0, world_rank * n);

    if (s.type != MPI_INT) MPI_Type_free(&s.type);
    if (r.type != MPI_INT) MPI_Type_free(&r.type);
    free(in);
  }

  // The root names its data by address alone.
  int value = given(world_rank, 0);
  MPI_Aint address;
  MPI_Datatype absolute;
  MPI_Get_address(&value, &address);
  MPI_Type_create_hindexed(1, (int[]){1}, &address, MPI_INT, &absolute);
  MPI_Type_commit(&absolute);
  MPI_Bcast(world_rank ? &value : MPI_BOTTOM, 1, world_rank ? MPI_INT : absolute, 0, world);
  CHECK(value == given(0, 0), "from MPI_BOTTOM came %d", value);
  MPI_Type_free(&absolute);
}

// leftmost does not commute: it keeps the value of the lowest rank.
static void leftmost(void *in, void *inout, int *n, MPI_Datatype *type) { memcpy(inout, in, *n * sizeof(int)); }

// unserved makes two calls of MPI_Allreduce that only MPI can answer.
void unserved(void) {
  MPI_Op op;
  int mine = given(world_rank, 0), first;
  MPI_Op_create(leftmost, 0, &op);
  MPI_Allreduce(&mine, &first, 1, MPI_INT, op, MPI_COMM_WORLD);
  CHECK(first == given(0, 0), "a user's op gave %d", first);
  MPI_Op_free(&op);

  long double fine = world_rank ? 0x1p-60L : 1, sum;
  MPI_Allreduce(&fine, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  CHECK(sum == 1 + (world_size - 1) * 0x1p-60L, "long doubles sum to %La", sum);
}

// inter joins rank 0 to the rest: each side gets the other's sum.
void inter(void) {
  MPI_Comm side, both, merged;
  int rest = world_rank > 0, mine = given(world_rank, 0), theirs;
  MPI_Comm_split(MPI_COMM_WORLD, rest, 0, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, !rest, 5, &both);
  MPI_Allreduce(&mine, &theirs, 1, MPI_INT, MPI_SUM, both);
  CHECK(theirs == (rest ? given(0, 0) : summed(1, world_size, 0)), "the other side sums to %d", theirs);
  MPI_Bcast(&mine, 1, MPI_INT, rest ? 0 : MPI_ROOT, both);
  CHECK(mine == given(0, 0), "the other side sent %d", mine);
  MPI_Intercomm_merge(both, !rest, &merged);
  every_collective(merged, 2, 0, 0);
  MPI_Comm_free(&merged);
  MPI_Comm_free(&both);
  MPI_Comm_free(&side);
}
