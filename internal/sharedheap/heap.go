// Package sharedheap allocates slices that the other ranks of a host can read.
//
// An allocation is an object on Go's heap whose pages are replaced by pages of a
// file that the host's ranks share. So it is an ordinary slice, which stays valid
// for as long as the program refers to it, and a finalizer gives the pages back.
package sharedheap

import (
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const (
	// ArenaSize is each rank's part of the file, and so the most it can allocate.
	ArenaSize = 1 << 40

	// Smallest is the least that is worth sharing. Below it, handing a buffer over
	// is quicker than waiting for the peer to finish reading.
	Smallest = 16 << 10

	// mostBlocks bounds the live allocations of a process. Each takes two of the
	// 65,000 or so mappings that Linux allows it, and Go dies when they run out.
	mostBlocks = 8192

	// Allocations are aligned to one of these, which are multiples of every page
	// size, and of the usual huge page.
	page, hugePage = 64 << 10, 2 << 20
)

// blocks counts the live allocations of all heaps.
var blocks atomic.Int32

var frees atomic.Uint64

// Frees counts the calls of Free that replaced pages. Nothing else changes the
// pages under a slice that the program still has.
func Frees() uint64 { return frees.Load() }

// Heap is one rank's view of the file. Its methods are safe for concurrent use.
type Heap struct {
	file func() (*os.File, error)
	rank int

	live atomic.Int32 // how many blocks there are
	mu   sync.Mutex
	// Each of these holds all blocks, in its own order.
	byOffset, byAddress []*block
	// views maps the start of peers' arenas, the latest and longest view last.
	views map[int][][]byte
}

// block does not keep its object alive.
type block struct {
	address      uintptr
	offset, size int
}

// New returns the heap of one of a host's ranks. The first arena's worth of the
// file is left to others.
func New(file func() (*os.File, error), rank int) *Heap {
	return &Heap{file: file, rank: rank, views: map[int][][]byte{}}
}

func arena(rank int) int64 { return int64(rank+1) * ArenaSize }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// Alloc returns n zeroed bytes. Where memory, or any more of it, cannot be shared,
// the error is errors.ErrUnsupported.
func (h *Heap) Alloc(n int) ([]byte, error) {
	limit, err := memorySize()
	if err != nil {
		return nil, err
	}
	if limit = min(limit, ArenaSize); n > limit {
		return nil, fmt.Errorf("%d bytes are more than the limit of %d", n, limit)
	}
	if blocks.Load() >= mostBlocks {
		return nil, errors.ErrUnsupported
	}
	file, err := h.file()
	if err != nil {
		return nil, err
	}
	unit := page
	if n >= hugePage {
		unit = hugePage
	}
	object := make([]byte, roundUp(n, unit)+unit)
	skip := int(-address(object) % uintptr(unit))
	pages := object[skip:][:roundUp(n, unit)]

	b, err := h.place(address(pages), len(pages), unit)
	if err != nil {
		return nil, err
	}
	if err := share(pages, file, arena(h.rank)+int64(b.offset)); err != nil {
		h.release(b, pages)
		if errors.Is(err, syscall.EFBIG) { // the file is sparse, but ulimit -f counts its length
			return nil, errors.ErrUnsupported
		}
		return nil, fmt.Errorf("share %d bytes: %w", n, err)
	}
	size := len(pages)
	goruntime.SetFinalizer(&object[0], func(first *byte) { h.release(b, unsafe.Slice(first, skip+size)[skip:]) })
	return pages[:n:n], nil
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// place finds the first gap in the arena that fits.
func (h *Heap) place(at uintptr, size, unit int) (*block, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b, i := &block{address: at, size: size}, 0
	for ; i < len(h.byOffset) && b.offset+size > h.byOffset[i].offset; i++ {
		b.offset = roundUp(h.byOffset[i].offset+h.byOffset[i].size, unit)
	}
	if b.offset+size > ArenaSize {
		return nil, errors.New("the rank's shared memory is used up")
	}
	h.byOffset = slices.Insert(h.byOffset, i, b)
	h.byAddress = slices.Insert(h.byAddress, h.upTo(at), b)
	h.live.Add(1)
	blocks.Add(1)
	return b, nil
}

// release makes a block's pages private again, unless that has been done.
func (h *Heap) release(b *block, pages []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := slices.Index(h.byOffset, b); i >= 0 {
		unshare(pages)
		end := h.upTo(b.address)
		h.byOffset, h.byAddress = slices.Delete(h.byOffset, i, i+1), slices.Delete(h.byAddress, end-1, end)
		h.live.Add(-1)
		blocks.Add(-1)
	}
}

// upTo returns how many blocks begin at or before an address.
func (h *Heap) upTo(at uintptr) int {
	return sort.Search(len(h.byAddress), func(i int) bool { return h.byAddress[i].address > at })
}

// Free gives back at once the pages of the allocation that begins at first, which
// then holds zeros. It ignores other memory.
func (h *Heap) Free(first unsafe.Pointer) {
	if b := h.containing(uintptr(first), 0); b != nil && b.address == uintptr(first) {
		h.release(b, unsafe.Slice((*byte)(first), b.size))
		frees.Add(1)
	}
}

// Size returns the bytes of the allocation that begins at first, or zero if none does.
func (h *Heap) Size(first unsafe.Pointer) int {
	if b := h.containing(uintptr(first), 0); b != nil && b.address == uintptr(first) {
		return b.size
	}
	return 0
}

func (h *Heap) containing(at uintptr, n int) *block {
	h.mu.Lock()
	defer h.mu.Unlock()
	if end := h.upTo(at); end > 0 {
		b := h.byAddress[end-1]
		if within := at - b.address; within < uintptr(b.size) && n <= b.size-int(within) {
			return b
		}
	}
	return nil
}

// InUse reports cheaply whether this rank has any allocation. A nil heap has none.
func (h *Heap) InUse() bool { return h != nil && h.live.Load() > 0 }

// Offset returns where n bytes lie in this rank's arena, or -1 if they do not.
func (h *Heap) Offset(first unsafe.Pointer, n int) int {
	if b := h.containing(uintptr(first), n); b != nil {
		return b.offset + int(uintptr(first)-b.address)
	}
	return -1
}

// View returns n bytes of a rank's arena, valid until Close.
func (h *Heap) View(rank, offset, n int) ([]byte, error) {
	if offset < 0 || n < 0 || offset > ArenaSize-n {
		return nil, errors.New("a reference outside shared memory")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	views := h.views[rank]
	if len(views) == 0 || len(views[len(views)-1]) < offset+n {
		file, err := h.file()
		if err != nil {
			return nil, err
		}
		view, err := mapView(file, arena(rank), min(roundUp(2*(offset+n), 32*hugePage), ArenaSize))
		if err != nil {
			return nil, fmt.Errorf("map a peer's shared memory: %w", err)
		}
		views = append(views, view)
		h.views[rank] = views
	}
	return views[len(views)-1][offset : offset+n], nil
}

// Close drops the views of peers. Allocations stay valid.
func (h *Heap) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, views := range h.views {
		for _, view := range views {
			unmap(view)
		}
	}
	clear(h.views)
}
