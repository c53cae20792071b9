package active

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
)

// A stream gathers small messages into batches, each of which travels as one message. Posting
// one never waits, so a stream can do that under its own lock and keep its order. It then
// waits for room, without that lock.

// BatchHeader is the length of the count with which a batch begins.
const BatchHeader = 8

// unflushed is a stream that may have messages of an epoch left, or other such work for an idle
// server. It keeps the epoch open.
type unflushed struct {
	epoch *Epoch
	flush progress.Handler
}

// Gather returns the epoch of ctx, and has flush run, like a handler, before that ends.
func (o *Object) Gather(ctx context.Context, call string, flush progress.Handler) (*Epoch, error) {
	s := o.scheduler
	s.loop.Lock()
	defer s.loop.Unlock()
	ep, err := o.enter(ctx, call)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(s.unflushed, unflushed{ep, flush}) {
		ep.deferWork(flush)
	}
	return ep, nil
}

func (ep *Epoch) deferWork(work progress.Handler) {
	ep.node.Begin()
	ep.scheduler.unflushed = append(ep.scheduler.unflushed, unflushed{ep, work})
}

// CheckRank refuses a rank that is not the group's. It needs no lock.
func (o *Object) CheckRank(call string, rank int) error {
	if rank < 0 || rank >= o.team.Size() {
		return o.outOfRange(call, rank)
	}
	return nil
}

// PostBatch sends a copy of count messages, which follow room for the header, under an epoch
// from Gather. If it cannot, that epoch fails.
func (o *Object) PostBatch(ep *Epoch, call string, rank, method, count int, batch []byte) {
	s := o.scheduler
	binary.LittleEndian.PutUint64(batch, uint64(count))
	long := longCopy(len(batch), func(b []byte) { copy(b, batch) })
	s.loop.Lock()
	defer s.loop.Unlock()
	defer long.Release()
	p := s.network.Peer(o.team.Members()[rank])
	if s.unusable(call) != nil || ep.failure != nil || o.refuseUnlike(ep, call, method, func(r int) bool { return r == rank }) != nil {
		return
	}
	if o.destroyed {
		ep.fail(o.gone(call), false)
	} else if err := p.Overfull(call, len(batch)); err != nil {
		ep.fail(err, false)
	} else {
		s.loop.Observer().Batch(call, o.methods[method].Name, count, len(batch)-BatchHeader)
		o.post(ep, p, method|batched, len(batch), func(b []byte) { copy(b, batch) }, long)
	}
}

// Pace follows PostBatch. It runs the handlers that are due, if no goroutine does, and goes on
// doing so until there is room for another batch of the given size.
func (o *Object) Pace(ctx context.Context, call string, rank, size int) error {
	s, c := o.scheduler, o.channel.Comm()
	s.loop.Lock()
	defer s.loop.Unlock()
	ep, err := o.enter(ctx, call)
	if err != nil {
		return err
	}
	p := s.network.Peer(o.team.Members()[rank])
	if s.vacant() {
		s.loop.Sweep(progress.Lazy)
		s.drain(ctx, c, call)
	}
	for _, w := range [...]roomWait{{size: size}, {posted: true}} {
		w.object, w.call, w.peer, w.epoch = o, call, p, ep
		if !w.Ready() && err == nil {
			err = o.awaitRoomServing(ctx, new(w))
		}
	}
	if err == nil {
		_, err = o.enter(ctx, call)
	}
	return fault.AsError(err)
}

func (o *Object) awaitRoomServing(ctx context.Context, w *roomWait) *fault.Error {
	s := o.scheduler
	if !s.vacant() {
		return o.awaitRoom(ctx, w)
	}
	s.loop.List(ctx, &w.entry, w, progress.Always)
	defer s.loop.Unlist(&w.entry)
	s.attend(ctx, o.channel.Comm(), w.call, w, goal{epoch: w.epoch, waiter: &w.entry})
	return w.err
}

// flushDue reports whether an idle server should send what streams have left.
func (s *Scheduler) flushDue() bool { return len(s.unflushed) > 0 && !s.network.OutboxFull() }

// flush has the streams send what they have left. It is called by the server.
func (s *Scheduler) flush() {
	for left := len(s.unflushed); left > 0; left-- {
		u := s.unflushed[0]
		s.unflushed[0] = unflushed{}
		if s.server.method = nil; len(s.unflushed) == 1 {
			s.unflushed = s.unflushed[:0] // which keeps its memory
		} else {
			s.unflushed = s.unflushed[1:]
		}
		_, _ = s.loop.RunHandler(u.epoch.handlerScope(), u.flush, nil) // PostBatch reports to the epoch
		u.epoch.visited = false
		u.epoch.end()
	}
}

func (s *Scheduler) flushUnlessFull(ctx context.Context, c *comm.Comm, call string) {
	if s.flushDue() && s.vacant() {
		s.server.begin(ctx, s, c, call)
		s.server.standsIn = true
		defer s.stopServing()
		s.flush()
	}
}
