package link

import (
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/peermem"
	"github.com/tutti/tutti/internal/transport"
)

// Source holds the bytes of an Outgoing message.
type Source interface {
	// Fill copies the bytes from an offset on into a payload. It reports false if the job
	// has failed in the attempt.
	Fill(payload []byte, offset int) bool
	// Shared returns where the bytes lie in the shared heap, or -1.
	Shared() int
	// Run returns the bytes if they lie in one run, which stays unchanged until Sent or
	// Network.Settle. Otherwise it returns nil.
	Run() []byte
	// Sent is called once all have left, or the receiver has discarded them.
	Sent()
}

// Message is what an Outgoing sends.
type Message struct {
	Header transport.Header
	// Divertible has it announced however short, so that its receiver may Divert it.
	Divertible bool
	// Withheld has it announced too, and its Source is not read before Release.
	Withheld bool
	Source   Source
	// Size is in bytes. Each frame holds a multiple of Unit, or else the rest.
	Size, Unit int
	// Detached says that no goroutine stays in the library to send it.
	Detached bool
	// Duplex says that its sender receives meanwhile. Neither end then idles, so frames can be longer.
	Duplex bool
	// Committed says that only a failure can make its sender withdraw it.
	Committed bool
}

type stage uint8

const (
	idle stage = iota
	waitingInQueue
	waitingForGrant
	waitingForRelease
	moving
)

// Outgoing is a message on its way out. The zero value is idle, and it is again once its
// source has been told that it is Sent, or after Withdraw.
type Outgoing struct {
	Message
	peer *Peer
	// id is zero for a message that goes whole, in one frame.
	id          uint64
	piece, sent int // bytes
	prepaid     bool
	diverted    bool
	stage       stage
	// lent says that the peer reads the pieces where they lie, from this offset of the
	// shared heap on. It has done so once it has taken the frames before mark.
	lent   bool
	offset int
	mark   uint64
	// run, unless nil, has been offered directly, and departure moves it.
	run       []byte
	departure *departure
	// pull, unless nil, has been offered under the ticket.
	pull   *wire.Pull
	ticket peermem.Ticket
}

type outbound struct {
	transfers, loans, paced uint64
	announced               map[uint64]*Outgoing // and not yet granted
	// outbox is the bytes of the copies that Post has made, and that have yet to leave.
	outbox    int
	copies    pool.Records[posted]
	lingering lingering
	form      transport.Form // of the latest Put
}

// Peer returns the receiver.
func (o *Outgoing) Peer() *Peer { return o.peer }

// Busy reports whether the message is under way.
func (o *Outgoing) Busy() bool { return o.stage != idle }

// Describe adds what the message waits for, if anything, to a wait.
func (o *Outgoing) Describe(w *diagnose.Wait) {
	if o.stage == waitingForGrant {
		w.Rooms = append(w.Rooms, o.room())
	} else if o.Busy() {
		w.Others = append(w.Others, o.peer.rank)
	}
}

func (o *Outgoing) room() diagnose.Room {
	return diagnose.Room{Rank: o.peer.rank, Class: wire.ClassOf(o.Header.Kind), Transfer: o.id}
}

// Ungranted reports whether any announced message waits for its receiver.
func (n *Network) Ungranted() bool { return len(n.announced) > 0 }

// Put sends a short message that lies in one run, if nothing is in its way.
func (p *Peer) Put(stream, shape, count uint64, payload unsafe.Pointer, size int) bool {
	cost, f := wire.Received.Cost(size), &p.network.form
	f.Shape, f.Count, f.Size, f.Kind = shape, count, size, wire.Message
	if size >= machine.SmallestChunk || !p.MaySend(wire.Received, cost) || !p.port.Put(f, stream, 0, payload) {
		return false
	}
	p.Sent(wire.Received, cost)
	p.network.moves++
	return true
}

