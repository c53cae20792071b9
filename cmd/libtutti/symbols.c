//go:build cgo && linux && (amd64 || arm64)

// MPI's C symbols.
#include <limits.h>
#include <stddef.h>

#include "tables.h"

EXPORT int MPI_Init(int *argc, char ***argv) {
	prepare();
	return NEXT(MPI_Init)(argc, argv) ?: start();
}

EXPORT int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
	prepare();
	return NEXT(MPI_Init_thread)(argc, argv, required, provided) ?: start();
}

#define FREE(name) \
	EXPORT int name(void *comm) { \
		handle outer = being_freed; \
		if (tables.on && comm) being_freed = tables.mask == UINT32_MAX ? *(uint32_t *)comm : *(handle *)comm; \
		int code = NEXT(name)(comm); \
		being_freed = outer; \
		return code; \
	}
FREE(MPI_Comm_free)
FREE(MPI_Comm_disconnect)

// The full decision is a function of its own, so that the short cut need not make its frame.
#define COLLECTIVE(name, parameters, arguments, forward, ...) \
	EXPORT int name parameters; \
	static __attribute__((noinline)) int decide_##name parameters { \
		struct call c = {.function = __VA_ARGS__, .comm = comm}; \
		struct verdict v = {0}; \
		int code; \
		if (!serve(&c, &v, &code)) code = forward; \
		if (tables.profiling) note(&c, &v); \
		return code; \
	} \
	int name parameters { return passes((struct call){.function = __VA_ARGS__, .comm = comm}) ? (forward) : decide_##name arguments; }

// A program may take a large-count symbol of ours as a sign that its MPI has one. So where that
// has none, counts that fit go to the plain form.
#define HAS_NEXT(name) ({ \
	static int cached; \
	int has = __atomic_load_n(&cached, __ATOMIC_RELAXED); \
	if (!has) __atomic_store_n(&cached, has = find_next(#name) ? 1 : -1, __ATOMIC_RELAXED); \
	has > 0; })

#define BOTH(name, parameters, arguments, counts, ...) \
	COLLECTIVE(name, parameters(int), arguments, NEXT(name) arguments, __VA_ARGS__) \
	COLLECTIVE(name##_c, parameters(int64_t), arguments, \
		HAS_NEXT(name##_c) || (counts) > INT_MAX ? NEXT(name##_c) arguments : NEXT(name) arguments, __VA_ARGS__)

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

COLLECTIVE(MPI_Barrier, (handle comm), (comm), NEXT(MPI_Barrier)(comm), BARRIER)

COLLECTIVE(MPI_Reduce_scatter, REDUCTION_PARAMETERS(const int *), (send, recv, n, type, op, comm), NEXT(MPI_Reduce_scatter)(send, recv, n, type, op, comm),
	REDUCE_SCATTER, 0, {send}, {recv, 0, type}, op, .counts = n)
COLLECTIVE(MPI_Reduce_scatter_c, REDUCTION_PARAMETERS(const int64_t *), (send, recv, n, type, op, comm), NEXT(MPI_Reduce_scatter_c)(send, recv, n, type, op, comm),
	REDUCE_SCATTER, 0, {send}, {recv, 0, type}, op, .counts = n, .large = true)
