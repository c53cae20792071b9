package subject

import (
	"slices"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/runtime"
)

func onSlices(e *Env, c *Case, opts []collective.Option) (*Trial, error) {
	if c.Kind == ActiveMessage {
		return onMessages(e, c)
	}
	return e.sliceTrial(c, e.Buffers(), opts), nil
}

func withCounts(e *Env, c *Case, opts []collective.Option) (*Trial, error) {
	if c.Kind != Collective || !c.Collective.Uneven() {
		return nil, unsupported("only the uneven collectives take counts")
	}
	return onSlices(e, c, append(slices.Clip(opts), collective.Counts(slices.Repeat([]int{c.Count}, c.Size))))
}

func onShared(e *Env, c *Case, opts []collective.Option) (*Trial, error) {
	if c.Kind == ActiveMessage {
		return nil, unsupported("%s takes no buffers", c.Name)
	}
	b, err := Resource(e, "shared", func() (b Buffers, release func() error, err error) {
		for i := 0; i < len(b) && err == nil; i++ {
			b[i], err = runtime.Alloc[byte](e.Comm, max(e.MaxBytes, 1))
		}
		return b, func() error { runtime.Free(e.Comm, b[0]); runtime.Free(e.Comm, b[1]); return nil }, err
	})
	if err != nil {
		return nil, err
	}
	return e.sliceTrial(c, b, opts), nil
}

func (e *Env) sliceTrial(c *Case, b Buffers, opts []collective.Option) *Trial {
	dst, src := b.Views(c)
	return e.Reporting(c, e.HostTrial(c, dst, src, c.Type.typed.onSlices(e, c, dst, src, opts)))
}

// Reporting makes the trial of a collective tell which algorithm ran.
func (e *Env) Reporting(c *Case, t *Trial) *Trial {
	if c.Kind == Collective {
		t.Algorithm = func() string { return collective.LastAlgorithm(e.Comm) }
	}
	return t
}

func (typed[T]) onSlices(e *Env, c *Case, dstBytes, srcBytes []byte, opts []collective.Option) func() error {
	ctx, comm, op, root := e.Ctx, e.Comm, c.Op.op, c.Root
	dst, src := view[T](dstBytes), view[T](srcBytes)
	if c.Name == "sendrecv" {
		next, previous := c.next(), c.previous()
		return func() error { return errorOf(runtime.SendRecv(ctx, comm, next, 0, src, previous, 0, dst)) }
	}
	if c.Kind == PointToPoint {
		return roundTrip(c.Rank,
			func() error { return runtime.Send(ctx, comm, 1-c.Rank, 0, src) },
			func() error { return errorOf(runtime.Recv(ctx, comm, 1-c.Rank, 0, dst)) })
	}
	// The uneven forms return dst itself, since it has the capacity.
	counts := slices.Repeat([]int{c.Count}, c.Size)
	return map[schedule.Collective]func() error{
		schedule.Allreduce:     func() error { return collective.Allreduce(ctx, comm, dst, src, op, opts...) },
		schedule.Reduce:        func() error { return collective.Reduce(ctx, comm, dst, src, op, root, opts...) },
		schedule.ReduceScatter: func() error { return collective.ReduceScatter(ctx, comm, dst, src, op, opts...) },
		schedule.Scan:          func() error { return collective.Scan(ctx, comm, dst, src, op, opts...) },
		schedule.ExclusiveScan: func() error { return collective.ExclusiveScan(ctx, comm, dst, src, op, opts...) },
		schedule.Barrier:       func() error { return collective.Barrier(ctx, comm, opts...) },
		schedule.Broadcast:     func() error { return collective.Broadcast(ctx, comm, dst, root, opts...) },
		schedule.Allgather:     func() error { return collective.Allgather(ctx, comm, dst, src, opts...) },
		schedule.Gather:        func() error { return collective.Gather(ctx, comm, dst, src, root, opts...) },
		schedule.Scatter:       func() error { return collective.Scatter(ctx, comm, dst, src, root, opts...) },
		schedule.Alltoall:      func() error { return collective.Alltoall(ctx, comm, dst, src, opts...) },
		schedule.AllgatherV:    func() error { return errorOfTwo(collective.AllgatherV(ctx, comm, dst, src, opts...)) },
		schedule.GatherV:       func() error { return errorOfTwo(collective.GatherV(ctx, comm, dst, src, root, opts...)) },
		schedule.ScatterV:      func() error { return errorOf(collective.ScatterV(ctx, comm, dst, src, counts, root, opts...)) },
		schedule.AlltoallV:     func() error { return errorOfTwo(collective.AlltoallV(ctx, comm, dst, src, counts, opts...)) },
	}[c.Collective]
}

func errorOfTwo[A, B any](_ A, _ B, err error) error { return err }
func errorOf[T any](_ T, err error) error            { return err }

// roundTrip returns a rank's part in one message from rank 0 to rank 1 and back.
func roundTrip(rank int, send, receive func() error) func() error {
	first, second := send, receive
	switch {
	case rank == 1:
		first, second = receive, send
	case rank > 1:
		return race.Nothing
	}
	return func() error {
		if err := first(); err != nil {
			return err
		}
		return second()
	}
}
