package engine

import (
	"github.com/tutti/tutti/internal/transport"
)

// parcelLimit is the longest message, in bytes.
const parcelLimit = 1 << 46

// parcel is a message on its way out, in as many frames as it takes. The
// parcels to one peer go one after another.
type parcel struct {
	header transport.Header
	peer   *peer
	memory Memory
	size   int // of an element
	sent   int // elements

	started, done bool
	element       *element // to introduce first, unless nil
	owned         []byte   // the engine's copy of an active message
	owner         *started // nil unless a request waits for it
}

// post sends what it can of a parcel now, and queues the rest.
func (e *Engine) post(pc *parcel) {
	if p := pc.peer; p.parcels.len() > 0 || !e.push(pc) {
		p.parcels.push(pc)
		e.markBacklogged(p)
	}
}

// frameBytes returns the size of the frames in which a long message goes to p.
func (e *Engine) frameBytes(p *peer, message int) int {
	if p.shared != nil {
		return e.machine.chunk(message)
	}
	return transport.NetworkPayload
}

// push sends a parcel's frames while there is room, and reports the last.
func (e *Engine) push(pc *parcel) bool {
	if pc.memory.Scattered != nil {
		defer e.contain()
	}
	p := pc.peer
	if el := pc.element; el != nil && (el != p.lastElement || p.lastEdition != p.edition) {
		if !p.introduce(el.name) {
			return false
		}
		p.lastElement, p.lastEdition = el, p.edition
	}
	for !pc.done {
		n := pc.memory.Len - pc.sent
		if n*pc.size > pipelineChunk {
			n = min(n, max(e.frameBytes(p, pc.memory.Len*pc.size)/pc.size, 1))
		}
		payload, ok := p.link.Reserve(p.addr, n*pc.size)
		if !ok {
			return false
		}
		if len(payload) > 0 {
			var f fill
			if pc.memory.Scattered == nil {
				f = e.beginFill(p, len(payload))
			}
			pc.memory.read(start(payload), pc.sent, n, pc.size, f.stream)
			f.end()
		}
		h := pc.header
		if pc.started {
			h.Kind = kindMore
		}
		pc.started, pc.sent = true, pc.sent+n
		pc.done = pc.sent == pc.memory.Len
		p.sent++
		e.moves++
		e.steps++
		p.link.Send(p.addr, h, pc.owned != nil && pc.done && pc.header.Count <= cheapCopy)
	}
	e.ended++
	pc.memory = Memory{}
	if pc.owner.advanced(); pc.owned != nil {
		e.buffers.put(pc.owned)
		spare(&e.spareParcels, pc)
	}
	return true
}

// withdraw stops a parcel whose memory the program wants back. If some of it has
// gone, what stays in the queue tells the receiver that no more will come.
func (pc *parcel) withdraw() {
	parcels := &pc.peer.parcels
	for i, queued := range parcels.all() {
		if queued != pc {
			continue
		}
		if pc.started {
			parcels.all()[i] = &parcel{header: transport.Header{Kind: kindCut}, peer: pc.peer}
		} else {
			parcels.remove(i)
		}
		break
	}
	pc.memory = Memory{}
}

// letter is a message that is arriving or has arrived.
type letter struct {
	header  transport.Header
	from    *peer
	arrived int    // bytes
	data    []byte // those that no receive has taken
	cut     bool

	receive *receive // that has matched it
	// discarded says that nobody will want the rest.
	discarded bool

	place place[letter] // among a communicator's unmatched letters
}

func (l *letter) size() int { return int(l.header.Count) }

// admit checks the first frame of a message.
func (e *Engine) admit(p *peer, f *transport.Frame) bool {
	if p.incoming != nil || f.Count > parcelLimit || uint64(len(f.Payload)) > f.Count {
		e.malformed(p, "a message of impossible length, or inside another")
		return false
	}
	return true
}

func (e *Engine) onMore(p *peer, f *transport.Frame, u urgency) bool {
	l := p.incoming
	if l == nil || len(f.Payload) > l.size()-l.arrived {
		e.malformed(p, "more of a message than was announced")
		return true
	}
	if l.header.Kind == kindLetter && l.receive == nil && !l.discarded && !e.mayQueue(u) {
		return false
	}
	e.absorb(l, f.Payload)
	return true
}

// absorb takes the next bytes of a message.
func (e *Engine) absorb(l *letter, payload []byte) {
	e.moves++
	before := l.arrived
	l.arrived += len(payload)
	if l.from.incoming = l; l.arrived == l.size() {
		l.from.incoming = nil
	}
	switch {
	case l.receive != nil:
		l.receive.fill(payload, before)
		e.recycle(l)
	case l.discarded:
	case l.header.Kind == kindLetter:
		l.data = e.buffers.extend(l.data, payload, l.size())
		e.backlog += len(payload)
	default:
		if l.data = e.buffers.extend(l.data, payload, l.size()); l.arrived == l.size() {
			e.ended++
			e.inbox.push(batch{envelope: envelopeOf(l.from, &l.header), size: l.size(), count: 1, data: l.data})
		}
	}
}

func (e *Engine) onCut(p *peer) {
	l := p.incoming
	if l == nil || l.header.Kind != kindLetter {
		e.malformed(p, "the end of a message that had not begun")
		return
	}
	p.incoming, l.cut = nil, true
	e.releaseData(l)
	if l.receive != nil {
		l.receive.finish(l.receive.cutError())
	}
}

func (e *Engine) releaseData(l *letter) {
	e.backlog -= len(l.data)
	e.buffers.put(l.data)
	l.data = nil
}
