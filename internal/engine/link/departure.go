package link

import (
	"time"

	"github.com/tutti/tutti/internal/transport"
)

// lastChunksLimit bounds how long a sender that has given up stays for its last chunks,
// once it has said so. A receiver that takes them later than that reads the news first.
const lastChunksLimit = time.Second

// departure is the sender's end of a direct transfer.
type departure struct {
	flight
	out     *Outgoing // nil once it is withdrawn
	run     []byte
	leaveAt time.Duration
}

func (p *Peer) depart(o *Outgoing, lane uint32, chunk int) {
	n := p.network
	d := n.spareDeparture.Get()
	d.peer, d.lane, d.size, d.chunk, d.out, d.run = p, lane, o.Size, chunk, o, o.run
	o.stage, o.departure, n.departures = moving, d, append(n.departures, d)
	n.tookOff = true
	n.loop.Remind()
	d.start()
}

func (d *departure) start() {
	p := d.peer
	for length := d.next(); length > 0 && p.network.loop.Failure() == nil; length = d.next() {
		c := d.at(d.started)
		if c.Bytes = d.run[d.started:][:length]; !p.direct.StartSend(c, d.lane) {
			return
		}
		d.started += length
		p.sent++
	}
}

// withdraw starts no more chunks, and returns the bytes that the receiver must still take.
// Those may not change until they have left: it might have all before it hears of this.
func (d *departure) withdraw() int {
	d.out, d.size = nil, d.started
	d.setRecalled(d.finished < d.started)
	return d.started
}

// advance reports whether the transfer is over.
func (d *departure) advance() bool {
	p, n := d.peer, d.peer.network
	for d.finished < d.size {
		d.start()
		c := d.at(d.finished)
		if d.finished == d.started || !p.direct.Test(c) {
			return d.forsaken()
		}
		d.finished += len(c.Bytes)
		n.moves++
		n.chunksMoved++
	}
	if d.lane&transport.Unasked != 0 && d.finished > 0 { // or else the peer may yet wait there
		p.direct.CloseLane(d.lane &^ transport.Unasked)
	}
	if d.out != nil {
		d.out.finish()
	}
	return true
}

func (d *departure) forsaken() bool {
	loop := d.peer.network.loop
	if d.out != nil || d.peer.queue.Len() > 0 && loop.Failure() == nil {
		return false
	}
	if d.leaveAt == 0 {
		d.leaveAt = loop.Now() + lastChunksLimit
	}
	return loop.Now() > d.leaveAt
}
