package engine

import (
	"errors"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// announceLimit bounds the wait for room to tell of a failure.
const announceLimit = 100 * time.Millisecond

// refusalLimit is how many calls with bad arguments a communicator survives.
const refusalLimit = 4096

// health is a communicator's record of what has gone wrong.
type health struct {
	// doom is the failure of call doomedCall on some rank. A rank that lags
	// still completes the calls before that one, as the others did.
	doom       *fault.Error
	doomedCall uint32
	// failure is set once the doom has reached this rank. Every call then fails.
	failure *fault.Error
	// refusals holds the calls that some rank refused. If all did, no frame was
	// sent, and the communicator goes on.
	refusals map[uint32]*fault.Error
}

// begun reports whether this rank has begun a call. Call numbers wrap.
func (c *Comm) begun(call uint32) bool { return int32(call-c.calls) <= 0 }

// past reports whether this rank has sent all that it will for a call.
func (c *Comm) past(call uint32) bool {
	return c.begun(call) && (call != c.calls || c.active == nil)
}

// fail breaks c on all its ranks, from the given call on.
func (c *Comm) fail(err *fault.Error, call uint32) {
	if c.failure == nil && c.team != nil {
		h := transport.Header{Kind: kindCommFailed, Stream: c.id, Call: call}
		c.engine.tell(c.team.others(), h, notice{Failure: c.engine.export(err), Shared: c.stream, Origin: c.origin})
	}
	c.condemn(err, call)
	c.succumb()
}

// condemn notes that a call has failed on some rank.
func (c *Comm) condemn(err *fault.Error, call uint32) {
	if c.failure != nil {
		return
	}
	if c.doom == nil || int32(call-c.doomedCall) < 0 {
		c.doom, c.doomedCall = err, call
	}
	told := c.refusals[call] != nil && c.begun(call) // by the refusal, as that call's error
	if !c.stream && !told && (errors.Is(err.Kind, fault.ErrMismatch) || errors.Is(err.Kind, fault.ErrArgument)) {
		c.engine.untold[c] = struct{}{}
	}
	if c.begun(c.doomedCall) {
		c.succumb()
	}
}

// succumb turns the doom into this rank's failure.
func (c *Comm) succumb() {
	if c.failure != nil {
		return
	}
	c.failure = c.doom
	c.engine.ended++
	if c.active != nil {
		c.active.finish()
	}
	c.dropEarly()
	c.clearMailbox(c.failure)
	if c.reductions.len() > 0 {
		c.failReductions()
	}
}

// report returns c's failure as the error of a call.
func (c *Comm) report(call string) *fault.Error {
	delete(c.engine.untold, c)
	return c.failure.In(call)
}

// refuse numbers a call that cannot begin, and spares the others the wait for it.
func (c *Comm) refuse(err *fault.Error) *fault.Error {
	c.count(signature{})
	if c.stream || !c.noteRefusal(err, c.calls) {
		c.fail(err, c.calls)
		delete(c.engine.untold, c)
		return err
	}
	h := transport.Header{Kind: kindRefused, Stream: c.id, Call: c.calls}
	c.engine.tell(c.team.others(), h, notice{Failure: c.engine.export(err)})
	return err
}

func (c *Comm) noteRefusal(err *fault.Error, call uint32) bool {
	if c.refusals == nil {
		c.refusals = map[uint32]*fault.Error{}
	}
	c.refusals[call] = err
	return len(c.refusals) < refusalLimit
}

func (c *Comm) onRefused(err *fault.Error, call uint32) {
	if c.refusals[call] == nil && (c.begun(call) || !c.noteRefusal(err, call)) {
		c.fail(err, call)
	}
}

// disagree fails c because of what a peer did as one of its calls.
func (c *Comm) disagree(p *peer, call uint32, theirs signature) {
	if err := c.refusals[call]; err != nil {
		c.fail(err, call)
		return
	}
	c.fail(c.mismatch(p.rank, call, theirs), call)
}

// rejectEarly fails c if frames wait for a call that this rank will never make.
func (c *Comm) rejectEarly() {
	for rank, frames := range c.early {
		if frames.len() == 0 {
			continue
		}
		if p, f := c.engine.peer(rank), frames.front(); c.doom == nil {
			c.disagree(p, f.Call, p.signatureOf(f))
		}
		c.dropEarly()
		return
	}
}

func (c *Comm) dropEarly() {
	for _, frames := range c.early {
		for frames.len() > 0 {
			c.releaseEarly(frames)
		}
	}
	c.early = nil
}

// Abort makes every call on this rank fail with err, if none came before, and
// reports whether it was the first. It does not need the lock.
func (e *Engine) Abort(err *fault.Error) bool {
	if !e.fatal.CompareAndSwap(nil, err) {
		return false
	}
	e.Local.Rouse()
	return true
}

// Failure returns what the job failed with, or nil.
func (e *Engine) Failure() *fault.Error { return e.fatal.Load() }

// failJob ends the job on a failure found inside the engine.
func (e *Engine) failJob(err *fault.Error) {
	if e.Abort(err) {
		go e.Fail(err)
	}
}

// Announce tells the other processes that the job has failed.
func (e *Engine) Announce(err *fault.Error) {
	e.lock()
	defer e.unlock()
	if e.announced || e.closing == nil {
		return
	}
	e.announced = true
	e.tell(e.closing.team.others(), transport.Header{Kind: kindJobFailed}, notice{Failure: e.export(err)})
	for began := now(); e.unsent() && now()-began < announceLimit; {
		e.sweep(absent)
		e.pause(now() - began)
	}
}

// Listen takes the frames that have arrived, which may tell of a failure.
func (e *Engine) Listen() {
	e.lock()
	defer e.unlock()
	if e.live {
		e.sweep(absent)
	}
}
