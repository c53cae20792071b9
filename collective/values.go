package collective

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// BroadcastValue replaces *v on every other rank with a copy of root's. A value is
// whatever an object group's message may be; see [runtime.Register] for interfaces.
//
// Like the other collectives of values, it fails on all ranks if they disagree on T or
// the root, or if any cannot encode its value. A rank that cannot decode what it gets
// fails alone, with [runtime.ErrMismatch], and its *v is left as it was.
func BroadcastValue[T any](ctx context.Context, c *runtime.Comm, v *T, root int) error {
	defer (*engine.Comm)(c).Whole("BroadcastValue").End()
	call := newValues[T](c, "BroadcastValue", root, true)
	var data []byte
	if v == nil {
		call.invalid = errors.New("v is nil")
	} else if c.Rank() == root {
		data = call.append(nil, v)
	}
	// Unlike a broadcast, an allreduce lets no rank finish before all have agreed.
	size := []int{len(data)}
	if err := step(ctx, call.steps, schedule.Allreduce, size, size, Max); err != nil {
		return err
	}
	if c.Rank() != root {
		data = make([]byte, size[0])
	}
	if err := step(ctx, call.steps, schedule.Broadcast, data, nil, Op{}); err != nil || c.Rank() == root {
		return err
	}
	received, err := call.decode(data, root)
	if err == nil {
		*v = received
	}
	return err
}

// AllgatherValues returns a copy of every rank's v, in rank order. See [BroadcastValue].
func AllgatherValues[T any](ctx context.Context, c *runtime.Comm, v T) ([]T, error) {
	defer (*engine.Comm)(c).Whole("AllgatherValues").End()
	var u uneven
	call := newValues[T](c, "AllgatherValues", 0, false)
	u.begin(c, schedule.AllgatherV, 0)
	data := call.append(nil, &v)
	for rank := range u.Counts.Send {
		u.Counts.Send[rank] = len(data)
	}
	if err := step(ctx, call.steps, schedule.Allgather, u.Counts.Recv, u.Counts.Send[:1], Op{}); err != nil {
		return nil, err
	}
	return call.collect(ctx, u, data)
}

// GatherValues is [AllgatherValues] with the result on root alone. Elsewhere it is nil.
func GatherValues[T any](ctx context.Context, c *runtime.Comm, v T, root int) ([]T, error) {
	defer (*engine.Comm)(c).Whole("GatherValues").End()
	var u uneven
	call := newValues[T](c, "GatherValues", root, true)
	u.begin(c, schedule.GatherV, root)
	data := call.append(nil, &v)
	if err := call.agree(ctx); err != nil {
		return nil, err
	}
	u.Counts.Send[root] = len(data)
	sizes := typed.OnRoot(c.Rank(), root, u.Counts.Recv)
	if err := step(ctx, call.steps, schedule.Gather, sizes, u.ofRoot(u.Counts.Send), Op{}); err != nil {
		return nil, err
	}
	if c.Rank() != root {
		_, err := call.move(ctx, u, data)
		return nil, err
	}
	return call.collect(ctx, u, data)
}

// ScatterValues returns a copy of root's values[i] on rank i. Root gives one value for each
// rank. Elsewhere values is ignored. See [BroadcastValue].
func ScatterValues[T any](ctx context.Context, c *runtime.Comm, values []T, root int) (own T, err error) {
	defer (*engine.Comm)(c).Whole("ScatterValues").End()
	var u uneven
	call := newValues[T](c, "ScatterValues", root, true)
	u.begin(c, schedule.ScatterV, root)
	var data []byte
	if c.Rank() == root && len(values) != c.Size() {
		call.invalid = fmt.Errorf("there are %d values for %d ranks", len(values), c.Size())
	} else if c.Rank() == root {
		for rank := range values {
			before := len(data)
			data = call.append(data, &values[rank])
			u.Counts.Send[rank] = len(data) - before
		}
	}
	if err := call.agree(ctx); err != nil {
		return own, err
	}
	sizes := typed.OnRoot(c.Rank(), root, u.Counts.Send)
	if err := step(ctx, call.steps, schedule.Scatter, u.ofRoot(u.Counts.Recv), sizes, Op{}); err != nil {
		return own, err
	}
	if data, err = call.move(ctx, u, data); err != nil {
		return own, err
	}
	return call.decode(data, root)
}

// valuesCall is a collective of values.
type valuesCall[T any] struct{ steps }

func newValues[T any](c *runtime.Comm, name string, root int, rooted bool) valuesCall[T] {
	t := reflect.TypeFor[T]()
	_, invalid := codec.For(t)
	label := typed.Label(engine.Label{Call: name, Element: typed.ValueLayout(t), Rooted: rooted})
	return valuesCall[T]{steps{comm: (*engine.Comm)(c), label: label, root: root, invalid: invalid}}
}

func (call *valuesCall[T]) append(data []byte, v *T) []byte {
	if call.invalid == nil {
		data, call.invalid = typed.AppendValue(data, v)
	}
	return data
}

func (call *valuesCall[T]) decode(data []byte, from int) (T, error) {
	var v, none T
	if err := engine.DecodeValue(call.comm, call.label.Call, from, data, &v); err != nil {
		return none, err
	}
	return v, nil
}

// move transfers encodings, whose lengths u has.
func (call *valuesCall[T]) move(ctx context.Context, u uneven, data []byte) ([]byte, error) {
	received, transfer := prepare(call.comm, &u, nil, data)
	return received, call.run(ctx, &transfer)
}

// collect is move for a rank that gets a value from every rank.
func (call *valuesCall[T]) collect(ctx context.Context, u uneven, data []byte) ([]T, error) {
	data, err := call.move(ctx, u, data)
	if err != nil {
		return nil, err
	}
	all := make([]T, len(u.Counts.Recv))
	for rank, size := range u.Counts.Recv {
		if err := engine.DecodeValue(call.comm, call.label.Call, rank, data[:size], &all[rank]); err != nil {
			return nil, err
		}
		data = data[size:]
	}
	return all, nil
}