// Start sends what it can of o.Message now, and the rest as sweeps find room.
func (p *Peer) Start(o *Outgoing) {
	n, class, frame := p.network, wire.ClassOf(o.Header.Kind), transport.NetworkPayload
	if !p.remote && o.Duplex {
		frame = n.loop.Machine().Chunk()
	} else if !p.remote {
		frame = n.loop.Machine().FlowChunk(o.Size)
	}
	o.peer, o.id, o.sent, o.piece, o.lent = p, 0, 0, o.Size, false
	if o.Size > frame {
		o.piece = max(frame/o.Unit, 1) * o.Unit
	}
	if p.Direct(o.Size) {
		if run := o.Source.Run(); p.Expose(run) {
			o.run = run
		}
	}
	if p.pullable(o) && o.Source.Run() != nil {
		o.pull = &wire.Pull{Offer: o.ticket.Offer(o.Source.Run()), Unit: o.Unit}
	}
	o.prepaid = !o.Divertible && (!o.Withheld || p.self) && (o.run == nil || p.mayGoUnasked(o)) && o.pull == nil && p.Short(class, o.Size) && p.HasCredit(class, class.Cost(o.Size))
	if o.prepaid {
		p.spending[class].Spend(class.Cost(o.Size))
	}
	if !o.prepaid || o.Withheld || o.Size > o.piece || o.Header.Kind&wire.Data != 0 || o.run != nil {
		n.transfers++
		o.id = n.transfers
	}
	o.stage = waitingInQueue
	if p.queue.Len() > 0 || !p.begin(o) && o.Busy() {
		p.enqueue(queued{out: o})
	}
}

// begin sends a message's first frame, if there is room.
func (p *Peer) begin(o *Outgoing) bool {
	if o.id == 0 {
		return p.sendPieces(o, o.Header)
	}
	a := wire.Announcement{Transfer: o.id, Size: o.Size, Prepaid: o.prepaid, Direct: o.run != nil, Pull: o.pull}
	payload, ok := p.port.Reserve(a.Length())
	if !ok {
		return false
	}
	if a.Prepaid && a.Direct {
		lane, ok := p.direct.OpenLane()
		if a.Lane, a.Direct = uint16(lane), ok; !ok {
			o.run = nil
		}
	}
	n, h := p.network, o.Header
	a.Encode(payload)
	h.Kind |= wire.Announced
	p.sent++
	p.port.Send(h, a.Prepaid && !a.Direct)
	if a.Prepaid && a.Direct {
		p.depart(o, uint32(a.Lane)|transport.Unasked, o.Size)
		return true
	}
	if o.prepaid {
		p.move(o)
		return true
	}
	if n.announced == nil {
		n.announced = map[uint64]*Outgoing{}
	}
	o.stage, n.announced[o.id] = waitingForGrant, o
	n.loop.Remind()
	return true
}

func (p *Peer) move(o *Outgoing) {
	if o.Withheld {
		o.stage = waitingForRelease
		return
	}
	line := &p.granted
	if o.stage = moving; o.prepaid {
		line = &p.prepaid
	}
	if line.Len() > 0 || !p.sendPieces(o, transport.Header{Kind: wire.Piece, Stream: o.id}) && o.Busy() {
		line.Push(o)
		p.markBacklogged()
	}
}

// sendPieces sends a burst of frames while there is room, and reports the last.
func (p *Peer) sendPieces(o *Outgoing, h transport.Header) bool {
	if o.lent {
		return p.lendPieces(o, h)
	}
	for frames := 0; frames < burst || p.self; frames++ {
		payload, ok := p.port.Reserve(min(o.piece, o.Size-o.sent))
		if !ok {
			return false
		}
		if len(payload) > 0 && !o.Source.Fill(payload, o.sent) {
			p.port.Send(transport.Header{Kind: wire.Void}, false)
			return false
		}
		o.sent += len(payload)
		p.sent++
		p.network.moves++
		p.port.Send(h, wire.ClassOf(h.Kind) == wire.Handled && o.Size <= batchable)
		if o.sent == o.Size {
			o.finish()
			return true
		}
	}
	p.network.loop.Wake()
	return false
}

// lendPieces is sendPieces for bytes that the peer reads where they lie.
func (p *Peer) lendPieces(o *Outgoing, h transport.Header) bool {
	for o.sent < o.Size {
		size := min(transport.MaxPayload/o.Unit*o.Unit, o.Size-o.sent)
		if !p.shared.Lend(o.offset+o.sent, size) {
			return false
		}
		p.port.Send(h, false)
		o.sent, o.mark = o.sent+size, p.shared.Mark()
		p.sent++
		p.network.moves++
	}
	if !p.shared.Taken(o.mark) {
		return false
	}
	p.network.loans++
	o.finish()
	return true
}

// Loans counts the announced messages that peers have read where they lay.
func (n *Network) Loans() uint64 { return n.loans }

// Poll advances a message that is under way.
func (o *Outgoing) Poll() {
	p := o.peer
	p.network.Flush()
	if o.stage == waitingForGrant {
		p.Await(0)
	}
}

