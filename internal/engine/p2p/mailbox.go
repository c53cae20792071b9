// Package p2p runs point-to-point sends and receives. Methods expect the rank's lock to
// be held unless they say otherwise.
package p2p

import (
	"cmp"
	"log/slog"

	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/match"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// Post is what all of a rank's mailboxes share.
type Post struct {
	loop    *progress.Loop
	network *link.Network
	comms   *comm.Table

	// last is the mailbox of the latest message.
	last  *Mailbox
	texts map[*element.Layout]*wire.Text
	// reported holds the communicators for which a message has been logged as lost.
	reported   fifo.Recent[uint64]
	messages   pool.Records[message]
	operations pool.Records[Operation]
	waiting    int // goroutines, in Run
}

// NewPost returns a rank's post.
func NewPost(loop *progress.Loop, network *link.Network, comms *comm.Table) *Post {
	return &Post{loop: loop, network: network, comms: comms, texts: map[*element.Layout]*wire.Text{}}
}

// Mailbox matches a communicator's messages with its receives, oldest first.
type Mailbox struct {
	post *Post
	comm *comm.Comm

	posted     match.Queue[receive]
	unexpected match.Queue[message]

	// text explains the element type of the latest send.
	layout *element.Layout
	text   *wire.Text
}

// message is one that has come before its receive. It has data or else an announcement.
type message struct {
	envelope
	data  []byte
	in    *link.Incoming
	entry match.Entry[message]
}

// envelope is what a receive is matched against.
type envelope struct {
	from    *link.Peer
	tag     int
	element uint64 // its type's hash
	size    int    // bytes
}

func envelopeOf(p *link.Peer, h *transport.Header, size int) envelope {
	return envelope{p, int(h.Shape), h.Count, size}
}

func (v envelope) address() match.Address { return match.Address{Rank: v.from.Rank(), Tag: v.tag} }

// Mailbox returns the mailbox of a communicator, opened or not.
func (p *Post) Mailbox(c *comm.Comm) *Mailbox {
	m, ok := c.Part(comm.Messages).(*Mailbox)
	if !ok {
		m = &Mailbox{post: p, comm: c}
		c.Attach(comm.Messages, m)
	}
	return m
}

// route returns the mailbox of a message, or nil if no receive can ever take that.
func (p *Post) route(id uint64, v envelope) *Mailbox {
	if m := p.last; m != nil && m.comm.ID() == id && m.comm.Usable() {
		return m
	}
	c := p.comms.Find(id)
	if c == nil {
		if about := wire.LookUp[comm.Introduction](v.from.Names(), id); about != nil && p.comms.Outlived(id, about.Lineage) {
			p.reportLost(id, about.Name, v)
			return nil
		}
		c = p.comms.Get(id)
	}
	if c.Failure() != nil {
		return nil
	}
	if c.Closed() {
		p.reportLost(id, c.Name(), v)
		return nil
	}
	p.last = p.Mailbox(c)
	return p.last
}

func (p *Post) reportLost(id uint64, name string, v envelope) {
	if !fifo.Holds(&p.reported, id) && p.loop.Failure() == nil {
		p.reported.Add(id)
		p.loop.Log().Warn("a message was never received", slog.String("comm", name), slog.Int("from", v.from.Rank()), slog.Int("tag", v.tag))
	}
}

// OnFrame takes a message that has come whole.
func (p *Post) OnFrame(from *link.Peer, f *transport.Frame) link.Outcome {
	v, outcome := envelopeOf(from, &f.Header, len(f.Payload)), link.Taken
	cost := wire.Received.Cost(v.size)
	if m := p.route(f.Stream, v); m != nil {
		r := m.claim(v)
		if r == nil || r.withheld {
			data := p.network.Buffers().Get(v.size)
			copy(data, f.Payload)
			from.Hold(cost)
			if r == nil {
				m.file(v, data, nil)
			} else {
				r.keep(m.record(v, data, nil), m.unexpected.Ticket())
			}
			return link.Taken
		}
		r.Store(f.Payload, 0)
		r.End(true)
		outcome = link.Awaited
	}
	from.Free(wire.Received, cost)
	return outcome
}

// OnAnnouncement takes a message whose bytes are yet to come.
func (p *Post) OnAnnouncement(in *link.Incoming) link.Outcome {
	v := envelopeOf(in.Peer(), in.Header(), in.Size())
	if m := p.route(in.Header().Stream, v); m == nil {
		in.Discard()
	} else if r := m.claim(v); r != nil {
		r.accept(in, m.unexpected.Ticket())
	} else {
		if in.Header().Call != 0 { // buffering it would close its Detour
			in.AwaitDiversion()
		}
		m.file(v, nil, in)
	}
	return link.Taken
}

// claim returns the oldest posted receive that takes a message. The probes and
// unfit receives that match before it end there.
func (m *Mailbox) claim(v envelope) *receive {
	for {
		r := m.posted.Accepting(v.address())
		if r == nil {
			return nil
		}
		m.posted.Remove(&r.entry)
		if r.match(v) {
			return r
		}
	}
}

func (m *Mailbox) record(v envelope, data []byte, in *link.Incoming) *message {
	msg := m.post.messages.Get()
	msg.envelope, msg.data, msg.in = v, data, in
	return msg
}

func (m *Mailbox) file(v envelope, data []byte, in *link.Incoming) {
	msg := m.record(v, data, in)
	m.unexpected.Add(msg, &msg.entry, v.address())
}

// drop is release for a message that no receive has taken.
func (m *Mailbox) drop(msg *message) {
	if msg.in != nil {
		msg.in.Discard()
	}
	m.release(msg)
}

// release frees a message that has left the queue.
func (m *Mailbox) release(msg *message) {
	if msg.in == nil {
		m.post.network.Buffers().Put(msg.data)
		msg.from.Drop(wire.Received, wire.Received.Cost(msg.size))
	}
	m.post.messages.Put(msg)
}

// Failed implements comm.Part: it fails the posted receives and drops the messages.
func (m *Mailbox) Failed(err *fault.Error) {
	for r := m.posted.Oldest(); r != nil; r = m.posted.Oldest() {
		m.posted.Remove(&r.entry)
		r.finish(err.In(r.operation.call))
	}
	for msg := m.unexpected.Oldest(); msg != nil; msg = m.unexpected.Oldest() {
		m.unexpected.Remove(&msg.entry)
		m.drop(msg)
	}
}

// Closed implements comm.Part.
func (m *Mailbox) Closed() {
	if msg := m.unexpected.Oldest(); msg != nil {
		m.post.reportLost(m.comm.ID(), cmp.Or(m.comm.Name(), "one that this rank never made"), msg.envelope)
	}
	var closed *fault.Error
	if m.posted.Oldest() != nil {
		closed = m.comm.ClosedDuring()
	}
	m.Failed(closed)
}

// introduce sees to it that p can explain a message of the given elements.
func (m *Mailbox) introduce(p *link.Peer, layout *element.Layout) {
	if m.layout != layout {
		text := m.post.texts[layout]
		if text == nil {
			text = &wire.Text{Hash: layout.Hash(), JSON: wire.Encode(wire.ElementOf(layout))}
			m.post.texts[layout] = text
		}
		m.layout, m.text = layout, text
	}
	if names := p.Names(); !names.GaveLately(m.text.Hash) || !names.GaveLately(m.comm.ID()) {
		p.Introduce(*m.text)
		m.comm.Introduce(p)
	}
}
