package objgroup

import (
	"context"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/method"
)

// unbatcher calls a handler with each of the count messages in a stream's batch.
type unbatcher func(ctx context.Context, count int, payload []byte) error

// unbatcherOf is for a rank that knows the message type statically. It returns nil for a type that gains little by that.
func unbatcherOf[O, M any](g *group[O], c *codec.Codec, h func(*O, context.Context, M) error) unbatcher {
	object := g.local
	if size, raw := c.Raw(); raw && size > 0 {
		return func(ctx context.Context, count int, payload []byte) error {
			if len(payload) != count*size || count > len(payload) {
				return method.ErrBatch
			}
			for _, msg := range unsafe.Slice((*M)(unsafe.Pointer(unsafe.SliceData(payload))), count) { // M has no pointers
				if err := h(object, ctx, msg); err != nil {
					return err
				}
			}
			return nil
		}
	}
	if c.IsString() {
		return func(ctx context.Context, count int, payload []byte) error {
			return codec.EachString(payload, count, func(s string) error { return h(object, ctx, *(*M)(unsafe.Pointer(&s))) })
		}
	}
	return nil
}
