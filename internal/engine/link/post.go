package link

import (
	"cmp"
	"slices"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// batchable is the longest message to an object that a transport may hold back, to share
// a packet with the next.
const batchable = 4 << 10

// outboxOverhead is what a copy in the outbox takes beyond its bytes.
const outboxOverhead = 256

// posted is the link's own copy of a message to an object, whose sender does not wait.
type posted struct {
	Outgoing
	data   []byte
	pooled bool
	long   *pool.Long // or nil
}

func (c *posted) Fill(payload []byte, offset int) bool {
	copy(payload, c.data[offset:])
	return true
}

func (c *posted) Shared() int { return -1 }

func (c *posted) Run() []byte { return nil }

func (c *posted) Sent() {
	n := c.peer.network
	c.peer.stock(len(c.data), -1)
	if c.pooled {
		n.buffers.Put(c.data)
	}
	c.long.Release()
	n.copies.Put(c)
}

// Post sends a message to an object without waiting. fill writes its bytes, of which there
// are at most one frame's worth.
func (p *Peer) Post(h transport.Header, size int, fill func([]byte)) {
	n, cost := p.network, wire.Handled.Cost(size)
	if p.queue.Len() > 0 {
		n.Flush()
	}
	prepaid := p.Covered(wire.Handled, cost) && p.Short(wire.Handled, size)
	if prepaid {
		p.Sent(wire.Handled, cost)
	}
	if prepaid && p.queue.Len() == 0 {
		if payload, ok := p.port.Reserve(size); ok {
			fill(payload)
			p.port.Send(h, size <= batchable)
			return
		}
	}
	data := n.buffers.Get(size)
	fill(data)
	if !prepaid {
		p.post(h, data, true, nil)
		return
	}
	p.stock(size, 1)
	p.enqueue(queued{header: h, payload: data, posted: true})
}

// stock adds copies of the given size to the outbox, or takes them out.
func (p *Peer) stock(size, copies int) {
	bytes := (size + outboxOverhead) * copies
	p.outbox, p.network.outbox = p.outbox+bytes, p.network.outbox+bytes
}

// PostBytes is Post for a message of any length, which stays unchanged from now on.
func (p *Peer) PostBytes(h transport.Header, data []byte) { p.post(h, data, false, nil) }

// PostLong is PostBytes for a buffer that it holds until the message has left.
func (p *Peer) PostLong(h transport.Header, long *pool.Long) {
	long.Hold()
	p.post(h, long.Bytes, false, long)
}

func (p *Peer) post(h transport.Header, data []byte, pooled bool, long *pool.Long) {
	p.stock(len(data), 1)
	c := p.network.copies.Get()
	c.data, c.pooled, c.long = data, pooled, long
	c.Message = Message{Header: h, Source: c, Size: len(data), Unit: 1}
	if len(data) <= transport.MaxPayload {
		c.Unit = max(len(data), 1)
	}
	p.Start(&c.Outgoing)
}

// OutboxFull reports whether the sender of a message of the given size, which it has just
// posted to p, should wait for that to leave.
func (p *Peer) OutboxFull(size int) bool {
	return p.outbox > 0 && p.network.outbox-size > outboxBudget
}

// OutboxFull reports whether the messages that have yet to leave are over their budget.
func (n *Network) OutboxFull() bool { return n.outbox > outboxBudget }

// PostedRooms returns the posted messages that wait for their receivers, oldest first.
func (n *Network) PostedRooms() (rooms []diagnose.Room) {
	for _, o := range n.announced {
		if wire.ClassOf(o.Header.Kind) == wire.Handled {
			rooms = append(rooms, o.room())
		}
	}
	slices.SortFunc(rooms, func(a, b diagnose.Room) int { return cmp.Compare(a.Transfer, b.Transfer) })
	return rooms
}
