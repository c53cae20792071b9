package p2p

import (
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/observe"
)

// Bytes returns the size of the transfer's send.
func (t *Transfer) Bytes() int { return t.Src.Len * t.Type.Size() }

// observeSend enters a message of the call that is under way, unless ob is nil.
func observeSend(ob *observe.Observer, c *comm.Comm, to int, t *Transfer) {
	if ob != nil {
		ob.Sent(to, c.ID(), t.SendTag, t.Bytes())
	}
}

// observeMatch enters the message that a receive takes.
func (r *receive) observeMatch() {
	o, v := r.operation, &r.envelope
	if ob := o.mailbox.post.loop.Observer(); ob != nil && !r.done {
		ob.Received(o.subject, v.from.Rank(), o.mailbox.comm.ID(), v.tag, r.status.Count*o.layout.Size())
	}
}

// Subject returns where the operation's messages are entered.
func (o *Operation) Subject() observe.Subject { return o.subject }