func (o *Outgoing) finish() {
	source := o.Source
	o.reset()
	source.Sent()
}

func (o *Outgoing) reset() {
	if o.pull != nil {
		o.ticket.Revoke()
	}
	o.stage, o.Source, o.run, o.departure, o.pull = idle, nil, nil, nil, nil
}

func (p *Peer) onVerdict(h *transport.Header) {
	o := p.network.announced[h.Stream]
	if o == nil || o.peer != p { // it has been withdrawn
		return
	}
	if h.Count > 0 && (o.run == nil || p.direct == nil || h.Count > placedChunk) {
		p.Malformed("a grant for chunks that were not offered")
		return
	}
	delete(p.network.announced, o.id)
	if h.Kind == wire.Discard {
		o.diverted = h.Call != 0
		o.finish()
		return
	}
	if h.Count > 0 {
		p.lands = true
		p.depart(o, h.Call, int(h.Count))
		return
	}
	if o.pull != nil && h.Shape < uint64(o.Size) && h.Shape%uint64(o.Unit) == 0 {
		o.sent, p.refusesPulls = int(h.Shape), h.Call != 0
	}
	if p.shared != nil {
		o.offset = o.Source.Shared()
		o.lent = o.offset >= 0
	}
	p.move(o)
}

// Release lets the bytes of a Withheld message go.
func (o *Outgoing) Release() {
	if o.Withheld = false; o.stage == waitingForRelease {
		o.peer.move(o)
	}
}

// Withdraw stops a message whose memory the program wants back. If the receiver has heard
// of it, it is told that no more will come.
func (o *Outgoing) Withdraw() {
	p, started := o.peer, 0
	switch o.stage {
	case idle:
		return
	case waitingInQueue:
		if i := slices.IndexFunc(p.queue.All(), func(q queued) bool { return q.out == o }); i >= 0 {
			p.queue.Remove(i)
		}
		if class := wire.ClassOf(o.Header.Kind); o.prepaid {
			p.spending[class].Spend(-class.Cost(o.Size))
		}
	case waitingForGrant:
		delete(p.network.announced, o.id)
	case moving:
		if o.departure != nil {
			started = o.departure.withdraw()
		}
		if o.lent {
			p.shared.Recall(o.id)
		}
		for _, line := range []*fifo.Queue[*Outgoing]{&p.prepaid, &p.granted} {
			if i := slices.Index(line.All(), o); i >= 0 {
				line.Remove(i)
			}
		}
	}
	// After a panic in the source a frame is still reserved, and the job's failure says enough.
	if o.stage != waitingInQueue && p.network.loop.Failure() == nil {
		p.Notify(transport.Header{Kind: wire.Cut, Stream: o.id, Count: uint64(started)}, nil)
	}
	o.reset()
}

// Flush sends what there was no room for before.
func (n *Network) Flush() {
	for i := 0; i < len(n.backlogged); {
		p := n.backlogged[i]
		if p.flush() {
			p.backlogged, n.backlogged = false, slices.Delete(n.backlogged, i, i+1)
		} else {
			i++
		}
	}
}

// flush reports whether nothing is left. Once the job has failed only control frames go,
// since a Source may be what failed it.
func (p *Peer) flush() bool {
	if p.network.loop.Failure() != nil {
		return p.flushControl()
	}
	for p.queue.Len() > 0 {
		q := p.queue.Front()
		if q.out == nil && !p.trySend(q.header, q.payload, q.posted) || q.out != nil && !p.begin(q.out) {
			return false
		}
		if q.posted {
			p.stock(len(q.payload), -1)
			p.network.buffers.Put(q.payload)
			p.network.moves++
		}
		p.queue.Pop()
	}
	for _, line := range [...]*fifo.Queue[*Outgoing]{&p.prepaid, &p.granted} {
		for line.Len() > 0 {
			if o := *line.Front(); !p.sendPieces(o, transport.Header{Kind: wire.Piece, Stream: o.id}) {
				return false
			}
			line.Pop()
		}
	}
	return p.queue.Len() == 0
}

func (p *Peer) flushControl() bool {
	for i := 0; i < p.queue.Len(); {
		switch q := p.queue.All()[i]; {
		case q.out != nil:
			i++
		case p.trySend(q.header, q.payload, false):
			p.queue.Remove(i)
		default:
			return false
		}
	}
	return true
}

// Queued reports whether the receiver has yet to be told anything of the message.
func (o *Outgoing) Queued() bool { return o.stage == waitingInQueue }
