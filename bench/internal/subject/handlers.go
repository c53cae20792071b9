package subject

import (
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
	wide, _ := Resource(e, "strided", func() (Buffers, func() error, error) { return newBuffers(stride * e.MaxBytes), nil, nil })
	return c.Type.typed.onStrided(e, c, wide, opts)
}

// onHandler uses a view rather than a Slice, which the library could recognise.
func (typed[T]) onHandler(e *Env, c *Case, b Buffers, opts []collective.Option) (*Trial, error) {
	_, dst, src, err := views[T](c, b, 1)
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

func (typed[T]) onStrided(e *Env, c *Case, wide Buffers, opts []collective.Option) (*Trial, error) {
	arrays, dst, src, err := views[T](c, wide, stride)
	if err != nil {
		return nil, err
	}
	call, err := dataCall(e, c, dst, src, opts)
	if err != nil {
		return nil, err
	}
	b := e.Buffers()
	plain := func(s Span) []T { return view[T](b[s.Array])[s.Start:s.End] }
	load := func(s Span) error { arrays[s.Array].Unpack(s.Start, plain(s)); return nil }
	store := func(s Span) error { arrays[s.Array].Pack(plain(s), s.Start); return nil }
	return e.Reporting(c, e.StagedTrial(c, b, load, store, call)), nil
}

// views presents every step-th element of both buffers, and the case's parts of them.
func views[T any](c *Case, b Buffers, step int) (arrays [2]*datahandler.View[T], dst, src datahandler.Handler[T], err error) {
	for i := range arrays {
		arrays[i], err = datahandler.NewStrided(view[T](b[i]), datahandler.RowMajor, []int{c.Bytes() / c.Type.Size}, []int{step})
		if err != nil {
			return arrays, nil, nil, err
		}
	}
	d, s := c.Spans()
	return arrays, arrays[d.Array].Split(d.Start, d.End), arrays[s.Array].Split(s.Start, s.End), nil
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
