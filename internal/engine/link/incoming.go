package link

import (
	"errors"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// Sink is where the bytes of an Incoming message go.
type Sink interface {
	// Store takes the bytes from an offset on, which come in order and in whole units.
	Store(payload []byte, offset int)
	// Place returns the memory into which Store would copy the whole message, or else nil,
	// and the size of a unit. A direct transfer may write there until End or Network.Settle.
	Place() (run []byte, unit int)
	// Cancellable reports whether the program can end the call, which must then not have to wait
	// for the sender.
	Cancellable() bool
	// End follows the last, or else says that the sender has given up. The Incoming is gone.
	End(whole bool)
	// Attended reports whether Store runs the program's op, which the timer may not.
	Attended() bool
}

// Incoming is a message that has been announced. Its owner ends it by Accept or Discard.
type Incoming struct {
	peer          *Peer
	header        transport.Header
	id            uint64
	size, arrived int

	// granted says that the bytes are coming, and ended that no more will.
	granted, ended, cut, discarded bool
	// postponed keeps it out of the reserve.
	postponed bool

	// offered says that the bytes may come directly, and landing that they do.
	offered bool
	landing *landing
	// offer, unless nil, lets this rank pull them.
	offer *wire.Pull

	sink Sink
	// data is where the bytes go while there is no sink.
	data []byte
	// whole, unless nil, is called when data is complete.
	whole func()

	// The message is held under this much credit, and this much of the reserve.
	credit, reserved int
	link             fifo.Link[Incoming] // among those that are not granted
}

// Peer returns the sender.
func (in *Incoming) Peer() *Peer { return in.peer }

// Header returns the message's header, without the flag of its announcement.
func (in *Incoming) Header() *transport.Header { return &in.header }

// Size returns the message's length in bytes.
func (in *Incoming) Size() int { return in.size }

// Offered reports whether the bytes could come directly.
func (in *Incoming) Offered() bool { return in.offered }

// Direct reports whether the bytes come directly, and not in frames.
func (in *Incoming) Direct() bool { return in.landing != nil }

// Whole reports whether all bytes have been buffered.
func (in *Incoming) Whole() bool { return in.ended && !in.cut }

// Bytes returns a Whole message, until Discard.
func (in *Incoming) Bytes() []byte { return in.data }

// Postpone says whether the message should be given no place unless its sender insists.
func (in *Incoming) Postpone(postponed bool) {
	in.postponed, in.peer.network.unexamined = postponed, true
}

// Postponed reports whether it is still so.
func (in *Incoming) Postponed() bool { return in.postponed && !in.granted }

// OnWhole has f called once the message is Whole.
func (in *Incoming) OnWhole(f func()) { in.whole = f }

func (p *Peer) onAnnouncement(f *transport.Frame) Outcome {
	a, err := wire.DecodeAnnouncement(f.Payload)
	kind := f.Kind &^ wire.Announced
	if err == nil && (p.incoming[a.Transfer] != nil || a.Prepaid && !p.self && a.Size > longestEager || kind < wire.Active && kind != wire.Message) {
		err = errors.New("an announcement that is repeated, or of nothing that can be sent so")
	}
	if err == nil && a.Prepaid && a.Direct && (p.direct == nil || a.Size == 0 || a.Lane == 0) {
		err = errors.New("a chunk that cannot have been sent")
	}
	if err != nil {
		p.Malformed(err.Error())
		return Taken
	}
	if p.incoming == nil {
		p.incoming = map[uint64]*Incoming{}
	}
	n, class := p.network, wire.ClassOf(kind)
	in := n.records.Get()
	in.peer, in.header, in.id, in.size, in.granted = p, f.Header, a.Transfer, a.Size, a.Prepaid
	in.header.Kind, in.offered, p.incoming[a.Transfer] = kind, a.Direct && p.direct != nil, in
	if p.shared != nil && !a.Prepaid && !n.loop.Goroutines() {
		in.offer = a.Pull
	}
	if a.Prepaid {
		in.credit = class.Cost(a.Size)
		p.Hold(in.credit)
		if a.Direct {
			in.landing = p.expect(in, uint32(a.Lane))
		}
	} else {
		n.placeless.Push(in, &in.link)
		n.unexamined = true
		if r := &p.earning[class]; p.wantsCredit(a) && n.banks[class].Widen(r, class.Cost(a.Size)) {
			p.grant(class, r.Renew())
		}
	}
	outcome := n.receiver.OnAnnouncement(in)
	if a.Prepaid && a.Direct && outcome == Taken { // a look for more would make the transport buffer the chunk
		return Awaited
	}
	return outcome
}

// wantsCredit reports whether a message like this one could come without a grant, in a wider window.
// Direct ones gain least by that, so they leave half of the spare to the others.
func (p *Peer) wantsCredit(a wire.Announcement) bool {
	if n := p.network; a.Direct {
		return a.Size <= n.loop.Machine().Link.Chunk() && n.banks[wire.Received].Spare() > terms[wire.Received].Spare/2+4*a.Size
	}
	return a.Size <= longestEager && a.Pull == nil
}

func (in *Incoming) grant() {
	if in.granted {
		return
	}
	in.granted = true
	in.peer.network.placeless.Remove(&in.link)
	if n := in.peer.network; in.offer != nil {
		n.pulls = append(n.pulls, in)
		n.loop.Remind()
		n.loop.Wake()
		return
	}
	h := transport.Header{Kind: wire.Grant, Stream: in.id}
	if in.offered {
		if in.landing = in.peer.land(in); in.landing != nil {
			h.Call, h.Count = in.landing.lane, uint64(in.landing.chunk)
		}
	}
	in.peer.Notify(h, nil)
}

// Accept gives a sink the bytes that have come, and the rest as they do.
func (in *Incoming) Accept(sink Sink) {
	data, inUse := in.data, in.landing != nil
	in.data, in.sink = nil, sink
	if !inUse || !in.landing.unasked() { // whose credit covers its scratch
		in.letGo()
	}
	if !in.ended {
		in.grant()
	}
	if in.arrived > 0 && !in.cut {
		sink.Store(data[:in.arrived], 0)
	}
	if !inUse {
		in.peer.network.buffers.Put(data)
	}
	if in.sink != nil && in.ended { // Store may have failed the job, and discarded it
		in.close()
	}
}

// close recycles a message that has ended and is not buffered, and tells its sink.
func (in *Incoming) close() {
	sink, whole := in.sink, !in.cut
	in.letGo()
	in.peer.network.records.Put(in)
	if sink != nil {
		sink.End(whole)
	}
}

// Settle returns the credit of a message that must wait, as if it had come without.
func (in *Incoming) Settle() {
	if in.credit > 0 {
		in.letGo()
		in.claim()
	}
}

// Buffer has the bytes come into memory of the link's, whatever the reserve has left.
func (in *Incoming) Buffer() {
	if !in.granted && !in.ended {
		in.claim()
		in.grant()
	} else if in.landing != nil {
		in.landing.parked = false
	}
}

func (in *Incoming) claim() {
	n := in.peer.network
	in.reserved = wire.Received.Cost(in.size)
	n.reserved, n.held = n.reserved+in.reserved, n.held+in.reserved
}

// Reclaim undoes Accept. It returns the memory into which the caller must put back the
// bytes that its sink has had. The job fails if that takes the rank past its limit.
func (in *Incoming) Reclaim(call string) []byte {
	in.letGo()
	in.claim()
	in.peer.network.CheckLimit(call)
	in.landing.leavePlace()
	in.sink, in.data = nil, in.peer.network.buffers.Get(in.size)
	return in.data[:in.arrived]
}

// Discard drops the message. Its sender takes it as delivered.
func (in *Incoming) Discard() {
	p := in.peer
	in.letGo()
	in.landing.leavePlace()
	in.dropData()
	in.sink, in.whole, in.discarded = nil, nil, true
	if !in.granted && !in.ended {
		in.end()
		p.Notify(transport.Header{Kind: wire.Discard, Stream: in.id}, nil)
	}
	if in.ended {
		p.network.records.Put(in)
	}
}

// dropData leaves to the collector a buffer that the transport may still write to.
func (in *Incoming) dropData() {
	if in.landing == nil {
		in.peer.network.buffers.Put(in.data)
	}
	in.data = nil
}

// letGo returns the credit or the reserve that the message has held.
func (in *Incoming) letGo() {
	n, credit := in.peer.network, in.credit
	n.reserved, n.held, n.unexamined = n.reserved-in.reserved, n.held-in.reserved, n.unexamined || in.reserved > 0
	in.credit, in.reserved = 0, 0
	if credit > 0 {
		in.peer.Drop(wire.ClassOf(in.header.Kind), credit)
	}
}

func (in *Incoming) end() {
	if !in.granted {
		in.peer.network.placeless.Remove(&in.link)
	}
	if in.landing != nil {
		in.landing.in, in.landing = nil, nil
	}
	if in.offer != nil {
		in.stopPulling()
	}
	in.ended = true
	delete(in.peer.incoming, in.id)
}

func (p *Peer) onPiece(f *transport.Frame, effort progress.Effort) Outcome {
	in := p.incoming[f.Stream]
	if in == nil || !in.granted || in.landing != nil || in.offer != nil || len(f.Payload) > in.size-in.arrived {
		p.Malformed("more of a message than was announced")
		return Taken
	}
	if in.leaves(effort) {
		return Left
	}
	in.store(f.Payload)
	if p.Recalled(f) || !in.count(len(f.Payload)) { // once one piece is recalled, so is every later one
		return Taken
	}
	return Awaited
}

// leaves reports whether the next bytes must wait for a sweep of more effort.
func (in *Incoming) leaves(effort progress.Effort) bool {
	return in.sink != nil && effort == progress.Unattended && in.sink.Attended()
}

func (in *Incoming) store(next []byte) {
	switch {
	case in.discarded || len(next) == 0:
	case in.sink != nil:
		in.sink.Store(next, in.arrived)
	default:
		if in.data == nil {
			in.data = in.peer.network.buffers.Get(in.size)
		}
		copy(in.data[in.arrived:], next)
	}
}

// count records bytes that have been stored, and ends the message if they were the last.
func (in *Incoming) count(bytes int) (last bool) {
	in.arrived += bytes
	if in.arrived < in.size {
		return false
	}
	in.end()
	if in.sink != nil || in.discarded {
		in.close()
	} else if in.whole != nil {
		in.whole()
	}
	return true
}

func (p *Peer) onCut(id, started uint64) {
	in := p.incoming[id]
	if in == nil { // it has been discarded
		return
	}
	if wire.ClassOf(in.header.Kind) == wire.Handled {
		p.Malformed("half of a message to an object")
		return
	}
	if in.landing != nil {
		in.landing.cut(started)
	}
	in.dropData()
	in.end()
	in.letGo()
	in.cut = true
	if in.sink != nil || in.discarded {
		in.close()
	}
}
