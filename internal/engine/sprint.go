package engine

import (
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/transport/shm"
)

// A short call within a host takes about as long as a cache miss, and the
// executor's generality would double that. A sprint runs the same steps with
// everything worked out beforehand, and leaves all that is unusual to poll.

// longestRepeated is the longest message that a sprint copies for each of several peers.
const longestRepeated = 1 << 10

// stride is a step of a sprint: one frame at most, between plain memory.
type stride struct {
	action         schedule.Action
	from, with, to schedule.Buffer
	kind           uint8 // flags of the frame sent
	// Offsets and size are in bytes.
	fromAt, withAt, toAt, size int
	count                      int
	link                       *shm.Link
	step                       *step
	// sends is how many sends come before it.
	sends int
	// relays says that the next stride sends this receive's result.
	relays bool
}

// newSprint returns the strides of a program in the schedule's order, or nil.
func (e *Engine) newSprint(p *program) []stride {
	k, pl := &p.kernel, p.whole
	size := k.ElemSize
	// A kernel with stages qualifies only where Pair does all the work.
	paired := k.Widen != nil || k.Finish != nil
	if p.sprintCombine, p.sprintIgnores = k.Combine, dataPartial; paired {
		p.sprintCombine, p.sprintIgnores = k.Pair, 0
	}
	if pl.count != p.count || p.streaming || paired && (k.Pair == nil || pl.work > 0) {
		return nil
	}
	strides := make([]stride, 0, len(pl.sends)+len(pl.steps))
	for sends, others := 0, 0; sends+others < cap(strides); {
		next := stride{sends: sends}
		if sends < len(pl.sends) && pl.sends[sends].after <= others {
			next.step = &pl.sends[sends]
			sends++
		} else {
			next.step = &pl.steps[others]
			others++
		}
		s := next.step
		next.relays = s.relay >= 0
		next.action, next.count, next.size = s.Action, s.Count, s.Count*size
		next.from, next.with, next.to = s.From.Buffer, s.With.Buffer, s.To.Buffer
		next.fromAt, next.withAt, next.toAt = s.From.Offset*size, s.With.Offset*size, s.To.Offset*size
		if s.Count == 0 { // its place may lie past the end of a buffer
			next.fromAt = 0
		}
		if s.From.Buffer == schedule.Work {
			next.kind = dataPartial
		}
		if s.peer != nil {
			if next.link = s.peer.shared; next.link == nil {
				return nil
			}
		}
		if s.Count > p.frame || pl.outflows() && next.size >= pipelineChunk || len(s.fan) > 0 && next.size > longestRepeated {
			return nil
		}
		p.sprintLends = p.sprintLends || next.size >= sharedheap.Smallest
		strides = append(strides, next)
	}
	return strides
}

// sprint takes a program's strides, from the ith on, until one would wait for
// longer than the given number of polls or meets something unusual. It returns
// the next one's index, and whether it merely waits.
func (c *Comm) sprint(p *program, bases *[4]unsafe.Pointer, i, polls int) (next int, waiting bool) {
	shape, count := p.name.hash, uint64(p.signature.count)
	for ; i < len(p.sprint); i++ {
		s := &p.sprint[i]
		var message unsafe.Pointer
		switch {
		case s.action == schedule.Send:
			if !s.step.introduced() ||
				!s.link.Put(c.id, shape, count, c.calls, p.kind|s.kind, unsafe.Add(bases[s.from&3], s.fromAt), s.size) {
				return i, false
			}
			c.countSent(p, s)
			continue
		case s.link != nil:
			if c.earlyCount > 0 {
				return i, false
			}
			for left := polls; !s.link.Arrived(); left-- {
				if left == 0 || c.engine.machine.crowded && !c.engine.giveWay() {
					return i, true
				}
			}
			if message = s.link.Expect(c.id, shape, count, c.calls, p.kind, p.sprintIgnores, s.size); message == nil {
				return i, false
			}
		}
		relay := s.relays && s.link.Holds()
		if s.size > 0 {
			s.apply(bases, message, p.sprintCombine, relay)
		}
		if relay {
			if then := &p.sprint[i+1]; then.step.introduced() && then.link.Relay(c.id, shape, count, c.calls, p.kind|then.kind, s.link, s.size) {
				c.countSent(p, then)
				i++
			}
		}
		if s.link != nil {
			s.link.Release()
			s.step.peer.arrived += p.weight
		}
	}
	return i, false
}

func (c *Comm) countSent(p *program, s *stride) {
	s.step.peer.sent += p.weight
	c.engine.traffic.Messages++
	c.engine.traffic.Bytes += int64(s.size)
}

// sprint advances o by strides, and reports whether nothing else could.
func (o *op) sprint(polls int) bool {
	p, i := o.program, o.send+o.step
	if i < len(p.sprint) && p.sprint[i].sends != o.send {
		return false // a frame was taken while a send before it lacked room
	}
	bases := [4]unsafe.Pointer{o.memory[schedule.Src].Base, o.memory[schedule.Dst].Base, start(o.work)}
	next, waiting := o.comm.sprint(p, &bases, i, polls)
	if next > i {
		o.resumeAt(next)
	}
	return waiting || next == len(p.sprint) && o.endSegment()
}

func (o *op) resumeAt(stride int) {
	if o.send = len(o.plan.sends); stride < len(o.program.sprint) {
		o.send = o.program.sprint[stride].sends
	}
	o.step = stride - o.send
	o.comm.engine.moves++
	o.comm.engine.steps++
}

// apply does a stride that is not a send. For a relay, the message becomes the result.
func (s *stride) apply(bases *[4]unsafe.Pointer, message unsafe.Pointer, combine kernel.Combine, relay bool) {
	to := unsafe.Add(bases[s.to&3], s.toAt)
	echo := to
	if relay {
		echo = message
	}
	if s.action == schedule.Recv {
		kernel.Copy(to, message, s.size)
		return
	}
	switch from := unsafe.Add(bases[s.from&3], s.fromAt); s.action {
	case schedule.RecvLeft:
		combine(to, echo, message, from, s.count)
	case schedule.RecvRight:
		combine(to, echo, from, message, s.count)
	case schedule.Combine:
		combine(to, to, from, unsafe.Add(bases[s.with&3], s.withAt), s.count)
	default:
		move(to, from, s.size)
	}
}
