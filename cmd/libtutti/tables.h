// The tables of datatypes and communicators, which every call looks at.
#pragma once
#include <stddef.h>

#include "tutti.h"

#pragma GCC visibility push(hidden)

// The predefined datatypes without gaps. ops has a bit for each of tables.ops that is served.
extern struct datatype {
	handle handle;
	int size;
	uint8_t element, ops;
} datatypes[256];

// A cache of Go's communicators. Threads race for its slots, but only one at a time uses a handle.
enum { SLOT_BITS = 11, PROBES = 8 };
extern struct slot {
	handle handle;
	struct communicator comm;
} slots[(1 << SLOT_BITS) + PROBES];

static inline unsigned hash(handle h, int bits) { return h * 0x9e3779b97f4a7c15u >> (64 - bits); }

// find_datatype returns an entry of size 0 for any other.
static inline struct datatype *find_datatype(handle h) {
	uint8_t i = hash(h, 8);
	while (datatypes[i].handle != h && datatypes[i].size) i++;
	return &datatypes[i];
}

static inline struct slot *find_slot(handle h) {
	for (struct slot *s = &slots[hash(h, SLOT_BITS)], *end = s + PROBES; s < end; s++)
		if (__atomic_load_n(&s->handle, __ATOMIC_ACQUIRE) == h) return s;
	return NULL;
}

static inline bool in_place(const struct buffer *b) { return (handle)b->at == tables.in_place; }

static inline bool has_size(const struct communicator *comm, int function, uint64_t bytes) {
	return comm->sizes[function] >> (bytes ? 64 - __builtin_clzll(bytes) : 0) & 1;
}

static inline void count_call(const struct communicator *comm, int function, bool passed) {
	uint64_t *count = &comm->tally->counts[passed];
	__atomic_store_n(count, (*count | 0xff) + 1 + (comm->tally->counts[0] >> 4 & 0xf0) + function, __ATOMIC_RELEASE);
}

// passes is a short cut past serve, for a call that would go to MPI by its size or its communicator.
// MPI takes so little time over a short one-way call that the full decision would show.
static inline __attribute__((always_inline)) bool passes(struct call c) {
	if (!tables.on) return true;
	handle h = c.comm & tables.mask;
	const struct slot *s = h && !tables.profiling ? find_slot(h) : NULL;
	if (!s || s->comm.refusal) return s;
	// This buffer counts on every rank, unless it is in place.
	struct buffer b = c.function == ALLGATHER || c.function == GATHER || c.function == ALLTOALL ? c.send : c.recv;
	if (c.function == REDUCE_SCATTER || in_place(&b) || (uint64_t)b.count > INT32_MAX) return false;
	int size = c.function == BARRIER ?: find_datatype(b.datatype & tables.mask)->size;
	if (!size || has_size(&s->comm, c.function, b.count * size)) return false;
	count_call(&s->comm, c.function, true);
	return true;
}

#pragma GCC visibility pop
