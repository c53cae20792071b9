//go:build cgo && linux && (amd64 || arm64)

// Keeps Go's runtime away from the program's signals.
//
// Go installs handlers, and its threads unblock signals such as SIGCHLD and SIGPROF, which they would then
// take from a program that waits for them. A table of the runtime's says which, and no call changes that.
#define _GNU_SOURCE
#include <signal.h>
#include <string.h>

#include "tutti.h"

// This is runtime.sigTabT. The table has one for each number below NSIG.
struct go_signal {
	int32_t flags;
	const char *name;
	intptr_t length;
};

static bool is_named(const struct go_signal *s, const char *name) {
	size_t length = strlen(name);
	struct span text = span_of(s->name);
	return s->length >= (intptr_t)length && within(text, s->name + length - 1) && !memcmp(s->name, name, length);
}

// The table has no symbol that C can link to, so it is looked for in the library's data.
static struct go_signal *find_table(void) {
	static const char first[] = "SIGNONE: no trap";
	static int among_data = 1;
	struct span data = span_of(&among_data);
	for (uintptr_t at = data.from & -sizeof(void *); at + NSIG * sizeof(struct go_signal) <= data.to; at += sizeof(void *)) {
		struct go_signal *table = (struct go_signal *)at;
		if (table->length == sizeof first - 1 && !table->flags && is_named(table, first) && is_named(&table[SIGCHLD], "SIGCHLD") &&
			is_named(&table[NSIG - 1], "signal 64"))
			return table;
	}
	return NULL;
}

// spare_signals precedes Go's start, and returns false if it does not know this version of Go.
// glibc's own two signals must still reach every thread, as for setuid.
bool spare_signals(void) {
	enum { GLIBC_CANCEL = 32, GLIBC_SETXID };
	struct go_signal *table = find_table();
	for (int s = 0; table && s < NSIG; s++)
		if (s != GLIBC_CANCEL && s != GLIBC_SETXID) table[s].flags = 0;
	return table;
}
