//go:build cgo && linux && (amd64 || arm64)

// Tells who has called a PMPI_ name, by the address to which the call returns. A tail call
// hides its maker, so that decides only what a rank wishes for, and never whether it takes part.
#include <stddef.h>

#include "tutti.h"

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

// asks_for_mpi reports whether any but the bindings has used a PMPI_ name. The caller of an MPI_ name is NULL.
bool asks_for_mpi(const void *caller) {
	uintptr_t to = __atomic_load_n(&bindings.to, __ATOMIC_ACQUIRE);
	return caller && !within((struct span){__atomic_load_n(&bindings.from, __ATOMIC_RELAXED), to}, caller);
}
