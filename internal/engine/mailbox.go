package engine

import (
	"cmp"
	"slices"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Any stands for any source, or any tag, in a receive.
const Any = -1

// mailbox matches a communicator's letters with its receives, oldest first.
type mailbox struct {
	posted queue[*receive]
	// The unmatched letters, in order of arrival and by address.
	oldest, newest *letter
	byAddress      map[address]chain

	lastElement *element
}

// chain is the unmatched letters with one address, linked by their next.
type chain struct{ first, last *letter }

// address is a sender's world rank and a tag. In a receive, either may be Any.
type address struct{ rank, tag int }

func (a address) accepts(b address) bool {
	return (a.rank == Any || a.rank == b.rank) && (a.tag == Any || a.tag == b.tag)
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
	for i := 0; i < c.posted.len(); {
		r := c.posted.all()[i]
		if !r.wanted.accepts(address{p.rank, int(h.Shape)}) {
			i++
			continue
		}
		c.posted.remove(i)
		if r.match(p, h) {
			return r
		}
	}
	return nil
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
}

func (r *receive) cutError() *fault.Error {
	sender := r.comm.team.members[r.status.Source]
	return fault.New(fault.ErrPeerFailed, r.call, []int{sender}, "rank %d gave up its send with tag %d half-way", sender, r.status.Tag)
}

// post gives r the oldest letter that it accepts, or else has it wait for one.
func (r *receive) post() {
	c := r.comm
	l := c.find(r.wanted)
	if l == nil {
		c.posted.push(r)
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
	l.receive, r.letter = r, l
	r.fill(l.data, 0)
	c.engine.releaseData(l)
	c.engine.recycle(l)
}

// recycle keeps a letter for reuse, if all of it has come and been dealt with.
func (e *Engine) recycle(l *letter) {
	if l.discarded && l.arrived == l.size() {
		spare(&e.spareLetters, l)
	}
}

// withdraw ends r before its message has.
func (r *receive) withdraw(err *fault.Error) {
	if i := slices.Index(r.comm.posted.all(), r); i >= 0 {
		r.comm.posted.remove(i)
	}
	r.finish(err)
}

func (m *mailbox) find(wanted address) *letter {
	if m.oldest != nil && wanted.rank != Any && wanted.tag != Any {
		return m.byAddress[wanted].first
	}
	l := m.oldest
	for l != nil && !wanted.accepts(l.address()) {
		l = l.newer
	}
	return l
}

func (c *Comm) file(l *letter) {
	if l.older = c.newest; l.older != nil {
		l.older.newer = l
	} else {
		c.oldest = l
	}
	c.newest = l
	if c.byAddress == nil {
		c.byAddress = map[address]chain{}
	}
	letters := c.byAddress[l.address()]
	if letters.first == nil {
		letters.first = l
	} else {
		letters.last.next = l
	}
	c.byAddress[l.address()] = chain{letters.first, l}
	c.engine.backlog += frameOverhead
}

// unfile removes a letter that is the oldest with its address.
func (c *Comm) unfile(l *letter) {
	if l.older != nil {
		l.older.newer = l.newer
	} else {
		c.oldest = l.newer
	}
	if l.newer != nil {
		l.newer.older = l.older
	} else {
		c.newest = l.older
	}
	if l.next == nil {
		delete(c.byAddress, l.address())
	} else {
		c.byAddress[l.address()] = chain{l.next, c.byAddress[l.address()].last}
	}
	l.older, l.newer, l.next = nil, nil, nil
	c.engine.backlog -= frameOverhead
}

// clearMailbox fails the posted receives and drops the unmatched letters.
func (c *Comm) clearMailbox(err *fault.Error) {
	for c.posted.len() > 0 {
		r := c.posted.pop()
		r.finish(err.In(r.call))
	}
	for l := c.oldest; l != nil; l = c.oldest {
		c.unfile(l)
		c.engine.releaseData(l)
		l.discarded = true
	}
}
