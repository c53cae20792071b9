package runtime

import (
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/match"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/typed"
)

// The wildcards of a receive or probe. Neither is -1: that, like any other negative
// source or tag, is an [ErrArgument].
const (
	AnySource = match.Any
	AnyTag    = match.Any
)

// NoRank is a peer with which a send or receive does nothing, as at the edge of a
// domain. It is not -1. The Status of such a receive is {NoRank, AnyTag, 0}.
const NoRank = p2p.NoRank

// Status describes a message. Count is its number of elements.
type Status struct{ Source, Tag, Count int }

// Send sends src to a rank, with any tag from 0 up. Messages with one sender and
// tag arrive in order. It may wait until the receiver is in the library; a send
// to oneself never does.
func Send[T any](ctx context.Context, c *Comm, to, tag int, src []T) error {
	t := transferOf[T]("Send")
	sending(&t, to, tag, memory.Of(src))
	_, err := c.core().Transfer(ctx, &t)
	return err
}

// Recv receives the oldest message from a rank with a tag into the start of dst.
// A message that is too long, or has another element type, is an error, and
// stays for another receive.
func Recv[T any](ctx context.Context, c *Comm, from, tag int, dst []T) (Status, error) {
	t := transferOf[T]("Recv")
	receiving(&t, from, tag, memory.Of(dst))
	return c.transfer(ctx, &t)
}

// SendRecv is [Send] and [Recv] at once. dst and src must not overlap.
func SendRecv[T any](ctx context.Context, c *Comm, to, sendTag int, src []T, from, recvTag int, dst []T) (Status, error) {
	t := transferOf[T]("SendRecv")
	sending(&t, to, sendTag, memory.Of(src))
	receiving(&t, from, recvTag, memory.Of(dst))
	size := int(unsafe.Sizeof(dst[0]))
	if _, overlap := memory.Overlap(t.Dst.Base, t.Src.Base, len(dst)*size, len(src)*size); overlap {
		return Status{}, c.core().BadArgument(t.Call, errors.New("dst and src overlap"))
	}
	return c.transfer(ctx, &t)
}

// SendData is [Send] for any container.
func SendData[T any](ctx context.Context, c *Comm, to, tag int, src datahandler.Handler[T]) error {
	t := transferOf[T]("Send")
	sending(&t, to, tag, typed.Memory(src))
	_, err := c.transferData(ctx, &t)
	return err
}

// RecvData is [Recv] for any container.
func RecvData[T any](ctx context.Context, c *Comm, from, tag int, dst datahandler.Handler[T]) (Status, error) {
	t := transferOf[T]("Recv")
	receiving(&t, from, tag, typed.Memory(dst))
	return c.transferData(ctx, &t)
}

// RecvAppend is [Recv] for a message of any length, which it appends to dst. After an
// error, dst has its old length.
func RecvAppend[T any](ctx context.Context, c *Comm, from, tag int, dst []T) ([]T, Status, error) {
	t := transferOf[T]("RecvAppend")
	receiving(&t, from, tag, engine.Memory{})
	t.Grow = func(count int) engine.Memory {
		dst = slices.Grow(dst, count)
		return memory.Of(dst[len(dst):][:count])
	}
	status, err := c.transfer(ctx, &t)
	if err != nil {
		return dst, status, err
	}
	return dst[:len(dst)+status.Count], status, nil
}

// Probe waits for the message that [Recv] or [RecvValue] would take, and leaves it.
func Probe[T any](ctx context.Context, c *Comm, from, tag int) (Status, error) {
	return c.probe(ctx, engine.Transfer{Call: "Probe"}, element.Of[T](), from, tag)
}

// TryProbe is [Probe] that makes progress once instead of waiting, and reports whether
// the message is there. A handler may call it.
func TryProbe[T any](c *Comm, from, tag int) (Status, bool, error) {
	if !c.core().Arrived(from, tag) {
		return Status{}, false, nil
	}
	status, err := c.probe(context.Background(), engine.Transfer{Call: "TryProbe", Immediate: true}, element.Of[T](), from, tag)
	if status.Count < 0 {
		return Status{}, false, err
	}
	return status, err == nil, err
}

func (c *Comm) probe(ctx context.Context, t engine.Transfer, l *element.Layout, from, tag int) (Status, error) {
	receiving(&t, from, tag, engine.Memory{})
	if t.Type, t.Probe = l, true; l.Err() == nil {
		return c.transfer(ctx, &t)
	}
	if _, err := codec.For(l.GoType()); err != nil {
		return Status{}, c.core().BadArgument(t.Call, err)
	}
	t.Type = encodedLayout(l)
	status, err := c.transfer(ctx, &t)
	return asValues(status), err
}

// StartSend is [Send] without waiting. The message takes its place in the order
// at once, and src is the library's until the request has ended.
func StartSend[T any](ctx context.Context, c *Comm, to, tag int, src []T) *Request {
	t := transferOf[T]("StartSend")
	sending(&t, to, tag, memory.Of(src))
	return (*Request)(c.core().Start(ctx, &t))
}

// StartRecv is [Recv] without waiting. Receives match in the order started, and
// dst is the library's until the request has ended.
func StartRecv[T any](ctx context.Context, c *Comm, from, tag int, dst []T) *Request {
	t := transferOf[T]("StartRecv")
	receiving(&t, from, tag, memory.Of(dst))
	return (*Request)(c.core().Start(ctx, &t))
}

// StartSendData is [StartSend] for any container.
func StartSendData[T any](ctx context.Context, c *Comm, to, tag int, src datahandler.Handler[T]) *Request {
	t := transferOf[T]("StartSend")
	sending(&t, to, tag, typed.Memory(src))
	return c.startData(ctx, &t)
}

// StartRecvData is [StartRecv] for any container.
func StartRecvData[T any](ctx context.Context, c *Comm, from, tag int, dst datahandler.Handler[T]) *Request {
	t := transferOf[T]("StartRecv")
	receiving(&t, from, tag, typed.Memory(dst))
	return c.startData(ctx, &t)
}

func transferOf[T any](call string) engine.Transfer {
	return engine.Transfer{Call: call, Type: element.Of[T]()}
}

func sending(t *engine.Transfer, to, tag int, src engine.Memory) {
	t.Sends, t.To, t.SendTag, t.Src = true, to, tag, src
}

func receiving(t *engine.Transfer, from, tag int, dst engine.Memory) {
	t.Receives, t.From, t.RecvTag, t.Dst = true, from, tag, dst
}

func (c *Comm) transfer(ctx context.Context, t *engine.Transfer) (Status, error) {
	status, err := c.core().Transfer(ctx, t)
	return Status(status), err
}

func (c *Comm) transferData(ctx context.Context, t *engine.Transfer) (Status, error) {
	device := engine.DeviceOf(&t.Dst, &t.Src)
	if device == nil || c == nil || ctx == nil {
		return c.transfer(ctx, t)
	}
	defer c.core().Whole(t.Call).End()
	status, err := device.Transfer(ctx, c.core(), *t)
	return Status(status), err
}

func (c *Comm) startData(ctx context.Context, t *engine.Transfer) *Request {
	device := engine.DeviceOf(&t.Dst, &t.Src)
	if device == nil || c == nil || ctx == nil {
		return (*Request)(c.core().Start(ctx, t))
	}
	return (*Request)(device.Start(ctx, c.core(), *t))
}
