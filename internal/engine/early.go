package engine

import "github.com/tutti/tutti/internal/transport"

// cheapCopy is the largest frame that is queued without a second thought.
const cheapCopy = 4 << 10

// frameOverhead is what a queued frame or message counts for beyond its payload.
const frameOverhead = 128

// onData routes a collective's frame that its op did not fetch itself.
func (e *Engine) onData(p *peer, f *transport.Frame, u urgency) bool {
	c := e.comm(f.Stream)
	o := c.active
	current := o != nil && f.Call == c.calls
	switch {
	case c.failure != nil, c.doom != nil && c.closed:
	case current && u != absent && o.expects(p):
		o.deliver(p, f)
	case c.stream || c.team == nil:
		return c.keepEarly(p, f, u)
	case c.closed || c.past(f.Call) || current && !o.agrees(f):
		c.disagree(p, f.Call, p.signatureOf(f))
	default:
		return c.keepEarly(p, f, u)
	}
	return true
}

// deliver is consume for a goroutine that is not polling o.
func (o *op) deliver(p *peer, f *transport.Frame) {
	e := o.comm.engine
	if o.foreign {
		defer e.contain()
	}
	e.ended++
	e.requeue(o)
	o.consume(p, f, true)
}

func (c *Comm) keepEarly(p *peer, f *transport.Frame, u urgency) bool {
	e := c.engine
	if !e.mayQueue(u) || u != stalled && c.active != nil && len(f.Payload) > cheapCopy {
		return false
	}
	frames := c.early[p.rank]
	if frames == nil {
		if c.early == nil {
			c.early = map[int]*queue[transport.Frame]{}
		}
		frames = new(queue[transport.Frame])
		c.early[p.rank] = frames
	}
	payload := e.buffers.get(len(f.Payload))
	copy(payload, f.Payload)
	if e.recalled(p, f) {
		e.buffers.put(payload)
		c.abandonedBy(p, f.Call)
		return true
	}
	frames.push(transport.Frame{Header: f.Header, Payload: payload})
	c.earlyCount++
	e.backlog += len(payload) + frameOverhead
	e.moves++
	if c.active != nil {
		e.requeue(c.active)
	}
	return true
}

// earlyFrom returns p's queued frames, unless the first is for a later call.
// An op that then waits for p has been skipped, and its probe will find out why.
func (c *Comm) earlyFrom(p *peer) *queue[transport.Frame] {
	if c.earlyCount == 0 {
		return nil
	}
	return c.dueFrom(p)
}

func (c *Comm) dueFrom(p *peer) *queue[transport.Frame] {
	if frames := c.early[p.rank]; frames != nil && frames.len() > 0 && c.begun(frames.front().Call) {
		return frames
	}
	return nil
}

func (c *Comm) releaseEarly(frames *queue[transport.Frame]) {
	payload := frames.pop().Payload
	c.earlyCount--
	c.engine.backlog -= len(payload) + frameOverhead
	c.engine.buffers.put(payload)
}
