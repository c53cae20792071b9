//go:build cgo && linux && (amd64 || arm64)

// Asks the GPU drivers that the program has loaded whose memory a pointer is. It loads none itself.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#include "tutti.h"

static PER_THREAD struct {
	unsigned long long loads; // how many objects the process had loaded when they were last looked for
	int (*nvidia)(unsigned, const int *, void **, const void *);
	int (*amd)(const void *, void *, void *, void *, void *);
	void *intel;
} drivers;

// loaded keeps a library that it has found from being unloaded.
static void *loaded(const char *library) { return dlopen(library, RTLD_LAZY | RTLD_NOLOAD); }

static void find_drivers(void) {
	if (!has_loaded(&drivers.loads)) return;
	void *object;
	if (!drivers.nvidia && (object = loaded("libcuda.so.1"))) drivers.nvidia = dlsym(object, "cuPointerGetAttributes");
	if (!drivers.amd && (object = loaded("libhsa-runtime64.so.1"))) drivers.amd = dlsym(object, "hsa_amd_pointer_info");
	if (!drivers.intel) drivers.intel = loaded("libze_intel_gpu.so.1");
	dlerror(); // the program must not find an error of ours
}

// A driver that the program has not initialised refuses the question. Managed memory counts as a GPU's.
static bool of_nvidia(const void *at) {
	enum { MEMORY_TYPE = 2, HOST = 1 };
	unsigned type = 0;
	return drivers.nvidia && !drivers.nvidia(1, &(int){MEMORY_TYPE}, &(void *){&type}, at) && type > HOST;
}

static bool of_amd(const void *at) {
	enum { UNKNOWN = 0, LOCKED = 2 };
	struct {
		uint32_t size, type;
		uint64_t rest[5];
	} info = {sizeof info};
	return drivers.amd && !drivers.amd(at, &info, NULL, NULL, NULL) && info.type != UNKNOWN && info.type != LOCKED;
}

// Intel's driver answers only for a context of the program's, so with it any pointer may be a GPU's.
static bool of_gpu(const void *at) { return at && (of_nvidia(at) || of_amd(at) || drivers.intel); }

bool on_gpu(const struct call *c) {
	find_drivers();
	return of_gpu(c->send.at) || of_gpu(c->recv.at);
}
