package subject

import (
	"context"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/objgroup"
)

const streamLength = 1024

// peer is the benchmark's object. Its exported methods are handlers.
type peer struct {
	group objgroup.Proxy[peer]
	// pending counts the handlers that the current call still waits for.
	pending int
	settled func() bool
	total   int64
	border  []float64
}

type halo struct {
	Step, Side int
	Border     []float64
}

func (p *peer) Word(_ context.Context, word int64) error {
	p.total += word
	return p.handled()
}

func (p *peer) Halo(_ context.Context, h halo) error {
	p.border = h.Border
	return p.handled()
}

func (p *peer) Int32s(context.Context, []int32) error     { return p.handled() }
func (p *peer) Int64s(context.Context, []int64) error     { return p.handled() }
func (p *peer) Float32s(context.Context, []float32) error { return p.handled() }
func (p *peer) Float64s(context.Context, []float64) error { return p.handled() }

func (p *peer) handled() error {
	p.pending--
	return nil
}

// await runs handlers until n more have been called.
func (p *peer) await(e *Env, n int) error {
	p.pending += n
	return e.Comm.Until(e.Ctx, p.settled)
}

func (e *Env) peer() (*peer, error) {
	return Resource(e, "peer", func() (p *peer, release func() error, err error) {
		p = new(peer)
		p.settled = func() bool { return p.pending <= 0 }
		p.group, err = objgroup.New(e.Ctx, e.Comm, "bench", p)
		return p, nil, err
	})
}

func onObjects(e *Env, c *Case, opts []collective.Option) (*Trial, error) {
	if c.Kind == ActiveMessage {
		return onMessages(e, c)
	}
	if c.Kind != Collective || c.Collective != schedule.Allreduce {
		return nil, unsupported("object groups are timed on allreduce")
	}
	switch c.Type.Names[0] {
	case "int32":
		return allreduceTo(e, c, (*peer).Int32s, opts)
	case "int64":
		return allreduceTo(e, c, (*peer).Int64s, opts)
	case "float":
		return allreduceTo(e, c, (*peer).Float32s, opts)
	case "double":
		return allreduceTo(e, c, (*peer).Float64s, opts)
	}
	return nil, unsupported("object groups are timed on int32, int64, float and double")
}

func allreduceTo[T any](e *Env, c *Case, handler func(*peer, context.Context, []T) error, opts []collective.Option) (*Trial, error) {
	p, err := e.peer()
	if err != nil {
		return nil, err
	}
	dstBytes, srcBytes := e.Buffers().Views(c)
	dst, src := view[T](dstBytes), view[T](srcBytes)
	return e.Reporting(c, e.HostTrial(c, dstBytes, srcBytes, func() error {
		if err := objgroup.Allreduce(e.Ctx, p.group, handler, dst, src, c.Op.op, opts...); err != nil {
			return err
		}
		return p.await(e, 1)
	})), nil
}

func onMessages(e *Env, c *Case) (*Trial, error) {
	if c.Name == "epoch" {
		empty := func(context.Context) error { return nil }
		loop := e.Loop(race.Nothing, func() error { return e.Comm.Epoch(e.Ctx, empty) })
		return &Trial{Runner: race.Runner{Loop: loop, Per: 1}}, nil
	}
	p, err := e.peer()
	if err != nil {
		return nil, err
	}
	switch c.Name {
	case "halo":
		return p.halos(e, c), nil
	case "stream":
		t := p.words(e, c, streamLength)
		t.Per = streamLength
		return t, nil
	}
	return p.words(e, c, 1), nil
}

// words sends n words to rank 1, which answers with one.
func (p *peer) words(e *Env, c *Case, n int) *Trial {
	dst, src := e.Buffers().Views(c)
	got, word := view[int64](dst), view[int64](src)
	sends, receives := n, 1
	if c.Rank == 1 {
		sends, receives = 1, n
	}
	send := func() (err error) {
		for i := 0; i < sends && err == nil; i++ {
			err = objgroup.Send(e.Ctx, p.group, 1-c.Rank, (*peer).Word, word[0])
		}
		return err
	}
	receive := func() error {
		err := p.await(e, receives)
		got[0], p.total = p.total, 0
		return err
	}
	t := e.HostTrial(c, dst, src, roundTrip(c.Rank, send, receive))
	t.Wrong = func() (int, error) {
		for i, total := range got {
			if total%int64(receives) != 0 {
				return 1, nil
			}
			got[i] /= int64(receives)
		}
		return c.Wrong(dst), nil
	}
	return t
}

func (p *peer) halos(e *Env, c *Case) *Trial {
	dst, src := e.Buffers().Views(c)
	message := halo{Step: 1, Side: c.Rank, Border: view[float64](src)}
	t := e.HostTrial(c, dst, src, roundTrip(c.Rank,
		func() error { return objgroup.Send(e.Ctx, p.group, 1-c.Rank, (*peer).Halo, message) },
		func() error { return p.await(e, 1) }))
	t.Poison = func() error { p.border = nil; return nil }
	t.Wrong = func() (int, error) { return c.Wrong(bytesOf(p.border)), nil }
	return t
}
