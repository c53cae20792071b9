package mpi

import (
	"os"
	"runtime"
	"unsafe"
	"weak"

	"github.com/tutti/tutti/internal/sharedheap"
)

// Exposer decides whether MPI may use a caller's memory, and makes that safe.
//
// A registration cache remembers pinned pages by address, and does not see Go
// return them to the system. So before MPI uses a range, the cache is told to
// forget it. Once is enough while the object lives: Go keeps its pages.
//
// An Exposer is not safe for concurrent use. It needs no lock of the library's.
type Exposer struct {
	cache cacheKind
	// forget makes the cache drop what it has for these whole pages.
	forget func(start, length uintptr)

	known [32]exposure
	next  int    // the entry to replace
	frees uint64 // sharedheap.Frees, when known was last emptied
}

// exposure is a range that the cache was told of, or that is not Go's.
type exposure struct {
	start, end uintptr
	foreign    bool
	object     weak.Pointer[byte] // held the range when the cache was told
}

// Exposer returns a new Exposer for a library that has been initialised. It
// takes the library's lock, and reads a few files.
func (l *Library) Exposer() *Exposer {
	if !hasPinningDevice(os.DirFS("/")) {
		return &Exposer{cache: noCache}
	}
	mremap, err := lookup(everyObject, "mremap")
	if err != nil || !l.hearsOf(mremap) {
		return &Exposer{cache: unknownCache}
	}
	args := make([]uintptr, 5) // Open MPI's hook reads a fifth
	return &Exposer{cache: hookedCache, forget: func(start, length uintptr) {
		// Remapping to the same size changes nothing. The hooks report the range
		// before they make the call, so its result does not matter.
		args[0], args[1], args[2] = start, length, length
		callC(mremap, args)
	}}
}

// Expose reports whether MPI may send from or receive into b, or any part of it,
// for as long as the caller keeps b reachable. If not, the data must go through
// a buffer from [Alloc]. Ranks may get different answers.
//
// Exposing a whole slice first makes exposing its parts cheap.
func (e *Exposer) Expose(b []byte) bool {
	if e.cache != hookedCache || len(b) == 0 {
		return e.cache != unknownCache
	}
	if frees := sharedheap.Frees(); frees != e.frees {
		e.frees = frees
		clear(e.known[:])
	}
	start := address(&b[0])
	end := start + uintptr(len(b))
	for i := range e.known {
		known := &e.known[i]
		if start < known.start || known.end < end {
			continue
		}
		if known.foreign || known.object.Value() != nil {
			return !known.foreign
		}
		*known = exposure{}
	}

	// Memory that is not Go's may be unmapped unseen. Its registration would then
	// serve whatever is mapped there next, even a buffer of MPI's own.
	entry := exposure{start: start, end: end, foreign: !isGoMemory(&b[0])}
	if !entry.foreign {
		entry.object = weak.Make(&b[0])
		mask := uintptr(os.Getpagesize() - 1)
		e.forget(start&^mask, (end+mask)&^mask-start&^mask)
	}
	e.known[e.next] = entry
	e.next = (e.next + 1) % len(e.known)
	return !entry.foreign
}

// isGoMemory reports whether p points into Go's heap or globals. Elsewhere
// weak.Make is fatal, whereas AddCleanup only panics.
func isGoMemory(p *byte) (ok bool) {
	defer func() { ok = recover() == nil }()
	runtime.AddCleanup(p, func(struct{}) {}, struct{}{}).Stop()
	return
}

// cBytes returns n bytes of C's memory.
func cBytes(start uintptr, n int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&start)), n)
}
