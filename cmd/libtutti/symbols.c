//go:build cgo && linux && (amd64 || arm64)

// MPI's C symbols, which its Fortran bindings call too. Each has its PMPI_ twin, since
// the ranks of one call may differ in the name that they use.
#include <limits.h>
#include <stddef.h>

#include "tables.h"

#define INIT(name, parameters, arguments) \
	EXPORT int name parameters { \
		prepare(); \
		return NEXT(name) arguments ?: start(); \
	}

#define FREE(name) \
	EXPORT int name(void *comm) { \
		handle outer = being_freed; \
		if (tables.on && comm) being_freed = tables.mask == UINT32_MAX ? *(uint32_t *)comm : *(handle *)comm; \
		int code = NEXT(name)(comm); \
		being_freed = outer; \
		return code; \
	}

#define LIFE_CYCLE(prefix) \
	INIT(prefix##Init, (int *argc, char ***argv), (argc, argv)) \
	INIT(prefix##Init_thread, (int *argc, char ***argv, int required, int *provided), (argc, argv, required, provided)) \
	FREE(prefix##Comm_free) \
	FREE(prefix##Comm_disconnect)
LIFE_CYCLE(MPI_)
LIFE_CYCLE(PMPI_)

// ONCE is a condition that is evaluated at its first use.
#define ONCE(condition) ({ \
	static int cached; \
	int holds = __atomic_load_n(&cached, __ATOMIC_RELAXED); \
	if (__builtin_expect(!holds, 0)) __atomic_store_n(&cached, holds = (condition) ? 1 : -1, __ATOMIC_RELAXED); \
	holds > 0; })

// FORWARD calls the function beneath. A program may take a large-count symbol of ours as a sign that
// its MPI has one. So where that has none, counts that fit go to the plain form.
#define FORWARD(name, plain, counts, arguments) \
	(sizeof #name == sizeof #plain || ONCE(find_next(#name)) || (counts) > INT_MAX ? NEXT(name) arguments : NEXT(plain) arguments)

// WRAPPED says that a profiling tool lies between this library's MPI_ name and MPI.
#define WRAPPED(name, plain) ONCE(find_next(#name) ? find_next(#name) != find_next("P" #name) : find_next(#plain) != find_next("P" #plain))

// The function whose call we have left to such a tool, until that calls the PMPI_ name. It must not count twice.
static PER_THREAD uint8_t forwarded = FUNCTIONS;

static inline bool was_forwarded(struct call c) { return forwarded == c.function && (forwarded = FUNCTIONS); }

#define UNPACK(...) __VA_ARGS__

// The full decision is a function of its own, so that the short cut need not make its frame. It opens
// the short cut, by setting next, if that leads straight to MPI.
#define DECISION(name, plain, wrapped, counts, parameters, arguments, ...) \
	EXPORT int name parameters; \
	static __typeof__(&name) next_##name; \
	static __attribute__((noinline)) int decide_##name(UNPACK parameters, const void *caller) { \
		struct call c = {.function = __VA_ARGS__, .comm = comm}; \
		struct verdict v = {caller}; \
		int code; \
		if (!tables.on || !serve(&c, &v, &code)) { \
			if (!wrapped && !__atomic_load_n(&next_##name, __ATOMIC_RELAXED) && ONCE(find_next(#name))) \
				__atomic_store_n(&next_##name, NEXT(name), __ATOMIC_RELAXED); \
			if (wrapped) forwarded = c.function; \
			code = FORWARD(name, plain, counts, arguments); \
			if (wrapped) forwarded = FUNCTIONS; \
		} \
		if (tables.on && tables.profiling) note(&c, &v); \
		return code; \
	}

#define COLLECTIVE(name, plain, counts, parameters, arguments, ...) \
	DECISION(name, plain, WRAPPED(name, plain), counts, parameters, arguments, __VA_ARGS__) \
	DECISION(P##name, P##plain, false, counts, parameters, arguments, __VA_ARGS__) \
	int name parameters { \
		__auto_type next = __atomic_load_n(&next_##name, __ATOMIC_RELAXED); \
		if (next && passes((struct call){.function = __VA_ARGS__, .comm = comm})) return next arguments; \
		return decide_##name(UNPACK arguments, NULL); \
	} \
	int P##name parameters { \
		struct call c = {.function = __VA_ARGS__, .comm = comm}; \
		if (was_forwarded(c)) return FORWARD(P##name, P##plain, counts, arguments); \
		__auto_type next = __atomic_load_n(&next_P##name, __ATOMIC_RELAXED); \
		if (next && passes(c)) return next arguments; \
		return decide_P##name(UNPACK arguments, __builtin_return_address(0)); \
	}

#define BOTH(name, parameters, arguments, counts, ...) \
	COLLECTIVE(name, name, 0, parameters(int), arguments, __VA_ARGS__) \
	COLLECTIVE(name##_c, name, counts, parameters(int64_t), arguments, __VA_ARGS__)

#define REDUCTION_PARAMETERS(N) (void *send, void *recv, N n, handle type, handle op, handle comm)
#define REDUCTION(name, function) \
	BOTH(name, REDUCTION_PARAMETERS, (send, recv, n, type, op, comm), n, function, 0, {send}, {recv, n, type}, op)
REDUCTION(MPI_Allreduce, ALLREDUCE)
REDUCTION(MPI_Reduce_scatter_block, REDUCE_SCATTER_BLOCK)
REDUCTION(MPI_Scan, SCAN)
REDUCTION(MPI_Exscan, EXSCAN)

#define REDUCE_PARAMETERS(N) (void *send, void *recv, N n, handle type, handle op, int root, handle comm)
BOTH(MPI_Reduce, REDUCE_PARAMETERS, (send, recv, n, type, op, root, comm), n, REDUCE, root, {send}, {recv, n, type}, op)

#define BCAST_PARAMETERS(N) (void *buffer, N n, handle type, int root, handle comm)
BOTH(MPI_Bcast, BCAST_PARAMETERS, (buffer, n, type, root, comm), n, BCAST, root, {0}, {buffer, n, type})

#define ALL_PARAMETERS(N) (void *send, N sn, handle stype, void *recv, N rn, handle rtype, handle comm)
#define AMONG_ALL(name, function) \
	BOTH(name, ALL_PARAMETERS, (send, sn, stype, recv, rn, rtype, comm), sn | rn, function, 0, {send, sn, stype}, {recv, rn, rtype})
AMONG_ALL(MPI_Allgather, ALLGATHER)
AMONG_ALL(MPI_Alltoall, ALLTOALL)

#define ROOTED_PARAMETERS(N) (void *send, N sn, handle stype, void *recv, N rn, handle rtype, int root, handle comm)
#define ROOTED(name, function) \
	BOTH(name, ROOTED_PARAMETERS, (send, sn, stype, recv, rn, rtype, root, comm), sn | rn, function, root, {send, sn, stype}, {recv, rn, rtype})
ROOTED(MPI_Gather, GATHER)
ROOTED(MPI_Scatter, SCATTER)

COLLECTIVE(MPI_Barrier, MPI_Barrier, 0, (handle comm), (comm), BARRIER)

// Its array of large counts is of no use to the plain form.
#define REDUCE_SCATTER_OF(name, N, ...) \
	COLLECTIVE(name, name, 0, REDUCTION_PARAMETERS(const N *), (send, recv, n, type, op, comm), REDUCE_SCATTER, 0, {send}, {recv, 0, type}, op, .counts = n, __VA_ARGS__)
REDUCE_SCATTER_OF(MPI_Reduce_scatter, int, .large = false)
REDUCE_SCATTER_OF(MPI_Reduce_scatter_c, int64_t, .large = true)
