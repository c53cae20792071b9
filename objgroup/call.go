package objgroup

import (
	"context"
	"unsafe"
)

// Call has the object on a rank run h with msg, and returns its reply. h is an
// exported method with the signature
//
//	func (o *O) Name(ctx context.Context, msg M) (R, error)
//
// Any number of goroutines may call at once, but no handler may. Call runs handlers
// while it waits, unless another goroutine does. An error of h's goes to the caller,
// as the cause of a [runtime.ErrPeerFailed], and fails no epoch.
func Call[O, M, R any](ctx context.Context, p Proxy[O], rank int, h func(*O, context.Context, M) (R, error), msg M) (reply R, err error) {
	const call = "objgroup.Call"
	method, err := identify(p, call, h)
	if err != nil {
		return reply, err
	}
	g := method.group
	c, err := method.Codec()
	if err != nil {
		return reply, g.refuse(call, err)
	}
	size, flat := c.Size(unsafe.Pointer(&msg))
	fill := func(frame []byte) { c.EncodeTo(frame, unsafe.Pointer(&msg)) }
	if !flat {
		request, err := c.Append(nil, unsafe.Pointer(&msg))
		if err != nil {
			return reply, g.refuse(call, err)
		}
		size, fill = len(request), func(frame []byte) { copy(frame, request) }
	}
	err = g.object.Call(ctx, rank, method.Index, size, fill, func(encoded []byte) error {
		if err := method.Replies().Decode(encoded, unsafe.Pointer(&reply), proxies[O]{g}); err != nil {
			reply = *new(R)
			return g.refuse(call, err)
		}
		return nil
	})
	return reply, err
}

// proxies binds those in a reply. It lacks the group's stock, which is the server's alone.
type proxies[O any] struct{ group *group[O] }

func (p proxies[O]) Bind(id uint64) unsafe.Pointer { return p.group.Bind(id) }
