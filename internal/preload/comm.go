package preload

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/preload/rules"
	"github.com/tutti/tutti/internal/preload/tally"
)

// Comm is one of the program's communicators. It is pinned, so C may keep its address. MPI
// lets one thread at a time make collective calls on it.
type Comm struct {
	// Refusal, unless it is rules.Served, is why its calls go to MPI.
	Refusal    rules.Reason
	Rank, Size int
	Shape      rules.Shape
	// Sizes has those at which each function is served.
	Sizes [rules.Functions]rules.Sizes
	// Tally is where C counts its calls, unless all of them go to MPI.
	Tally *tally.Entry

	owner  *Rank
	handle uintptr
	name   string
	// engine has its ranks on this host, and span is nil unless there are others.
	engine *engine.Comm
	span   *span
	tag    int32
	pin    runtime.Pinner
	calls  uint
	// account is that of Tally, and neighbours have those of its ranks on this host.
	account    tally.Account
	neighbours []neighbour
	// blocks counts those in each collective's buffers, on another rank than the root and on the root.
	blocks [rules.Functions][2]struct{ src, dst int }
	// voting and unwanted are scratch memory.
	voting   []byte
	unwanted [1 << 10]byte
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
		c.release()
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
	ranks, err := g.WorldRanks(c.handle, c.Size)
	if err != nil || slices.Min(ranks) < 0 {
		return rules.Worlds, err
	}
	hosts, gpu := make([]int, c.Size), false
	for i, rank := range ranks {
		hosts[i], gpu = r.peers[rank].host, gpu || r.peers[rank].gpu
	}
	l := newLayout(hosts, c.Rank)
	c.Shape = l.shape(gpu)
	if c.Shape.Hosts == c.Size || c.Shape.Hosts > 1 && r.mixed {
		return rules.Hosts, nil
	}
	for f := range rules.Functions {
		c.Sizes[f] = rules.SizesOf(f, g.Version, c.Shape)
		for i, root := range []int{(c.Rank + 1) % c.Size, c.Rank} {
			b := &c.blocks[f][i]
			b.src, b.dst = schedule.Params{Collective: f.Collective(), Rank: c.Rank, Size: c.Size, Root: root, Count: 1}.Lengths()
		}
	}
	return c.connect(l, ranks)
}

// connect is collective.
func (c *Comm) connect(l *layout, ranks []int32) (_ rules.Reason, err error) {
	r, g := c.owner, c.owner.MPI
	if len(l.hosts) > 1 {
		c.tag = r.tags.take()
	}
	// Threads adopt communicators in any order, so the members cannot just count them.
	c.account.Place = r.engine.Rank()
	c.account.ID, c.Tally = r.book.Open()
	c.pin.Pin(c.Tally)
	own := binary.LittleEndian.AppendUint64(nil, uint64(c.tag)<<32|uint64(c.account.ID))
	all, err := g.Allgather(c.handle, c.Size, own)
	if err != nil {
		return 0, err
	}
	word := func(rank int) uint64 { return binary.LittleEndian.Uint64(all[rank*len(own):]) }
	addresses := make([]mpi.Address, c.Size)
	for i := range addresses {
		if addresses[i] = (mpi.Address{Rank: ranks[i], Tag: int32(word(i) >> 32)}); len(l.hosts) > 1 && addresses[i].Tag == 0 {
			return rules.Hosts, nil
		}
	}
	c.name = "MPI_COMM_WORLD"
	if c.handle != g.World() {
		c.name = fmt.Sprintf("#%d of rank %d", uint32(word(0)), ranks[0])
	}
	here := l.hosts[l.host]
	members := make([]int, len(here))
	for i, rank := range here {
		members[i] = r.peers[ranks[rank]].place
		c.neighbours = append(c.neighbours, neighbour{rank, tally.Account{Place: members[i], ID: uint32(word(rank))}})
	}
	c.engine = r.host.Adopt(uint64(members[0])<<32|uint64(uint32(word(here[0]))), c.name+r.numbering, members)
	if len(l.hosts) > 1 {
		c.span, err = newSpan(l, c.engine, g.NewPost(g.Private.Handle, c.tag), addresses)
	}
	return rules.Served, err
}

// Drop forgets a communicator that is being freed.
func (r *Rank) Drop(handle uintptr) {
	known, _ := r.comms.LoadAndDelete(handle)
	if c, ok := known.(*Comm); ok {
		c.release()
	}
}

func (c *Comm) release() {
	if c.engine != nil {
		c.engine.Close()
	}
	if c.Tally != nil {
		c.owner.book.Close(c.Tally)
	}
	c.owner.tags.give(c.tag)
	c.pin.Unpin()
}

// tags gives each communicator that spans hosts its own, under which this rank receives.
type tags struct {
	sync.Mutex
	made int32
	idle []int32
}

// take returns zero if none is left.
func (t *tags) take() (tag int32) {
	t.Lock()
	defer t.Unlock()
	if last := len(t.idle) - 1; last >= 0 {
		tag, t.idle = t.idle[last], t.idle[:last]
	} else if mpi.FirstTag+t.made <= mpi.LastTag {
		tag = mpi.FirstTag + t.made
		t.made++
	}
	return tag
}

func (t *tags) give(tag int32) {
	t.Lock()
	defer t.Unlock()
	if tag != 0 {
		t.idle = append(t.idle, tag)
	}
}
