// Package active runs object groups: their messages and handlers, their asynchronous
// reductions, and the epochs that end both. Unexported methods expect the rank's lock to be
// held. Those of an Object, and the calls of a program's, take it.
package active

import (
	"context"

	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// Scheduler is one rank's state for one Run.
type Scheduler struct {
	loop     *progress.Loop
	network  *link.Network
	comms    *comm.Table
	executor *coll.Executor
	rank     int
	ranks    int

	objects    map[uint64]*Object
	lastObject *Object
	titles     map[uint64]*namesakes // by the identifier of their alias
	destroyed  fifo.Recent[*Object]

	root         *Epoch
	claimants    held.Claimants
	epochs       map[uint64]*Epoch
	lastEpoch    *Epoch
	localEpochs  uint64
	failedEpochs fifo.Recent[*Epoch]
	tally        tally // the buffer of the wave in progress

	// form and outgoing are the frame of TrySend, whose message would otherwise move to the heap.
	form     transport.Form
	outgoing [inbox.Small]byte

	inbox    *inbox.Inbox
	delivery delivery
	// kept is the buffer of the inbox's staged message, if keeps is set.
	kept  transport.Kept
	keeps bool
	// unprepared had the last long message.
	unprepared Handler
	server     server
	claims     int // goroutines that wait for a stand-in to stop serving
	handled    int // messages and results
	holds      int
	calls      calls
	unflushed  []unflushed
	parked     map[*Parking]struct{}

	reductions      []*reduction // unfinished
	results         fifo.Queue[*reduction]
	spareReductions pool.Records[reduction]

	relays   map[relayKey]*branch
	starving int // goroutines that wait for credit
	// These stand in the account of waits for what goes on without a goroutine.
	backlogEntry, relayEntry progress.Entry
}

// Parts are what a Scheduler stands on.
type Parts struct {
	Loop     *progress.Loop
	Network  *link.Network
	Comms    *comm.Table
	Executor *coll.Executor
}

// Begin returns the scheduler of a Run, and the context of its outermost epoch, which ends
// on the given channel. The lock is held.
func Begin(ctx context.Context, p Parts, closing *coll.Channel) (*Scheduler, context.Context) {
	s := &Scheduler{
		loop: p.Loop, network: p.Network, comms: p.Comms, executor: p.Executor,
		rank: p.Loop.Rank(), ranks: closing.Comm().Team().Size(),
		objects: map[uint64]*Object{}, titles: map[uint64]*namesakes{}, epochs: map[uint64]*Epoch{},
	}
	s.inbox = inbox.New(s.rank, s.ranks, p.Network.Buffers(), (*accounts)(s))
	s.root = s.epoch(closing.Comm().NextEpoch())
	s.root.enter(ctx, closing, runLabel)
	s.loop.List(ctx, &s.backlogEntry, (*backlog)(s), progress.Background)
	s.loop.List(ctx, &s.relayEntry, (*relaying)(s), progress.Always)
	return s, &s.root.main
}

// End destroys all objects. The lock is held.
func (s *Scheduler) End() {
	for _, o := range s.objects {
		o.destroyed = true
	}
	clear(s.objects)
	clear(s.titles)
	s.root.held.Wait()
	s.claimants.End()
	if !s.loop.Handling() { // on a goroutine that has outlived the Run
		s.inbox.Clear()
	}
	s.lastObject, s.relays = nil, nil
	s.loop.Unlist(&s.backlogEntry)
	s.loop.Unlist(&s.relayEntry)
}

// Objects returns how many objects the rank keeps a record of. The lock is held.
func (s *Scheduler) Objects() int { return len(s.objects) }

// Epochs returns how many epochs the rank keeps a record of. The lock is held.
func (s *Scheduler) Epochs() int { return len(s.epochs) }

// Busy reports whether a handler is running or may be due. The lock is held.
func (s *Scheduler) Busy() bool {
	return s.loop.Handling() || s.inbox.Len() > 0 || s.results.Len() > 0 || len(s.relays) > 0 || len(s.unflushed) > 0
}

// LacksCredit reports whether a message may be waiting for credit. The lock is held.
func (s *Scheduler) LacksCredit() bool { return s.starving > 0 || len(s.relays) > 0 }

// epochOf returns the epoch of ctx, or nil in the background.
func (s *Scheduler) epochOf(ctx context.Context) *Epoch {
	epoch, background := s.loop.EpochOf(ctx)
	if ep, ok := epoch.(*Epoch); ok || background {
		return ep
	}
	return s.root
}

// inForeground checks a call that uses objects or epochs.
func (s *Scheduler) inForeground(ctx context.Context, c *comm.Comm, call string) *fault.Error {
	if err := s.unusable(call); err != nil {
		return err
	}
	if ctx == nil {
		return fault.Refused(call, s.rank, fault.ErrNilContext)
	}
	if c.InBackground() || s.loop.InBackground(ctx) {
		return fault.BadArgument(call, s.rank, "a function started by Go may not use object groups or epochs")
	}
	return nil
}

// unusable also refuses a call that is left over from an earlier Run.
func (s *Scheduler) unusable(call string) *fault.Error {
	if err := s.loop.Unusable(call); err != nil || s.backlogEntry.Listed() {
		return err
	}
	return fault.New(fault.ErrClosed, call, []int{s.rank}, "Run has returned on rank %d", s.rank)
}

// backlog is the scheduler as the subject of the reductions and long messages that no
// goroutine waits for.
type backlog Scheduler

func (b *backlog) Describe() diagnose.Wait {
	w := diagnose.Wait{Call: "objgroup.Send", Passive: true, Rooms: b.network.PostedRooms()}
	for _, r := range b.reductions {
		if r.running() {
			w.Rooms = append(w.Rooms, r.op.Describe().Rooms...)
		}
	}
	return w
}

func (b *backlog) Abandon(err *fault.Error) { b.loop.FailJob(err) }
