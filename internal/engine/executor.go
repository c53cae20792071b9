package engine

import (
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// op is the one executor: it runs a program as far as it can go without
// waiting, and is resumed by whichever goroutine holds the lock.
type op struct {
	comm    *Comm
	program *program
	header  transport.Header // of its frames, without dataPartial

	memory   [2]Memory // Src and Dst
	work     []byte
	combiner Combiner
	// foreign says that the program's code runs, and may panic.
	foreign bool
	// streaming says that Dst is written past the caches.
	streaming bool

	plan   *plan
	offset int // where the segment begins in the vector, or in each block
	// The cursors: the index of the current step, and its elements that are done.
	send, sent int
	step, got  int

	done     bool
	complete bool // done, and not by being abandoned
	queued   bool // in Engine.runnable

	loans
	reduction *reduction // nil for a blocking call
}

func (o *op) start(c *Comm, p *program, call *Call) {
	o.comm, o.program = c, p
	h := &o.header
	h.Kind, h.Stream, h.Call, h.Shape, h.Count = p.kind, c.id, c.calls, p.name.hash, uint64(p.signature.count)
	o.memory[schedule.Src], o.memory[schedule.Dst], o.combiner = call.Src, call.Dst, call.Combiner
	o.foreign = call.Combiner != nil || call.Src.Scattered != nil || call.Dst.Scattered != nil
	o.streaming = p.streams(call.Dst.Base, call.Src.Base)
	if p.work > 0 {
		o.work = c.engine.buffers.get(p.work)
	}
	o.plan, o.offset, o.send, o.sent, o.step, o.got = p.whole, 0, 0, 0, 0, 0
	o.done, o.complete = false, false
	if c.engine.Local.Heap().InUse() {
		o.findLendable()
	}
	c.active = o
}

// finish lets go of the program's memory.
func (o *op) finish() {
	c := o.comm
	o.done, c.active = true, nil
	if o.lending {
		o.recallLoans()
	}
	o.memory, o.combiner = [2]Memory{}, nil
	if o.work != nil {
		c.engine.buffers.put(o.work)
		o.work = nil
	}
	c.engine.ended++
}

func (o *op) ready() bool { return o.done }

func (o *op) poll() bool { return o.advance(0) }

// advance is poll, with leave to look for a frame that many more times.
func (o *op) advance(polls int) bool {
	if !o.done && (o.program.sprint == nil || o.foreign || o.lending || !o.sprint(polls)) {
		o.walk()
	}
	return o.done
}

// walk takes steps of any kind and size.
func (o *op) walk() {
	if o.foreign {
		defer o.comm.engine.contain()
	}
	for budget := burst; !o.done; budget-- {
		if budget == 0 {
			o.comm.engine.requeue(o)
			break
		}
		pl, moved, blocked := o.plan, false, false
		if o.send < len(pl.sends) && pl.sends[o.send].after <= o.step {
			moved = o.sendFrame(&pl.sends[o.send])
			blocked = !moved
		}
		if o.step < len(pl.steps) && pl.steps[o.step].after <= o.send && o.takeStep(&pl.steps[o.step]) {
			moved = true
		}
		if o.send == len(pl.sends) && o.step == len(pl.steps) && !o.done {
			if !o.endSegment() {
				o.comm.engine.requeue(o)
				break
			}
		} else if !moved {
			if blocked {
				o.comm.engine.requeue(o)
			}
			break
		}
	}
}

// contain is deferred around the program's code when that runs under the lock,
// on what may not be the program's goroutine.
func (e *Engine) contain() {
	if recovered := recover(); recovered != nil {
		e.failJob(fault.New(fault.ErrPeerFailed, "Run", e.self(),
			"rank %d failed in an op or a data handler", e.Rank).Because(fault.Panic(recovered)))
		for _, c := range e.comms {
			c.condemn(e.fatal.Load(), c.calls)
		}
	}
}

// endSegment goes on to the next segment or ends the op, unless peers are still
// reading its memory.
func (o *op) endSegment() bool {
	left := o.program.count - o.offset - o.plan.count
	if left == 0 && o.lending && o.creditor() >= 0 {
		return false
	}
	o.comm.engine.steps++
	o.comm.engine.moves++
	if left > 0 {
		if o.offset += o.plan.count; left < o.plan.count {
			o.plan = o.program.last
		}
		o.send, o.step = 0, 0
		return true
	}
	o.finish()
	o.complete = true
	if o.reduction != nil {
		o.reduction.completed()
	}
	return true
}

// requeue has the next sweep resume o.
func (e *Engine) requeue(o *op) {
	if !o.queued {
		o.queued = true
		e.runnable.push(o)
	}
}

// advanceRunnable resumes ops in turn. Thousands may be waiting for room in one
// ring, so only a stalled rank tries them all.
func (e *Engine) advanceRunnable(u urgency) {
	turns := e.runnable.len()
	if u != stalled {
		turns = min(turns, burst)
	}
	for ; turns > 0 && e.runnable.len() > 0; turns-- {
		o := e.runnable.pop()
		o.queued = false
		o.poll()
	}
}

// introduced reports whether the peer of a send can explain the call's frames.
func (s *step) introduced() bool { return s.edition == s.peer.edition && s.edition != 0 }

// introduce is introduced after an attempt to make it so.
func (o *op) introduce(s *step) bool {
	if !s.introduced() && s.peer.introduce(o.program.name) {
		s.edition = s.peer.edition
	}
	return s.introduced()
}

func (o *op) sendFrame(s *step) bool {
	if !o.introduce(s) {
		return false
	}
	n := min(s.Count-o.sent, o.program.frame)
	if o.lending {
		if offset := o.lendable(s, n); offset >= 0 {
			return o.lend(s, offset, n)
		}
	}
	payload, ok := s.peer.link.Reserve(s.peer.addr, n*o.width(s.From.Buffer))
	if ok {
		var f fill
		if o.plan.outflows() && s.From.Buffer != schedule.Work && o.memory[s.From.Buffer].Scattered == nil {
			f = o.comm.engine.beginFill(s.peer, len(payload))
		}
		o.gather(start(payload), s.From, o.sent, n, f.stream)
		f.end()
		o.publish(s, n)
	}
	return ok
}

// publish sends the reserved frame, which holds the next n elements of s. If it
// is a whole message that the next sends repeat, it serves for them too.
func (o *op) publish(s *step, n int) {
	sends := 1
	if len(s.fan) > 0 && n == s.Count && o.fanIsReady(s) && s.peer.shared.Spread(s.fan) {
		sends += len(s.fan)
	}
	e, h := o.comm.engine, o.header
	if s.From.Buffer == schedule.Work {
		h.Kind |= dataPartial
	}
	e.moves++
	e.steps++
	for range sends {
		p := o.plan.sends[o.send].peer
		p.link.Send(p.addr, h, false)
		p.sent += o.program.weight
		e.traffic.Bytes += int64(n * o.width(s.From.Buffer))
		if o.sent += n; o.sent == s.Count {
			o.send, o.sent = o.send+1, 0
			e.traffic.Messages++
		}
	}
}

func (o *op) fanIsReady(s *step) bool {
	for i, link := range s.fan {
		if !o.introduce(&o.plan.sends[o.send+1+i]) || !link.HasRoom(s.Count*o.width(s.From.Buffer)) {
			return false
		}
	}
	return true
}

// takeStep does the next piece of a step that is not a send, if it can.
func (o *op) takeStep(s *step) bool {
	c, p := o.comm, s.peer
	if p == nil {
		o.apply(s, 0, s.Count, operand{}, nil)
		o.step++
		return true
	}
	if frames := c.earlyFrom(p); frames != nil {
		if o.consume(p, frames.front(), false) {
			c.releaseEarly(frames)
		}
		return true
	}
	f := p.link.Peek(p.addr)
	if f == nil {
		return false
	}
	if f.Kind&kindData != 0 && f.Stream == c.id && f.Call == c.calls {
		if counts(f.Kind) {
			p.arrived++
		}
		o.consume(p, f, true)
	} else {
		c.engine.dispatch(p, f, stalled)
	}
	p.link.Release(p.addr)
	return true
}

// expects reports whether the next thing that o needs is a frame from p.
func (o *op) expects(p *peer) bool {
	return o.step < len(o.plan.steps) && o.plan.steps[o.step].peer == p &&
		o.plan.steps[o.step].after <= o.send && o.comm.earlyFrom(p) == nil
}

func (o *op) agrees(f *transport.Frame) bool {
	return f.Call == o.header.Call && f.Shape == o.header.Shape && f.Count == o.header.Count
}

// consume applies a frame to the current step, or else fails the communicator.
// fresh says that the frame is still the transport's.
func (o *op) consume(p *peer, f *transport.Frame, fresh bool) bool {
	s := &o.plan.steps[o.step]
	message := operand{start(f.Payload), f.Kind&dataPartial != 0}
	n, whole := o.countIn(len(f.Payload), message.partial, s.Count-o.got)
	if !whole || !o.agrees(f) {
		o.comm.disagree(p, f.Call, p.signatureOf(f))
		return false
	}
	if fresh && o.step == len(o.plan.steps)-1 && o.turnOver(s, f) {
		return true
	}
	echo := o.relayBuffer(s, p, f, n, fresh)
	if o.apply(s, o.got, n, message, echo); o.comm.engine.recalled(p, f) {
		if echo != nil { // only a send gives the transport its buffer back
			to := o.plan.sends[s.relay].peer
			to.link.Send(to.addr, transport.Header{Kind: kindVoid}, false)
		}
		o.comm.abandonedBy(p, f.Call)
		return false
	}
	if echo != nil {
		o.publish(&o.plan.sends[s.relay], n)
	}
	e := o.comm.engine
	e.moves++
	e.steps++
	if o.got += n; o.got == s.Count {
		o.step, o.got = o.step+1, 0
	}
	return true
}

// countIn returns the elements in a step's next frame, and whether the frame's
// size is right for that.
func (o *op) countIn(bytes int, partial bool, left int) (int, bool) {
	n, width := min(left, o.program.frame), o.program.kernel.ElemSize
	if partial {
		width = o.program.kernel.AccSize
	}
	return n, bytes == n*width
}

func (o *op) subject() subject {
	c, pl := o.comm, o.plan
	s := subject{call: o.program.signature.shape.Call, comm: c, op: o}
	if o.reduction != nil {
		s.deserted = &o.reduction.deserted
	}
	if o.step < len(pl.steps) {
		if p := pl.steps[o.step].peer; p != nil && o.expects(p) {
			s.needs = []int{p.rank}
		}
	}
	if s.ranks = s.needs; o.send < len(pl.sends) && pl.sends[o.send].after <= o.step {
		s.ranks = append(s.ranks, pl.sends[o.send].peer.rank)
	}
	if len(s.ranks) == 0 && o.lending && o.creditor() >= 0 {
		s.ranks = []int{o.creditor()}
	}
	return s
}
