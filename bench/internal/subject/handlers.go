package subject

import (
	"bytes"
	"slices"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/runtime"
)

const stride = 2

func onHandler(e *Env, c *Case, opts []collective.Option) (*Trial, error) {
	return c.Type.typed.onHandler(e, c, e.Buffers(), opts)
}

func onStrided(e *Env, c *Case, opts []collective.Option) (*Trial, error) {
	return c.Type.typed.onStrided(e, c, newSpread(e, c), opts)
}

// spread is a case on every other element of two arrays.
type spread struct {
	*Case
	arrays Buffers
	// These have the gaps in them.
	dst, src, tile []byte
}

func newSpread(e *Env, c *Case) *spread {
	s, wide := &spread{Case: c}, *c
	s.arrays, _ = Resource(e, "strided", func() (Buffers, func() error, error) { return newBuffers(stride * e.MaxBytes), nil, nil })
	wide.Count *= stride
	s.dst, s.src = s.arrays.Views(&wide)
	for element := range slices.Chunk(c.Tile, c.Type.Size) {
		s.tile = append(s.tile, bytes.Repeat(element, stride)...)
	}
	return s
}

// trial returns that of a loop which fills src with copies of tile.
func (s *spread) trial(loop race.Loop) *Trial {
	t := checked(s.Case, s.dst, loop)
	if t.Wrong != nil {
		t.Wrong = func() (int, error) {
			output := make([]byte, 0, len(s.dst)/stride)
			for element := range slices.Chunk(s.dst, stride*s.Type.Size) {
				output = append(output, element[:s.Type.Size]...)
			}
			return s.Wrong(output), nil
		}
	}
	return t
}

// onHandler uses a view rather than a Slice, which the library could recognise.
func (typed[T]) onHandler(e *Env, c *Case, b Buffers, opts []collective.Option) (*Trial, error) {
	dst, src, err := views[T](c, b, 1)
	if err != nil {
		return nil, err
	}
	call, err := dataCall(e, c, dst, src, opts)
	if err != nil {
		return nil, err
	}
	dstBytes, srcBytes := b.Views(c)
	return e.Reporting(c, e.HostTrial(c, dstBytes, srcBytes, call)), nil
}

func (typed[T]) onStrided(e *Env, c *Case, wide *spread, opts []collective.Option) (*Trial, error) {
	dst, src, err := views[T](c, wide.arrays, stride)
	if err != nil {
		return nil, err
	}
	call, err := dataCall(e, c, dst, src, opts)
	if err != nil {
		return nil, err
	}
	return e.Reporting(c, wide.trial(e.Loop(func() error { race.Fill(wide.src, wide.tile); return nil }, call))), nil
}

// views presents every step-th element of both buffers, and the case's parts of them.
func views[T any](c *Case, b Buffers, step int) (dst, src datahandler.Handler[T], err error) {
	var arrays [2]*datahandler.View[T]
	for i := range arrays {
		arrays[i], err = datahandler.NewStrided(view[T](b[i]), datahandler.RowMajor, []int{c.Bytes() / c.Type.Size}, []int{step})
		if err != nil {
			return nil, nil, err
		}
	}
	d, s := c.Spans()
	return arrays[d.Array].Split(d.Start, d.End), arrays[s.Array].Split(s.Start, s.End), nil
}

// dataCall returns the Data form of the case's call.
func dataCall[T any](e *Env, c *Case, dst, src datahandler.Handler[T], opts []collective.Option) (func() error, error) {
	ctx, comm, op, root := e.Ctx, e.Comm, c.Op.op, c.Root
	if c.Name == "pingpong" {
		return roundTrip(c.Rank,
			func() error { return runtime.SendData(ctx, comm, 1-c.Rank, 0, src) },
			func() error { return errorOf(runtime.RecvData(ctx, comm, 1-c.Rank, 0, dst)) }), nil
	}
	call := map[schedule.Collective]func() error{
		schedule.Allreduce:     func() error { return collective.AllreduceData(ctx, comm, dst, src, op, opts...) },
		schedule.Reduce:        func() error { return collective.ReduceData(ctx, comm, dst, src, op, root, opts...) },
		schedule.ReduceScatter: func() error { return collective.ReduceScatterData(ctx, comm, dst, src, op, opts...) },
		schedule.Broadcast:     func() error { return collective.BroadcastData(ctx, comm, dst, root, opts...) },
		schedule.Allgather:     func() error { return collective.AllgatherData(ctx, comm, dst, src, opts...) },
		schedule.Gather:        func() error { return collective.GatherData(ctx, comm, dst, src, root, opts...) },
		schedule.Scatter:       func() error { return collective.ScatterData(ctx, comm, dst, src, root, opts...) },
		schedule.Scan:          func() error { return collective.ScanData(ctx, comm, dst, src, op, opts...) },
		schedule.ExclusiveScan: func() error { return collective.ExclusiveScanData(ctx, comm, dst, src, op, opts...) },
		schedule.Alltoall:      func() error { return collective.AlltoallData(ctx, comm, dst, src, opts...) },
	}[c.Collective]
	if call == nil || c.Kind != Collective {
		return nil, unsupported("%s has no Data form", c.Name)
	}
	return call, nil
}
