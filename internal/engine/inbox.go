package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// batchLimit bounds the bytes of small messages that share one buffer.
const batchLimit = 64 << 10

// activeState is the engine's state for object groups.
type activeState struct {
	objects    map[uint64]*Object
	lastObject *Object
	tombs      retired[*Object]

	epochs       map[uint64]*Epoch
	lastEpoch    *Epoch
	localEpochs  uint64
	failedEpochs retired[*Epoch]

	// staged is the next message, decoded straight from its frame. The inbox
	// holds copies of those after it.
	staged     delivery
	inbox      queue[batch]
	handling   bool
	unprepared Handler // that had the last long message
	server     server
	tally      tally // the buffer of the wave in progress

	window       int
	starvedPeers []*peer
	starving     int // goroutines that wait for credit
	// trickled is when a wait in the background last granted windows.
	trickled, trickleGap time.Duration

	reductions      []*reduction // unfinished
	spareReductions []*reduction
}

// envelope says where an active message comes from and goes. With four fields, Go
// keeps it in registers.
type envelope struct {
	from          *peer
	object, epoch uint64
	route         uint64 // the frame's kind above the method's index
}

func envelopeOf(p *peer, h *transport.Header) envelope {
	return envelope{from: p, object: h.Stream, epoch: h.Shape, route: uint64(h.Kind)<<32 | uint64(h.Call)}
}

func (v envelope) method() int { return int(uint32(v.route)) }

func (v envelope) counted() bool { return uint8(v.route>>32) == kindCounted }

// batch is a run of messages with one envelope and size, or else one reduction
// whose handler is due.
type batch struct {
	envelope
	size, count, taken int
	data               []byte
	reduction          *reduction
}

// delivery is a message that is ready to be handled.
type delivery struct {
	ready bool
	envelope
	size   int
	target *Object // nil if unknown
	err    error   // why its handler cannot run
}

func (e *Engine) hasMessage() bool { return e.staged.ready || e.inbox.len() > 0 }

// onActive takes every frame: the sender's credit bounds the inbox.
func (e *Engine) onActive(p *peer, f *transport.Frame, u urgency) {
	if !e.admit(p, f) {
		return
	}
	size := int(f.Count)
	if len(f.Payload) < size {
		e.absorb(&letter{header: f.Header, from: p}, f.Payload)
		return
	}
	e.moves++
	v := envelopeOf(p, &f.Header)
	if !e.hasMessage() {
		if e.ended++; !e.handling && u != absent {
			e.stage(v, f.Payload)
			return
		}
	}
	if e.inbox.len() == 0 || !e.inbox.back().admits(v, size) {
		e.inbox.push(batch{envelope: v, size: size})
	}
	b := e.inbox.back()
	b.data = e.buffers.extend(b.data, f.Payload, max(batchLimit, size))
	b.count++
}

func (b *batch) admits(v envelope, size int) bool {
	return b.envelope == v && b.size == size && len(b.data)+size <= batchLimit
}

func (e *Engine) stage(v envelope, payload []byte) {
	if e.lastObject == nil || e.lastObject.id != v.object {
		e.lastObject = e.objects[v.object]
	}
	d, o := &e.staged, e.lastObject
	d.ready, d.envelope, d.size, d.target, d.err = true, v, len(payload), o, nil
	switch {
	case o == nil || o.destroyed:
	case v.method() >= len(o.methods):
		d.target = nil
		e.malformed(v.from, "a message for a method that does not exist")
	default:
		h := o.methods[v.method()].Handler
		if d.err = h.Decode(payload); len(payload) >= cheapCopy/2 {
			e.unprepared = h
		}
	}
}

// handleNext runs the oldest handler that is due.
func (e *Engine) handleNext() {
	if !e.staged.ready {
		b := e.inbox.front()
		if b.reduction != nil {
			e.inbox.pop().reduction.deliver()
			return
		}
		e.stage(b.envelope, b.data[b.taken*b.size:][:b.size])
		if b.taken++; b.taken == b.count {
			e.buffers.put(e.inbox.pop().data)
		}
	}
	v, size := e.staged.envelope, e.staged.size
	e.staged.ready = false
	ep := e.epoch(v.epoch)
	if err := e.deliver(&e.staged, ep); err != nil {
		ep.fail(err, false)
	}
	e.repay(v.from, size)
	ep.handled(v.from, v.counted())
}

func (e *Engine) deliver(d *delivery, ep *Epoch) *fault.Error {
	switch o := d.target; {
	case ep.failure != nil:
		return nil
	case o == nil || o.destroyed:
		return e.undeliverable(o, fmt.Sprintf("a message from rank %d", d.from.rank))
	case d.err != nil:
		return e.handlerFailed(o, d.method(), d.err)
	default:
		return e.invoke(o, d.method(), ep, o.methods[d.method()].Handler)
	}
}

func (e *Engine) undeliverable(o *Object, what string) *fault.Error {
	group := "a group"
	if o != nil {
		group = fmt.Sprintf("group %q", o.name)
	}
	return fault.New(fault.ErrClosed, "Epoch", e.self(), "%s came for %s, which is destroyed on rank %d", what, group, e.Rank)
}

func (e *Engine) handlerFailed(o *Object, method int, cause error) *fault.Error {
	return fault.New(fault.ErrPeerFailed, "Epoch", e.self(),
		"handler %s of group %q failed on rank %d", o.methods[method].Name, o.name, e.Rank).Because(cause)
}

// Runner is a handler that has its argument.
type Runner interface {
	Run(ctx context.Context) error
}

// invoke runs a handler without the lock.
func (e *Engine) invoke(o *Object, method int, ep *Epoch, h Runner) (failure *fault.Error) {
	if e.Trace != nil {
		defer e.Trace.Add("handler", o.methods[method].Name, o.name, time.Now())
	}
	ctx := ep.handlerScope()
	e.handling = true
	e.unlock()
	defer func() {
		if recovered := recover(); recovered != nil {
			failure = e.handlerFailed(o, method, fault.Panic(recovered))
		}
		e.lock()
		e.handling = false
		e.steps++
	}()
	if err := h.Run(ctx); err != nil {
		return e.handlerFailed(o, method, err)
	}
	return nil
}
