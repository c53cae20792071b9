package engine

import (
	"cmp"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// mailbox matches a communicator's letters with its receives, oldest first.
type mailbox struct {
	posted    lineup[receive]
	unmatched lineup[letter]

	lastElement *element
}

func (l *letter) address() address { return address{l.from.rank, int(l.header.Shape)} }

// Status describes a message.
type Status struct{ Source, Tag, Count int }

// receive is a posted receive, or a probe.
type receive struct {
	comm    *Comm
	call    string
	wanted  address
	element *element
	memory  Memory
	probe   bool
	place   place[receive] // among the posted ones
	owner   *started       // nil unless a request waits for it

	letter *letter // matched, and still arriving
	size   int     // of the message, in bytes
	status Status
	done   bool
	err    *fault.Error
}

func (e *Engine) onLetter(p *peer, f *transport.Frame, u urgency) bool {
	if !e.admit(p, f) {
		return true
	}
	c := e.comm(f.Stream)
	r := c.claim(p, f.Header)
	if r != nil && len(f.Payload) == int(f.Count) {
		e.moves++
		r.fill(f.Payload, 0)
		return true
	}
	discarded := r == nil && (c.closed || c.failure != nil)
	if r == nil && !discarded && !e.mayQueue(u) {
		return false
	}
	l := reuse(&e.spareLetters)
	l.header, l.from, l.receive, l.discarded = f.Header, p, r, discarded
	if r != nil {
		r.letter = l
	} else if !discarded {
		c.file(l)
	}
	e.absorb(l, f.Payload)
	return true
}

// claim returns the oldest posted receive that takes a message. The probes and
// unfit receives that match before it end there.
func (c *Comm) claim(p *peer, h transport.Header) *receive {
	for {
		r := c.posted.accepting(address{p.rank, int(h.Shape)})
		if r == nil {
			return nil
		}
		if c.posted.remove(&r.place); r.match(p, h) {
			return r
		}
	}
}

// match reports whether r takes the message. If not, r is done and the message
// stays for another receive.
func (r *receive) match(p *peer, h transport.Header) bool {
	source, _ := r.comm.team.position(p.rank)
	r.size = int(h.Count)
	r.status = Status{Source: source, Tag: int(h.Shape), Count: r.size / r.element.width()}
	self := r.comm.engine.Rank
	switch {
	case h.Call != r.element.id:
		r.finish(fault.New(fault.ErrMismatch, r.call, []int{self, p.rank},
			"ranks disagree on the element type, on communicator %s with tag %d: rank %d sent %s, rank %d expects %s",
			r.comm.name, r.status.Tag, p.rank, cmp.Or(p.learned[uint64(h.Call)], "another type"), self, r.element.name.text))
	case r.probe:
		r.finish(nil)
	case r.size > r.memory.Len*r.element.width():
		r.finish(fault.New(fault.ErrMismatch, r.call, []int{self, p.rank},
			"the buffer is too small, on communicator %s with tag %d: rank %d sent %d elements, rank %d has room for %d",
			r.comm.name, r.status.Tag, p.rank, r.status.Count, self, r.memory.Len))
	}
	return !r.done
}

// fill stores the bytes of the message from the given offset on.
func (r *receive) fill(payload []byte, offset int) {
	e := r.comm.engine
	if r.memory.Scattered != nil {
		defer e.contain()
	}
	if size := r.element.width(); len(payload) > 0 {
		r.memory.write(start(payload), offset/size, len(payload)/size, size, e.machine.outgrowsCache(r.size))
	}
	e.steps++
	if offset+len(payload) == r.size {
		r.finish(nil)
	}
}

// finish lets go of the program's memory.
func (r *receive) finish(err *fault.Error) {
	if r.letter != nil {
		r.letter.receive, r.letter.discarded = nil, true
	}
	r.done, r.err, r.memory, r.letter = true, err, Memory{}, nil
	r.comm.engine.ended++
	r.owner.advanced()
}

func (r *receive) cutError() *fault.Error {
	sender := r.comm.team.members[r.status.Source]
	return fault.New(fault.ErrPeerFailed, r.call, []int{sender}, "rank %d gave up its send with tag %d half-way", sender, r.status.Tag)
}

// post gives r the oldest letter that it accepts, or else has it wait for one.
func (r *receive) post() {
	c := r.comm
	l := c.unmatched.acceptedBy(r.wanted)
	if l == nil {
		c.posted.add(r, &r.place, r.wanted)
		return
	}
	if !r.match(l.from, l.header) {
		return
	}
	c.unfile(l)
	if l.cut {
		r.finish(r.cutError())
		return
	}
	r.take(l)
}

// take gives r what has come of a letter, and the rest as it comes.
func (r *receive) take(l *letter) {
	l.receive, r.letter = r, l
	r.fill(l.data, 0)
	r.comm.engine.releaseData(l)
	r.comm.engine.recycle(l)
}

// recycle keeps a letter for reuse, if all of it has come and been dealt with.
func (e *Engine) recycle(l *letter) {
	if l.discarded && l.arrived == l.size() {
		spare(&e.spareLetters, l)
	}
}

// withdraw ends r before its message has. What has come of that goes back in the
// mailbox, for another receive.
func (r *receive) withdraw(err *fault.Error) {
	c, l := r.comm, r.letter
	if r.place.item != nil {
		c.posted.remove(&r.place)
	}
	if l != nil && c.usable() {
		r.giveBack(l)
	}
	r.status = Status{}
	r.finish(err)
}

func (r *receive) giveBack(l *letter) {
	c, e, size := r.comm, r.comm.engine, r.element.width()
	if r.memory.Scattered != nil {
		defer e.contain()
	}
	data := e.buffers.get(l.arrived)
	r.memory.read(start(data), 0, l.arrived/size, size, false)
	r.letter, l.receive, l.data = nil, nil, data
	e.backlog += len(data)
	if next := c.claim(l.from, l.header); next != nil {
		next.take(l)
	} else {
		c.file(l) // its sender has sent nothing since
	}
}

func (c *Comm) file(l *letter) {
	c.unmatched.add(l, &l.place, l.address())
	c.engine.backlog += frameOverhead
}

func (c *Comm) unfile(l *letter) {
	c.unmatched.remove(&l.place)
	c.engine.backlog -= frameOverhead
}

// clearMailbox fails the posted receives and drops the unmatched letters.
func (c *Comm) clearMailbox(err *fault.Error) {
	for r := c.posted.oldest(); r != nil; r = c.posted.oldest() {
		c.posted.remove(&r.place)
		r.finish(err.In(r.call))
	}
	for l := c.unmatched.oldest(); l != nil; l = c.unmatched.oldest() {
		c.unfile(l)
		c.engine.releaseData(l)
		l.discarded = true
	}
}
