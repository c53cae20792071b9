/* The competitor's timing loop: race.GoLoop and race.Gate again, so that MPI is
 * called as a C program calls it. It needs no MPI header, because every argument
 * of the calls timed is a pointer or an integer and fits one register. */
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

typedef intptr_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word, word);

/* These three mirror call, race.Slot and job. */
struct call {
	function fn;
	word arg[12];
};

struct slot {
	_Atomic int64_t arrivals;
	int64_t stamps[2], padding[13];
};

struct job {
	struct call calls[3], barrier, progress;
	word steps;
	char *input, *tile;
	word input_bytes, tile_bytes;
	struct slot *slots;
	word rank, size, lead, patience;
};

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static int invoke(const struct call *c) {
	const word *a = c->arg;
	return c->fn(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

/* A peer's call may need this rank's library to finish a transfer. */
enum { stalled = 20000000 };

static int meet(const struct job *j, int64_t *start) {
	*start = 0;
	if (!j->slots)
		return invoke(&j->barrier);
	struct slot *mine = &j->slots[j->rank];
	int64_t n = mine->arrivals + 1, arrived = now(), last = 0;
	mine->stamps[n & 1] = arrived;
	mine->arrivals = n;
	for (struct slot *peer = j->slots; peer < j->slots + j->size; peer++) {
		while (peer->arrivals < n) {
			int64_t waited = now() - arrived;
			int code = waited > stalled ? invoke(&j->progress) : 0;
			if (code)
				return code;
			if (waited >= j->patience)
				sched_yield();
		}
		if (peer->stamps[n & 1] > last)
			last = peer->stamps[n & 1];
	}
	*start = smaller(last, now()) + j->lead;
	return 0;
}

__attribute__((noinline)) static int time_calls(const struct job *j, int64_t start, word batch, double *ns) {
	int64_t began = now();
	while (began < start)
		began = now();
	for (; batch > 0; batch--)
		for (word step = 0; step < j->steps; step++) {
			int code = invoke(&j->calls[step]);
			if (code)
				return code;
		}
	*ns = now() - began;
	return 0;
}

int tutti_time(const struct job *j, word batch, double *ns, word iterations) {
	int code = 0;
	int64_t start;
	for (word i = 0; i < iterations && !code; i++) {
		for (word at = 0; at < j->input_bytes; at += j->tile_bytes)
			memmove(j->input + at, j->tile, smaller(j->tile_bytes, j->input_bytes - at));
		code = meet(j, &start);
		if (!code)
			code = time_calls(j, start, batch, &ns[i]);
		if (!code)
			code = meet(j, &start);
	}
	return code;
}

static int nothing(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l) {
	return 0;
}

int tutti_idle(const struct job *j, word batch, double *ns, word iterations) {
	struct job idle = *j;
	idle.calls[0].fn = idle.calls[1].fn = idle.calls[2].fn = nothing;
	for (word i = 0; i < iterations; i++)
		time_calls(&idle, 0, batch, &ns[i]);
	return 0;
}
