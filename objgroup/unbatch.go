package objgroup

import (
	"context"
	"errors"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
)

// unbatcher calls a handler with each of the count messages in a stream's batch.
type unbatcher func(ctx context.Context, count int, payload []byte) error

var errBatch = errors.New("malformed batch of messages")

// unbatcherOf is for a rank that knows the message type statically.
func unbatcherOf[O, M any](g *group[O], c *codec.Codec, h func(*O, context.Context, M) error) unbatcher {
	object := g.local
	if size, raw := c.Raw(); raw && size > 0 {
		return func(ctx context.Context, count int, payload []byte) error {
			if len(payload) != count*size || count > len(payload) {
				return errBatch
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
	msg := new(M) // handlers never nest
	return func(ctx context.Context, count int, payload []byte) error {
		defer func() { *msg = *new(M) }()
		return g.each(c, count, payload, unsafe.Pointer(msg), func() error { return h(object, ctx, *msg) })
	}
}

// each decodes a batch's messages into one place, and calls handle after each.
func (g *group[O]) each(c *codec.Codec, count int, payload []byte, at unsafe.Pointer, handle func() error) (err error) {
	for ; count > 0 && err == nil; count-- {
		if payload, err = c.DecodeFirst(payload, at, g); err == nil {
			err = handle()
		}
	}
	if err == nil && len(payload) > 0 {
		return errBatch
	}
	return err
}

// HandleBatch implements active.Handler.
func (h *handler[O]) HandleBatch(ctx context.Context, count int, payload []byte) error {
	if unbatch := h.unbatch.Load(); unbatch != nil {
		return (*unbatch)(ctx, count, payload)
	}
	c, err := h.prepare()
	if err != nil {
		return err
	}
	defer h.message.SetZero()
	return h.group.each(c, count, payload, h.at, func() error { return h.call(unsafe.Pointer(h.group.local), ctx, h.at) })
}
