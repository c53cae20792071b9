package race

import (
	"context"
	"runtime"
	"sync/atomic"
	"unsafe"
)

// now reads CLOCK_MONOTONIC, in nanoseconds. Unlike time.Since, its zero is
// the same in all processes of a host, and in C.
//
//go:linkname now runtime.nanotime
func now() int64

// Slot is one rank's part of a gate's memory. Only that rank writes it.
type Slot struct {
	// arrivals counts the rank's meetings. Its store publishes the stamp.
	arrivals atomic.Int64
	// stamps holds the time of arrival n at n&1. A rank is at most one meeting
	// ahead of another, so the stamp being read is never the one being written.
	stamps [2]int64
	_      [13]int64
}

// SlotBytes is the memory that a gate needs for each rank.
const SlotBytes = int(unsafe.Sizeof(Slot{}))

// Gate starts the ranks of one host together, without either contender's help.
// A barrier alone releases them a cache miss apart, which is as long as a small
// call, so they also agree on a moment just ahead and spin on the clock until
// then. The competitor's loop in C follows the same protocol on the same memory.
type Gate struct {
	Slots []Slot
	Rank  int
	// Crowded means that ranks outnumber cores: waiting ranks yield at once,
	// and no two can be promised the same moment.
	Crowded bool
	// Goroutines means that the ranks share a process.
	Goroutines bool
}

// Slots views zeroed memory that all ranks share as a gate's slots.
func Slots(memory []byte) []Slot {
	return unsafe.Slice((*Slot)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/SlotBytes)
}

// Lead returns the nanoseconds from the last arrival to the start, in which
// every rank can learn of that arrival.
func (g *Gate) Lead() int64 {
	if g.Crowded {
		return 0
	}
	return 500 + 100*int64(len(g.Slots))
}

// Patience returns the nanoseconds for which a rank spins before it yields.
func (g *Gate) Patience() int64 {
	if g.Crowded {
		return 0
	}
	return 50_000
}

// Meet waits for all ranks, and returns the time at which they start.
func (g *Gate) Meet(ctx context.Context) (start int64, err error) {
	mine := &g.Slots[g.Rank]
	n, arrived := mine.arrivals.Load()+1, now()
	mine.stamps[n&1] = arrived
	mine.arrivals.Store(n)
	for i := range g.Slots {
		peer := &g.Slots[i]
		for peer.arrivals.Load() < n {
			if now()-arrived < g.Patience() {
				continue
			}
			if err := ctx.Err(); err != nil {
				return 0, err
			}
			g.yield()
		}
		start = max(start, peer.stamps[n&1])
	}
	// A peer in another time namespace may stamp the future.
	return min(start, now()) + g.Lead(), nil
}

func (g *Gate) yield() {
	if g.Goroutines {
		runtime.Gosched()
	} else {
		yieldCore()
	}
}
