package engine

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport/shm"
)

// Where every rank can reach every rank's buffers, an allreduce needs no messages
// but two synchronisations. Between them each rank reduces its share of all
// inputs, in the usual tree, and writes it to all outputs. That holds for ranks
// that are goroutines, and for slices from Alloc.

const (
	flatName = "in-memory"
	// flatBlock is how much of each input is reduced at a time, so that partial
	// results stay in the first-level cache.
	flatBlock = 4 << 10
	// flatPiece is how much of the share is done between looks at the context.
	flatPiece = 256 << 10
)

// flat holds the programs of such an allreduce. They carry its signature.
type flat struct {
	greet, part, leave *program
}

// newFlat returns nil for a call that does not qualify. Between processes, it
// takes a greeting to learn whether slices are shared, so the call must be long
// enough to hide one.
func (c *Comm) newFlat(call *Call, p *program) *flat {
	e, least := c.engine, 512<<10
	if e.Causes != nil {
		least = 32 << 10
	}
	if call.Collective != schedule.Allreduce || call.Op == Custom || c.stream || c.team.hostCount > 1 || c.Size() == 1 ||
		call.Count*p.kernel.ElemSize < least || call.Label != "" || !p.automatic {
		return nil
	}
	derive := func(s Spec) *program {
		s.Label = flatName
		derived, _ := c.compile(&Call{Spec: s}) // nothing in it is the program's to get wrong
		derived.signature, derived.name, derived.algorithm = p.signature, p.name, flatName
		return derived
	}
	block := max(flatBlock/p.kernel.ElemSize, 1)
	return &flat{
		greet: derive(Spec{Collective: schedule.Allgather, Count: 1, Type: reflect.TypeFor[shm.Lease]()}),
		part:  derive(Spec{Collective: schedule.Reduce, Op: call.Op, Count: block, Root: c.Rank(), Type: call.Type, Algorithm: schedule.Star}),
		leave: derive(Spec{Collective: schedule.Barrier}),
	}
}

// flatRun is one rank's part in one such allreduce.
type flatRun struct {
	comm    *Comm
	program *program
	runs    [][2]unsafe.Pointer // Src and Dst of each rank
	leases  []shm.Lease
	own     [1]shm.Lease
}

// inMemory runs an allreduce that has been numbered, by its schedule if some
// rank's buffers are out of reach.
func (c *Comm) inMemory(ctx context.Context, p *program, call *Call) (err error) {
	e := c.engine
	if c.flatRun == nil {
		c.flatRun = &flatRun{comm: c, runs: make([][2]unsafe.Pointer, c.Size()), leases: make([]shm.Lease, c.Size())}
	}
	r := c.flatRun
	r.program, r.own[0], r.runs[c.Rank()] = p, 0, [2]unsafe.Pointer{call.Src.Base, call.Dst.Base}
	if call.Src.Scattered == nil && call.Dst.Scattered == nil {
		r.own[0] = e.Local.Offer(r.runs[c.Rank()], p.count*p.kernel.ElemSize, e.Causes != nil)
	}
	defer func() { r.endLease(err != nil) }()

	c.own.start(c, p.flat.greet, &Call{Dst: MemoryOf(r.leases), Src: MemoryOf(r.own[:])})
	if err := c.await(ctx, &c.own); err != nil {
		return err
	}
	next := p
	if !slices.Contains(r.leases, 0) {
		c.inCall = true
		err := r.reduceShare(ctx)
		if c.inCall = false; err != nil {
			return c.cutShort(err)
		}
		next, call = p.flat.leave, &Call{}
	}
	if err := c.number(ctx, next); err != nil {
		return err
	}
	c.own.start(c, next, call)
	return c.await(ctx, &c.own)
}

// endLease waits, after a failure, for peers to leave this rank's memory. Only a
// peer that is stopped or dead takes more than microseconds.
func (r *flatRun) endLease(failed bool) {
	e := r.comm.engine
	if clear(r.runs); r.own[0] == 0 {
		return
	}
	var peers []int
	if failed {
		for _, rank := range r.comm.team.others() {
			peers = append(peers, e.peer(rank).addr)
		}
	}
	var sinceJobFailed time.Duration
	e.Local.End(r.own[0], peers, func() bool {
		const nap = 100 * time.Microsecond
		if time.Sleep(nap); e.fatal.Load() != nil && e.Causes == nil {
			sinceJobFailed += nap
		}
		return sinceJobFailed > announceLimit
	})
}

