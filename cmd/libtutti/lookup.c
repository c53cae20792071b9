//go:build cgo && linux && (amd64 || arm64)

// Looks among the loaded objects, above all for MPI, which the program may link, or open late and privately as Python does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tutti.h"

static const char *own_file(void) {
	Dl_info info;
	return dladdr(own_file, &info) ? info.dli_fname : "";
}

struct nth {
	int skip;
	char name[4096];
};

static int name_nth(struct dl_phdr_info *object, size_t size, void *data) {
	struct nth *nth = data;
	if (nth->skip-- > 0) return 0;
	snprintf(nth->name, sizeof nth->name, "%s", object->dlpi_name);
	return 1;
}

// open_provider returns the first loaded object through which a symbol can be reached, other than this one.
static void *open_provider(const char *symbol) {
	// The program comes first. dlopen must not be called from within the iteration.
	for (int i = 1;; i++) {
		struct nth nth = {i};
		if (!dl_iterate_phdr(name_nth, &nth)) return NULL;
		void *object = strcmp(nth.name, own_file()) ? dlopen(nth.name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
		if (!object) continue;
		if (dlsym(object, symbol)) return object;
		dlclose(object);
	}
}

// find_mpi prefers the global scope, where a program has its own copies of Open MPI's variables.
void *find_mpi(bool *found) {
	void *object = RTLD_DEFAULT;
	*found = dlsym(object, "PMPI_Initialized") || (object = open_provider("PMPI_Initialized"));
	return object;
}

void *find_next(const char *name) {
	void *next = dlsym(RTLD_NEXT, name), *object;
	if (!next && (object = open_provider(name))) next = dlsym(object, name);
	dlerror(); // the program must not find an error of ours
	return next;
}

void *need_next(const char *name) {
	void *next = find_next(name);
	if (!next) { // as the dynamic linker would have it
		fprintf(stderr, "tutti: the program calls %s, which none of its libraries has\n", name);
		_exit(127);
	}
	return next;
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *count) {
	*(unsigned long long *)count = object->dlpi_adds;
	return 1;
}

// has_loaded reports whether the process has loaded an object since the last call with the same count.
bool has_loaded(unsigned long long *count) {
	unsigned long long before = *count;
	dl_iterate_phdr(count_loads, count);
	return *count != before;
}

static int widen_to_segment(struct dl_phdr_info *object, size_t size, void *data) {
	struct span *span = data;
	for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++) {
		struct span segment = {object->dlpi_addr + s->p_vaddr, object->dlpi_addr + s->p_vaddr + s->p_memsz};
		if (s->p_type == PT_LOAD && within(segment, (void *)span->from)) return *span = segment, 1;
	}
	return 0;
}

// span_of returns the segment of a loaded object that holds an address, or an empty span.
struct span span_of(const void *address) {
	struct span span = {(uintptr_t)address, 0};
	dl_iterate_phdr(widen_to_segment, &span);
	return span;
}
