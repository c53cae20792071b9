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
	request, err := c.Append(nil, unsafe.Pointer(&msg))
	if err != nil {
		return reply, g.refuse(call, err)
	}
	encoded, err := g.object.Call(ctx, rank, method.Index, len(request), func(frame []byte) { copy(frame, request) })
	if err != nil {
		return reply, err
	}
	if err := method.Replies().Decode(encoded, unsafe.Pointer(&reply), proxies[O]{g}); err != nil {
		return *new(R), g.refuse(call, err)
	}
	return reply, nil
}

// proxies binds those in a reply. It lacks the group's stock, which is the server's alone.
type proxies[O any] struct{ group *group[O] }

func (p proxies[O]) Bind(id uint64) unsafe.Pointer { return p.group.Bind(id) }
