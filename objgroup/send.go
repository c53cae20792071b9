package objgroup

import (
	"context"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/engine/active"
)

// Send has the object on a rank handle msg with h, under the epoch of ctx. It
// does not wait for h, though it may wait for a receiver that is far behind.
//
// The sender may reuse msg on return, and the handler may keep what it receives.
// Messages from one sender to one object are handled in the order sent. A type
// that would lose data on the way is refused.
func Send[O, M any](ctx context.Context, p Proxy[O], rank int, h func(*O, context.Context, M) error, msg M) error {
	return send(ctx, p, "objgroup.Send", recipients{ranks: []int{rank}}, h, msg)
}

// Broadcast is [Send] to every rank of the group, the sender included. In a large
// group it goes down a tree, and keeps its order among the sender's other messages.
func Broadcast[O, M any](ctx context.Context, p Proxy[O], h func(*O, context.Context, M) error, msg M) error {
	return send(ctx, p, "objgroup.Broadcast", recipients{everyone: true}, h, msg)
}

// Multicast is [Send] to a set of ranks. A rank listed twice gets one message.
func Multicast[O, M any](ctx context.Context, p Proxy[O], ranks []int, h func(*O, context.Context, M) error, msg M) error {
	return send(ctx, p, "objgroup.Multicast", recipients{ranks: slices.Compact(slices.Sorted(slices.Values(ranks)))}, h, msg)
}

type recipients struct {
	ranks    []int
	everyone bool
}

func (to recipients) send(ctx context.Context, o *active.Object, call string, method, size int, fill func([]byte)) error {
	if to.everyone {
		return o.Broadcast(ctx, call, method, size, fill)
	}
	return o.Send(ctx, call, to.ranks, method, size, fill)
}

func send[O, M any](ctx context.Context, p Proxy[O], call string, to recipients, f func(*O, context.Context, M) error, msg M) error {
	h, err := identify(p, call, f)
	if err != nil {
		return err
	}
	c, err := h.Codec()
	if err != nil {
		return h.group.refuse(call, err)
	}
	object := h.group.object
	if size, raw := c.Raw(); raw {
		message := unsafe.Slice((*byte)(unsafe.Pointer(&msg)), size)
		if len(to.ranks) == 1 && object.TrySend(ctx, to.ranks[0], h.Index, message) {
			return nil
		}
		return to.send(ctx, object, call, h.Index, size, func(frame []byte) { copy(frame, message) })
	}
	if size, flat := c.Size(unsafe.Pointer(&msg)); flat {
		return to.send(ctx, object, call, h.Index, size, func(frame []byte) { c.EncodeTo(frame, unsafe.Pointer(&msg)) })
	}
	onHeap := msg // so that msg need not be, on the path above
	encoded, err := c.Append(nil, unsafe.Pointer(&onHeap))
	if err != nil {
		return h.group.refuse(call, err)
	}
	return to.send(ctx, object, call, h.Index, len(encoded), func(frame []byte) { copy(frame, encoded) })
}
