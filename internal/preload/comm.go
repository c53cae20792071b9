package preload

import (
	"fmt"
	"runtime"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/preload/rules"
)

// Comm is one of the program's communicators. It is pinned, so C may keep its address. MPI
// lets one thread at a time make collective calls on it.
type Comm struct {
	// Refusal, unless it is rules.Served, is why its calls go to MPI.
	Refusal    rules.Reason
	Rank, Size int

	owner  *Rank
	handle uintptr
	engine *engine.Comm
	pin    runtime.Pinner
	calls  uint
	// blocks counts those in each collective's buffers, on another rank than the root and on the root.
	blocks [rules.Functions][2]struct{ src, dst int }
	// failure is the MPI error code of its first failed call. MPI has only so many.
	failure int32
}

// Adopt returns the communicator with a handle, or nil if MPI does not know it. The first
// call for each is collective.
func (r *Rank) Adopt(handle uintptr) *Comm {
	if known, ok := r.comms.Load(handle); ok {
		c, _ := known.(*Comm)
		return c
	}
	c := &Comm{owner: r, handle: handle}
	var err error
	if c.Refusal, err = c.open(); err != nil || r.MPI.Mark(handle, r.freed) != nil {
		return nil
	}
	c.pin.Pin(c)
	r.comms.Store(handle, c)
	return c
}

func (c *Comm) open() (rules.Reason, error) {
	r, g := c.owner, c.owner.MPI
	inter, err := g.IsInter(c.handle)
	if err != nil || inter {
		return rules.Inter, err
	}
	if c.Rank, c.Size, err = g.Place(c.handle); err != nil || c.Size == 1 {
		return rules.OneRank, err
	}
	if c.Size > len(r.local) {
		return rules.Hosts, nil
	}
	ranks, err := g.WorldRanks(c.handle, c.Size)
	if err != nil {
		return 0, err
	}
	members := make([]int, c.Size)
	for i, rank := range ranks {
		var here bool
		if members[i], here = r.local[rank]; !here {
			return rules.Hosts, nil
		}
	}
	// Threads adopt communicators in any order, so the members cannot just count them.
	id, err := g.Broadcast(c.handle, uint64(r.host.Rank())<<32|uint64(r.adopted.Add(1)))
	if err != nil {
		return 0, err
	}
	name := "MPI_COMM_WORLD"
	if c.handle != g.World() {
		name = fmt.Sprintf("#%d of rank %d", uint32(id), ranks[0])
	}
	for f := range rules.Functions {
		for i, root := range []int{(c.Rank + 1) % c.Size, c.Rank} {
			b := &c.blocks[f][i]
			b.src, b.dst = schedule.Params{Collective: f.Collective(), Rank: c.Rank, Size: c.Size, Root: root, Count: 1}.Lengths()
		}
	}
	c.engine = r.host.Adopt(id, name, members)
	return rules.Served, nil
}

// Drop forgets a communicator that is being freed.
func (r *Rank) Drop(handle uintptr) {
	known, _ := r.comms.LoadAndDelete(handle)
	if c, ok := known.(*Comm); ok {
		if c.engine != nil {
			c.engine.Close()
		}
		c.pin.Unpin()
	}
}
