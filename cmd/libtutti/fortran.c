//go:build cgo && linux && (amd64 || arm64)

// The symbols of mpif.h and use mpi. Open MPI's bindings bypass the C symbols; the others' call them.
#include <dlfcn.h>
#include <stddef.h>

#include "tutti.h"

static handle (*comm_of)(int), (*type_of)(int), (*op_of)(int);
static void *in_place, *bottom; // common blocks
static bool bound;

void bind_fortran(void *mpi) {
	bound = (comm_of = dlsym(mpi, "PMPI_Comm_f2c")) && (type_of = dlsym(mpi, "PMPI_Type_f2c")) && (op_of = dlsym(mpi, "PMPI_Op_f2c")) &&
		(in_place = dlsym(mpi, "mpi_fortran_in_place_")) && (bottom = dlsym(mpi, "mpi_fortran_bottom_"));
}

static void *address(void *buffer) { return buffer == in_place ? (void *)tables.in_place : buffer == bottom ? NULL : buffer; }

EXPORT void mpi_init_(int *error) {
	prepare();
	NEXT(mpi_init_)(error);
	if (!*error) *error = start();
}

EXPORT void mpi_init_thread_(int *required, int *provided, int *error) {
	prepare();
	NEXT(mpi_init_thread_)(required, provided, error);
	if (!*error) *error = start();
}

#define FREE(name) \
	EXPORT void name(int *comm, int *error) { \
		handle outer = being_freed; \
		if (tables.on && bound) being_freed = comm_of(*comm); \
		NEXT(name)(comm, error); \
		being_freed = outer; \
	}
FREE(mpi_comm_free_)
FREE(mpi_comm_disconnect_)

#define COLLECTIVE(name, parameters, arguments, ...) \
	EXPORT void name parameters { \
		if (!tables.on || !bound) return NEXT(name) arguments; \
		struct call c = {.function = __VA_ARGS__, .comm = comm_of(*comm)}; \
		struct verdict v = {0}; \
		int code; \
		if (!serve(&c, &v, &code)) NEXT(name) arguments; \
		else if (error) *error = code; \
		if (tables.profiling) note(&c, &v); \
	}

#define BUFFER(at, n, type) {address(at), *n, type_of(*type)}

#define REDUCTION(name, function) \
	COLLECTIVE(name, (void *send, void *recv, int *n, int *type, int *op, int *comm, int *error), (send, recv, n, type, op, comm, error), \
		function, 0, {address(send)}, BUFFER(recv, n, type), op_of(*op), .counts = n)
REDUCTION(mpi_allreduce_, ALLREDUCE)
REDUCTION(mpi_reduce_scatter_block_, REDUCE_SCATTER_BLOCK)
REDUCTION(mpi_reduce_scatter_, REDUCE_SCATTER)
REDUCTION(mpi_scan_, SCAN)
REDUCTION(mpi_exscan_, EXSCAN)

COLLECTIVE(mpi_reduce_, (void *send, void *recv, int *n, int *type, int *op, int *root, int *comm, int *error),
	(send, recv, n, type, op, root, comm, error), REDUCE, *root, {address(send)}, BUFFER(recv, n, type), op_of(*op))

COLLECTIVE(mpi_bcast_, (void *buffer, int *n, int *type, int *root, int *comm, int *error),
	(buffer, n, type, root, comm, error), BCAST, *root, {0}, BUFFER(buffer, n, type))

#define AMONG_ALL(name, function) \
	COLLECTIVE(name, (void *send, int *sn, int *stype, void *recv, int *rn, int *rtype, int *comm, int *error), \
		(send, sn, stype, recv, rn, rtype, comm, error), function, 0, BUFFER(send, sn, stype), BUFFER(recv, rn, rtype))
AMONG_ALL(mpi_allgather_, ALLGATHER)
AMONG_ALL(mpi_alltoall_, ALLTOALL)

#define ROOTED(name, function) \
	COLLECTIVE(name, (void *send, int *sn, int *stype, void *recv, int *rn, int *rtype, int *root, int *comm, int *error), \
		(send, sn, stype, recv, rn, rtype, root, comm, error), function, *root, BUFFER(send, sn, stype), BUFFER(recv, rn, rtype))
ROOTED(mpi_gather_, GATHER)
ROOTED(mpi_scatter_, SCATTER)

COLLECTIVE(mpi_barrier_, (int *comm, int *error), (comm, error), BARRIER)