func (r *flatRun) reduceShare(ctx context.Context) *fault.Error {
	c, p := r.comm, r.program
	e, part, size := c.engine, p.flat.part, p.kernel.ElemSize
	// Shares begin on whole cache lines, so that no two ranks write one.
	grain := max(64/size, 1)
	cut := func(rank int) int { return min((p.count+grain-1)/grain*rank/c.Size()*grain, p.count) }

	o := &c.own
	o.program, o.plan, o.offset, o.work = part, part.whole, 0, e.buffers.get(part.work+part.count*size)
	defer func() {
		e.buffers.put(o.work)
		o.work, o.memory = nil, [2]Memory{}
	}()
	piece, name := max(flatPiece/size, 1), p.signature.shape.Call
	for at, end := cut(c.Rank()), cut(c.Rank()+1); at < end; at += piece {
		if !r.reducePiece(at, min(at+piece, end)) {
			if err := e.wait(ctx, r); err != nil {
				return err
			}
			return c.doom.In(name)
		}
		e.traffic.Bytes += int64((min(at+piece, end) - at) * size * 2 * (c.Size() - 1))
		if e.contenders.Load() > 0 {
			e.pause(0)
		}
		if err := cmp.Or(e.interruption(ctx, r, nil), c.unusable(name)); err != nil {
			return err
		}
	}
	return nil
}

// reducePiece reports false if a peer has ended its lease.
func (r *flatRun) reducePiece(begin, end int) bool {
	c, p := r.comm, r.program
	e, o, size := c.engine, &c.own, p.kernel.ElemSize
	e.Local.Pin()
	defer e.Local.Unpin()
	for rank, member := range c.team.members {
		ok := true
		if rank != c.Rank() {
			r.runs[rank], ok = e.Local.Leased(e.peer(member).addr, r.leases[rank], p.count*size)
		}
		if !ok {
			return false
		}
	}

	steps, block := o.plan.steps, o.plan.count
	streaming := p.streams(r.runs[c.Rank()][schedule.Dst], r.runs[c.Rank()][schedule.Src])
	if len(steps) == 1 { // there are no partial results to keep cached
		if block = end - begin; streaming {
			block = max(streamBlock/size, 1)
		}
	}
	self, next := c.Rank(), (c.Rank()+1)%c.Size()
	for at := begin; at < end; at += block {
		n := min(block, end-at)
		place := func(rank int, b schedule.Buffer) unsafe.Pointer { return unsafe.Add(r.runs[rank][b], at*size) }
		result, echo := place(self, schedule.Dst), place(next, schedule.Dst)
		if streaming {
			result, echo = unsafe.Pointer(&o.work[o.program.work]), nil
		}
		o.memory[schedule.Src].Base, o.memory[schedule.Dst].Base = place(self, schedule.Src), result
		for i := range steps[:len(steps)-1] {
			o.apply(&steps[i], 0, n, operand{at: place(steps[i].Peer, schedule.Src)}, nil)
		}
		last := &steps[len(steps)-1]
		o.apply(last, 0, n, operand{at: place(last.Peer, schedule.Src)}, echo)
		for rank := range r.runs {
			if streaming {
				kernel.Stream(place(rank, schedule.Dst), result, n*size)
			} else if rank != self && rank != next {
				kernel.Copy(place(rank, schedule.Dst), result, n*size)
			}
		}
	}
	kernel.Fence()
	return true
}

// As a task, a flatRun waits to hear why a peer ended its lease.

func (r *flatRun) ready() bool { return r.comm.doom != nil }

func (r *flatRun) poll() bool { return r.ready() }

func (r *flatRun) subject() subject {
	return subject{call: r.program.signature.shape.Call, comm: r.comm, ranks: r.comm.team.others()}
}
