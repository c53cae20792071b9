//go:build cgo && linux && (amd64 || arm64)

// Signs a rank in at its launcher's key-value store, before the fence that MPI_Init makes there
// for its own keys. That is before Go has started.
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tutti.h"

static const char KEY[] = "libtutti";

// Hydra speaks PMI 1 on a socket, a line for a line. Unlike Slurm, it lets a rank begin twice.
static int hydra = -1;
static char store[256];

// ask returns Hydra's answer, which is empty if there is none.
static __attribute__((format(printf, 1, 2))) const char *ask(const char *format, ...) {
	static char line[1024];
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	if (TEMP_FAILURE_RETRY(send(hydra, line, length, MSG_NOSIGNAL)) != length) return "";
	for (size_t at = 0; at < sizeof line - 1;) {
		ssize_t got = TEMP_FAILURE_RETRY(recv(hydra, line + at, sizeof line - 1 - at, 0));
		if (got <= 0) break;
		line[at += got] = 0;
		if (line[at - 1] == '\n') return line;
	}
	return "";
}

static void put_in_hydra(void) {
	const char *socket = getenv("PMI_FD"), *rank = getenv("PMI_RANK");
	if (!socket || !rank || !getenv("MPI_LOCALNRANKS")) return;
	hydra = atoi(socket);
	ask("cmd=init pmi_version=1 pmi_subversion=1\n");
	if (sscanf(ask("cmd=get_my_kvsname\n"), "cmd=my_kvsname%*[^k]kvsname=%255s", store) == 1)
		ask("cmd=put kvsname=%s key=%s-%d value=1\n", store, KEY, atoi(rank));
}

// These are PMIx's types, whose layout its standard fixes.
enum { PMIX_BOOL = 1, PMIX_STRING = 3, PMIX_INT = 6, PMIX_REMOTE = 2, PMIX_GLOBAL = 3 };
struct pmix_value {
	uint16_t type;
	uint64_t data[3];
};
struct pmix_info {
	char key[512];
	uint32_t flags;
	struct pmix_value value;
};
struct pmix_proc {
	char job[256];
	uint32_t rank;
};

static struct pmix_info at_once = {"pmix.immediate", 0, {PMIX_BOOL, {true}}}, for_a_second = {"pmix.timeout", 0, {PMIX_INT, {1}}};

static bool signing, in_pmix;

// witness is a key that MPI itself gives other hosts, with or without this library.
static char witness[sizeof at_once.key];

EXPORT int PMIx_Put(uint8_t scope, const char *key, struct pmix_value *value) {
	bool travels = key && strncmp(key, "pmix", 4) && (scope == PMIX_REMOTE || scope == PMIX_GLOBAL); // PMIx's own need not
	if (signing && !in_pmix && !*witness && travels) snprintf(witness, sizeof witness, "%s", key);
	return NEXT(PMIx_Put)(scope, key, value);
}

// The key goes with MPI's own, so through whichever PMIx library that has loaded.
EXPORT int PMIx_Commit(void) {
	if (signing && !in_pmix && getenv("PMIX_NAMESPACE") && getenv("PMIX_RANK")) {
		int (*put)(uint8_t, const char *, struct pmix_value *) = need_next("PMIx_Put");
		in_pmix = !put(PMIX_GLOBAL, KEY, &(struct pmix_value){PMIX_BOOL, {true}});
	}
	return NEXT(PMIx_Commit)();
}

// get_from_pmix returns NULL if the rank has no such key.
static struct pmix_value *get_from_pmix(int rank, const char *key, struct pmix_info *how) {
	int (*get)(struct pmix_proc *, const char *, struct pmix_info *, size_t, struct pmix_value **) = need_next("PMIx_Get");
	struct pmix_proc proc = {.rank = rank};
	struct pmix_value *value = NULL;
	snprintf(proc.job, sizeof proc.job, "%s", getenv("PMIX_NAMESPACE"));
	return get(&proc, key, how, 1, &value) ? NULL : value;
}

// host_of returns a name that the caller must free, or NULL.
static char *host_of(int rank) {
	struct pmix_value *value = get_from_pmix(rank, "pmix.hname", &at_once);
	char *name = value && value->type == PMIX_STRING ? (char *)value->data[0] : NULL;
	free(value);
	return name;
}

static bool has_key(int rank, const char *key, struct pmix_info *how) {
	struct pmix_value *value = get_from_pmix(rank, key, how);
	bool found = value;
	free(value);
	return found;
}

// A host knows its own ranks' keys, but may have to fetch another's. Some launchers then wait
// for a key that is missing, so only the arrival of one that was committed with it proves that.
static bool found_in_pmix(int rank) {
	char *theirs = host_of(rank), *own = host_of(atoi(getenv("PMIX_RANK")));
	bool fetched = theirs && own && !strcmp(theirs, own);
	free(theirs), free(own);
	for (unsigned long turn = 0; !fetched; turn++) {
		if (has_key(rank, KEY, &for_a_second)) return true;
		fetched = *witness && has_key(rank, witness, &for_a_second);
		if (turn == 10) fprintf(stderr, "tutti: MPI_Init is still waiting to hear whether rank %d has libtutti.so; preload it on every rank\n", rank);
	}
	return has_key(rank, KEY, &at_once);
}

// sign_in precedes MPI_Init.
void sign_in(void) {
	if (!signing) put_in_hydra();
	signing = true;
}

// signed_in follows MPI_Init, and reports whether a rank of the world has signed in.
bool signed_in(int rank) {
	if (in_pmix) return found_in_pmix(rank);
	return *store && strstr(ask("cmd=get kvsname=%s key=%s-%d\n", store, KEY, rank), " rc=0 ");
}
