package collection

import (
	"context"
	"encoding/binary"

	"github.com/tutti/tutti/internal/engine/active"
)

// A rank cannot wait for room to pass messages on. So while another has none, it gathers what
// is for that one into bundles, which take little more memory than their bytes.

// bundleLimit is the size from which a bundle leaves, room or not.
const bundleLimit = 64 << 10

// lane is the bundle for one rank. Each message in it follows its length and its method.
type lane struct {
	epoch  *active.Epoch
	bundle []byte
}

// carry posts the message that is head followed by body, and keeps neither. It reports whether
// the rank has run out of room.
func (n *node[I, E]) carry(epoch *active.Epoch, rank, method int, head, body []byte) (crowded bool) {
	size := len(head) + len(body)
	var l *lane
	if len(n.lanes) > 0 {
		l = n.lanes[rank]
	}
	if l != nil && (l.epoch != epoch || size >= bundleLimit) {
		n.closeLane(rank)
		l = nil
	}
	if l != nil {
		order := binary.LittleEndian
		if l.bundle = append(append(order.AppendUint32(order.AppendUint32(l.bundle, uint32(size)), uint32(method)), head...), body...); len(l.bundle) >= bundleLimit {
			n.postBundle(rank, l)
		}
		return true
	}
	crowded = n.object.Carry(epoch, rank, method, size, func(frame []byte) { copy(frame[copy(frame, head):], body) }, nil)
	if crowded {
		put(&n.lanes, rank, &lane{epoch: epoch})
		epoch.Defer(new(n.asHandler(func() { n.closeLane(rank) })))
	}
	return crowded
}

func (n *node[I, E]) postBundle(rank int, l *lane) {
	if len(l.bundle) > 0 {
		n.object.Carry(l.epoch, rank, n.own(bundleMethod), len(l.bundle), nil, l.bundle)
		l.bundle = nil
	}
}

func (n *node[I, E]) closeLane(rank int) {
	if l := n.lanes[rank]; l != nil {
		n.postBundle(rank, l)
		delete(n.lanes, rank)
	}
}

// carryToAll follows all that the lanes hold.
func (n *node[I, E]) carryToAll(epoch *active.Epoch, method int, message []byte) (ranks []int) {
	for rank := range n.lanes {
		n.closeLane(rank)
	}
	return n.object.CarryToAll(epoch, method, message)
}

// unbundle is the receiver of postBundle.
func (n *node[I, E]) unbundle(ctx context.Context, bundle []byte) (err error) {
	for order := binary.LittleEndian; len(bundle) > 0 && err == nil; {
		if len(bundle) < 8 || int(order.Uint32(bundle)) > len(bundle)-8 {
			return errMalformed
		}
		method, message := int(order.Uint32(bundle[4:])), bundle[8:][:order.Uint32(bundle)]
		switch bundle = bundle[8+len(message):]; method {
		case n.own(protocolMethod):
			err = n.take(ctx, message)
		case n.own(tallyMethod):
			err = n.read(ctx, message)
		default:
			err = n.receive(ctx, message)
		}
	}
	return err
}
