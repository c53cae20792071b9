//go:build cgo && linux && (amd64 || arm64)

// Starts Go's runtime only once MPI is initialised, and undoes what it changes in the process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "_cgo_export.h"

typedef void (*constructor)(int argc, char **argv, char **envp);

enum { MOST_CONSTRUCTORS = 8 };
static constructor postponed[MOST_CONSTRUCTORS];
static bool was_postponed;

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static void do_nothing(int argc, char **argv, char **envp) {}

// Go starts from a constructor of this library's. This one runs first, and takes the rest out of the list.
__attribute__((constructor(101))) static void postpone(int argc, char **argv, char **envp) {
	uintptr_t base = (uintptr_t)&__ehdr_start, page = getpagesize(), sealed = 0, sealed_end = 0;
	constructor *list = NULL;
	size_t count = 0;
	for (const ElfW(Dyn) *d = _DYNAMIC; d->d_tag != DT_NULL; d++) {
		if (d->d_tag == DT_INIT_ARRAY) list = (constructor *)(d->d_un.d_ptr < base ? base + d->d_un.d_ptr : d->d_un.d_ptr);
		if (d->d_tag == DT_INIT_ARRAYSZ) count = d->d_un.d_val / sizeof *list;
	}
	const ElfW(Phdr) *segments = (const void *)(base + __ehdr_start.e_phoff);
	for (const ElfW(Phdr) *s = segments; s < segments + __ehdr_start.e_phnum; s++)
		if (s->p_type == PT_GNU_RELRO) sealed = (base + s->p_vaddr) & -page, sealed_end = (base + s->p_vaddr + s->p_memsz) & -page;
	size_t first = 0;
	while (first < count && list[first++] != postpone) {}
	if (first == count || count - first > MOST_CONSTRUCTORS || mprotect((void *)sealed, sealed_end - sealed, PROT_READ | PROT_WRITE)) return;
	for (size_t i = first; i < count; i++) postponed[i - first] = list[i], list[i] = do_nothing;
	mprotect((void *)sealed, sealed_end - sealed, PROT_READ);
	was_postponed = true;
}

// go_arguments returns what a process finds on its stack: arguments, environment and an empty
// auxiliary vector. Go sees only the TUTTI_ variables, so it takes itself for no launcher's rank.
static char **go_arguments(void) {
	// Without preemption Go needs no signal. For the stacks, see tuttiMakeRoom.
	static char *fixed[] = {"libtutti", NULL, "GODEBUG=asyncpreemptoff=1,gcshrinkstackoff=1", "GOMAXPROCS=8"};
	size_t n = sizeof fixed / sizeof *fixed, variables = 0;
	while (environ && environ[variables]) variables++;
	char **all = calloc(n + variables + 3, sizeof *all);
	if (!all) abort();
	memcpy(all, fixed, sizeof fixed);
	for (size_t i = 0; i < variables; i++)
		if (!strncmp(environ[i], "TUTTI_", 6)) all[n++] = environ[i];
	return all;
}

// Go's own arithmetic must not trap in a program that has asked for that.
#ifdef __x86_64__
enum { ALL_MASKED = 0x1f80, SAVED = 1 << 16 };

static unsigned mask_traps(void) {
	unsigned control = __builtin_ia32_stmxcsr();
	if ((control & ALL_MASKED) == ALL_MASKED) return 0;
	__builtin_ia32_ldmxcsr(control | ALL_MASKED);
	return control | SAVED;
}

void leave_go(unsigned entered) {
	if (entered) __builtin_ia32_ldmxcsr(entered & ~SAVED);
}
#else
static unsigned mask_traps(void) { return 0; }
void leave_go(unsigned entered) {}
#endif

static sigset_t block_signals(void) {
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	return before;
}

static PER_THREAD bool introduced;

// A thread's first call into Go changes its mask of signals, and sets a stack for them.
static __attribute__((noinline)) void introduce_thread(void) {
	stack_t stack;
	sigset_t mask = block_signals();
	sigaltstack(NULL, &stack);
	tuttiMakeRoom();
	sigaltstack(&stack, NULL);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	introduced = true;
}

// enter_go and leave_go surround every call into Go.
unsigned enter_go(void) {
	unsigned entered = mask_traps();
	if (!introduced) introduce_thread();
	return entered;
}

// How many nanoseconds late the timers of Go's own threads may be. Its monitor would otherwise wake
// every 20 µs for a while after each call, and take the core from a program that computes.
static const unsigned long GO_SLACK = 20000000;

static void start_go(void) {
	struct rlimit files;
	sigset_t mask = block_signals(); // Go's threads inherit that
	getrlimit(RLIMIT_NOFILE, &files);
	char **argv = go_arguments();
	int slack = prctl(PR_GET_TIMERSLACK);
	prctl(PR_SET_TIMERSLACK, GO_SLACK); // Go's threads inherit that too
	for (int i = 0; i < MOST_CONSTRUCTORS && postponed[i]; i++) postponed[i](1, argv, argv + 2);
	prctl(PR_SET_TIMERSLACK, (unsigned long)slack);
	introduce_thread(); // which waits until Go has started
	setrlimit(RLIMIT_NOFILE, &files);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static rlim_t limit_of(int resource) {
	struct rlimit limit;
	return getrlimit(resource, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

// Go ends the process if it cannot have over a gigabyte of addresses, its heap, two files, or
// a stack for each of its threads. Those are as long as the limit on stacks, if there is one.
static bool has_room(void) {
	rlim_t memory = MIN(limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA)), stack = limit_of(RLIMIT_STACK);
	return memory >= (rlim_t)16 << 30 && (stack == RLIM_INFINITY || memory / 32 >= stack) && limit_of(RLIMIT_NOFILE) >= 256;
}

// A rank that leaves Go unstarted must read TUTTI_PROFILE too.
static bool wants_profile(void) {
	char word[8];
	if (sscanf(getenv("TUTTI_PROFILE") ?: "", "%7s", word) != 1) return false;
	return strcmp(word, "0") && strcasecmp(word, "false") && strcasecmp(word, "off") && strcasecmp(word, "no");
}

// obstacle is why Go must not start, if so.
static const char *obstacle;

// A profiling tool's MPI_Init calls PMPI_Init, so these two may be called twice, nested.

// prepare precedes MPI_Init.
void prepare(void) {
	static bool prepared;
	if (prepared) return;
	prepared = true;
	obstacle = !has_room() ? "this rank has a tight ulimit" : !spare_signals() ? "the library was built by a version of Go that it does not know" : NULL;
	if (!obstacle) sign_in();
}

// start follows a successful MPI_Init, and returns an MPI error code.
int start(void) {
	static bool started;
	if (started) return 0;
	started = true;
	bool found;
	void *mpi = find_mpi(&found); // a serial stand-in for MPI is not found
	int code = 0;
	if (found && obstacle && wants_profile()) fprintf(stderr, "tutti: all calls go to MPI: %s\n", obstacle);
	if (found && !obstacle) {
		find_bindings();
		unsigned entered = mask_traps();
		if (was_postponed) start_go();
		enter_go();
		code = tuttiStart((uintptr_t)mpi, (uintptr_t)find_next("PMPI_Allgather"), wants_profile());
		leave_go(entered);
	}
	dlerror();
	return code;
}
