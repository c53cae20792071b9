//go:build cgo && linux && (amd64 || arm64)

// Tells who has called a PMPI_ name, by the address to which the call returns.
#include <stddef.h>

#include "tutti.h"

struct span mpi_code;
PER_THREAD bool forwarding;

// Open MPI's Fortran bindings, and some of MPICH's, call the PMPI_ names on the program's behalf.
static struct span bindings;

void find_bindings(void) {
	static PER_THREAD unsigned long long loads;
	if (__atomic_load_n(&bindings.to, __ATOMIC_ACQUIRE) || !has_loaded(&loads)) return;
	struct span found = span_of(find_next("pmpi_allreduce_"));
	if (!found.to) return;
	__atomic_store_n(&bindings.from, found.from, __ATOMIC_RELAXED);
	__atomic_store_n(&bindings.to, found.to, __ATOMIC_RELEASE);
}

void find_callers(void) {
	mpi_code = span_of(find_next("PMPI_Initialized"));
	find_bindings();
}

// asks_for_mpi reports whether the program itself has used a PMPI_ name. The caller of an MPI_ name is NULL.
bool asks_for_mpi(const void *caller) {
	uintptr_t to = __atomic_load_n(&bindings.to, __ATOMIC_ACQUIRE);
	return caller && !within((struct span){__atomic_load_n(&bindings.from, __ATOMIC_RELAXED), to}, caller);
}
