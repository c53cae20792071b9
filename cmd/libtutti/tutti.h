// What the library's C files and its Go side share.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)
#define EXPORT __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))

// A handle is a pointer or an int, by the ABI. Either takes one register or stack slot.
typedef uintptr_t handle;

// These follow package rules. The functions up to EXSCAN reduce.
enum function { ALLREDUCE, REDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, SCAN, EXSCAN, BCAST, ALLGATHER, GATHER, SCATTER, ALLTOALL, BARRIER, FUNCTIONS };
enum reason { SERVED, WHY_DATATYPE, WHY_OP, WHY_SIZE, WHY_UNEVEN, WHY_ARGUMENT, WHY_HOSTS, WHY_GPU, WHY_PMPI, WHY_COMMUNICATOR };
enum { OPS = 7, DECLINED = -1 };

struct buffer {
	void *at;
	int64_t count;
	handle datatype; // decide clears it unless MPI must pack the buffer
};

// A call holds the program's arguments. A reduction's count and datatype are in recv.
// Beyond its 80 bytes, GCC would clear it with an instruction that takes longer than all the lookups.
struct call {
	bool large; // counts are int64_t, not int
	uint8_t function;
	int root;
	struct buffer send, recv;
	handle op, comm;
	const void *counts; // those of MPI_Reduce_scatter
};

// A verdict holds what has been found out about a call.
struct verdict {
	const void *caller; // where a call of a PMPI_ name returns to
	void *comm;
	int64_t count;
	int64_t began; // only for the profile
	uint8_t reason, element, op;
	bool in_place, gpu;
};

// This is the start of a tally.Entry.
struct tally {
	uint64_t counts[2]; // the calls that the rules serve, and the others
	uint64_t wish;
	bool direct;
};

struct communicator {
	void *adopted;
	struct tally *tally;
	const uint64_t *sizes; // for each function, as package rules has them
	int rank, size;
	uint8_t refusal, unserved; // why all calls go to MPI, and why those of other sizes do
	bool gpu;                  // some rank could give a GPU's memory
	bool one_host;
};

// Go fills the tables once, within MPI_Init.
struct tables {
	bool on, profiling;
	uint8_t refusal;
	handle mask, in_place, null_comm, null_datatype, ops[OPS];
	uintptr_t type_size; // PMPI_Type_size_x
};
extern struct tables tables;

struct span {
	uintptr_t from, to;
};

static inline bool within(struct span s, const void *address) { return s.from <= (uintptr_t)address && (uintptr_t)address < s.to; }

// callers.c
void find_bindings(void);
bool asks_for_mpi(const void *caller);

// decide.c
void add_datatype(handle datatype, int size, uint8_t element, uint8_t ops);
bool serve(struct call *c, struct verdict *v, int *code);
void note(const struct call *c, const struct verdict *v);
extern PER_THREAD handle being_freed;
int on_copy(handle comm, int key, void *extra, void *in, void *out, int *flag);
int on_free(handle comm, int key, void *value, void *extra);
int on_finalize(handle comm, int key, void *value, void *extra);

// gpu.c
bool on_gpu(const struct call *c);

// launcher.c
void sign_in(void);
bool signed_in(int rank);

// lookup.c
void *find_mpi(bool *found);
void *find_next(const char *name);
void *need_next(const char *name);
bool has_loaded(unsigned long long *count);
struct span span_of(const void *address);

// NEXT is the function that the program would have called without this library.
#define NEXT(name) ({ \
	static void *cached; \
	void *next = __atomic_load_n(&cached, __ATOMIC_RELAXED); \
	if (__builtin_expect(!next, 0)) __atomic_store_n(&cached, next = need_next(#name), __ATOMIC_RELAXED); \
	(__typeof__(&name))next; })

// runtime.c
void prepare(void);
int start(void);
unsigned enter_go(void);
void leave_go(unsigned entered);

// signals.c
bool spare_signals(void);

#pragma GCC visibility pop
