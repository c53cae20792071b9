//go:build cgo && linux && (amd64 || arm64)

// Looks a call up in the tables, and hands it to Go if they say so.
#include <time.h>

#include "_cgo_export.h"
#include "tables.h"

struct tables tables;
struct datatype datatypes[];
struct slot slots[];
PER_THREAD handle being_freed;

void add_datatype(handle h, int size, uint8_t element, uint8_t ops) { *find_datatype(h) = (struct datatype){h, size, element, ops}; }

static __attribute__((noinline)) struct communicator adopt(handle h) {
	struct communicator comm = {.refusal = WHY_COMMUNICATOR};
	if (h == tables.null_comm) return comm;
	unsigned entered = enter_go();
	tuttiAdopt(h, &comm);
	leave_go(entered);
	for (struct slot *s = &slots[hash(h, SLOT_BITS)], *end = s + PROBES; comm.adopted && s < end; s++)
		if (__sync_bool_compare_and_swap(&s->handle, 0, h)) return s->comm = comm;
	return comm;
}

int on_copy(handle comm, int key, void *extra, void *in, void *out, int *flag) { return *flag = 0; }

int on_free(handle comm, int key, void *value, void *extra) {
	if (!tables.on) return 0;
	struct slot *s = find_slot(comm &= tables.mask);
	if (s) __atomic_store_n(&s->handle, 0, __ATOMIC_RELEASE);
	unsigned entered = enter_go();
	tuttiDrop(comm);
	leave_go(entered);
	return 0;
}

int on_finalize(handle comm, int key, void *value, void *extra) {
	tables.on = false;
	unsigned entered = enter_go();
	tuttiFinish();
	leave_go(entered);
	return 0;
}

static enum reason by_size(const struct call *c, const struct communicator *comm, int64_t bytes) {
	return has_size(comm, c->function, bytes) ? SERVED : comm->unserved;
}

static int64_t count_for(const struct call *c, int rank) { return c->large ? ((const int64_t *)c->counts)[rank] : ((const int *)c->counts)[rank]; }

static enum reason decide_reduction(struct call *c, struct verdict *v, const struct communicator *comm) {
	const struct datatype *type = find_datatype(c->recv.datatype & tables.mask);
	if (!type->ops) return WHY_DATATYPE;
	int op = 0;
	while (op < OPS && tables.ops[op] != (c->op & tables.mask)) op++;
	if (!(type->ops >> op & 1)) return WHY_OP;

	int64_t count = c->recv.count, bytes;
	if (c->function == REDUCE_SCATTER) {
		if (!c->counts) return WHY_ARGUMENT;
		count = count_for(c, 0);
		for (int i = 1; i < comm->size; i++)
			if (count != count_for(c, i)) return WHY_UNEVEN;
	}
	if (count < 0 || __builtin_mul_overflow(count, type->size, &bytes)) return WHY_ARGUMENT;
	if (by_size(c, comm, bytes)) return comm->unserved;

	v->in_place = in_place(&c->send);
	bool receives = c->function == REDUCE ? comm->rank == c->root : c->function != EXSCAN || comm->rank > 0 || v->in_place;
	if (!c->send.at || (receives ? !c->recv.at || in_place(&c->recv) : v->in_place)) return WHY_ARGUMENT;
	if (!receives) c->recv.at = NULL;
	if (v->in_place) c->send.at = NULL;
	c->recv.datatype = 0;
	v->count = count, v->element = type->element, v->op = op;
	return SERVED;
}

// measure returns the bytes of one block of a buffer, or -1 if MPI is to refuse it.
static int64_t measure(struct buffer *b) {
	handle h = b->datatype &= tables.mask;
	int64_t size = find_datatype(h)->size, bytes;
	if (b->count < 0 || in_place(b)) return -1;
	if (size) {
		b->datatype = 0;
		if (!b->at && b->count) return -1;
	} else if (!h || h == tables.null_datatype || ((int (*)(handle, int64_t *))tables.type_size)(h, &size)) {
		return -1;
	}
	return __builtin_mul_overflow(b->count, size, &bytes) ? -1 : bytes;
}

// Only the bytes are the same on all ranks of a call that moves data.
static enum reason decide_movement(struct call *c, struct verdict *v, const struct communicator *comm) {
	bool root = comm->rank == c->root;
	bool sends = c->function != BCAST && (c->function != SCATTER || root), receives = c->function != GATHER || root;
	if (sends && receives) {
		if (c->function == SCATTER) receives = !in_place(&c->recv);
		else sends = !in_place(&c->send);
		v->in_place = !sends || !receives;
	}
	if (!sends) c->send = (struct buffer){0};
	if (!receives) c->recv = (struct buffer){0};
	v->count = measure(sends ? &c->send : &c->recv);
	if (v->count < 0 || (sends && receives && measure(&c->recv) != v->count)) return WHY_ARGUMENT;
	return by_size(c, comm, v->count);
}

static enum reason decide_on(struct call *c, struct verdict *v, const struct communicator *comm) {
	if (c->root < 0 || c->root >= comm->size) return WHY_ARGUMENT;
	if (c->function == BARRIER) return by_size(c, comm, 0);
	enum reason why = c->function <= EXSCAN ? decide_reduction(c, v, comm) : decide_movement(c, v, comm);
	if (!why && comm->gpu) v->gpu = on_gpu(c);
	return why;
}

static bool wants_other_path(const struct verdict *v, const struct communicator *comm) { return (v->caller && asks_for_mpi(v->caller)) != comm->tally->direct; }

// turn counts a call, and has Go see whether all ranks want the other path. See package tally.
static __attribute__((noinline)) void turn(const struct call *c, const struct verdict *v, const struct communicator *comm) {
	find_bindings(); // which the program may have loaded late
	bool wishes = wants_other_path(v, comm);
	if (wishes) __atomic_store_n(&comm->tally->wish, (comm->tally->counts[0] >> 8) + 1, __ATOMIC_RELEASE);
	count_call(comm, c->function, false);
	if (!wishes) return;
	unsigned entered = enter_go();
	tuttiTurn(comm->adopted);
	leave_go(entered);
}

static enum reason decide(struct call *c, struct verdict *v) {
	if (tables.refusal) return tables.refusal;
	handle h = c->comm & tables.mask;
	// An attribute's callback may make calls on a communicator that only some ranks have dropped yet.
	if (!h || h == being_freed) return WHY_COMMUNICATOR;
	struct slot *s = find_slot(h);
	struct communicator uncached;
	const struct communicator *comm = s ? &s->comm : (uncached = adopt(h), &uncached);
	if (comm->refusal) return comm->refusal;
	v->comm = comm->adopted;
	enum reason why = decide_on(c, v, comm);
	if (!why && wants_other_path(v, comm) && comm->one_host) turn(c, v, comm);
	else count_call(comm, c->function, why != SERVED);
	return why ?: comm->tally->direct ? WHY_PMPI : SERVED;
}

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

// serve returns false if the call must go to MPI. It is called only while tables.on.
bool serve(struct call *c, struct verdict *v, int *code) {
	if (tables.profiling) v->began = now();
	if ((v->reason = decide(c, v))) return false;
	unsigned entered = enter_go();
	*code = tuttiServe(c, v);
	leave_go(entered);
	if (*code == DECLINED) v->reason = WHY_GPU;
	return *code != DECLINED;
}

void note(const struct call *c, const struct verdict *v) {
	if (asks_for_mpi(v->caller)) return;
	int64_t took = now() - v->began;
	unsigned entered = enter_go();
	tuttiNote(c->function, v->reason, took);
	leave_go(entered);
}
