package grid

import (
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/tutti/tutti/internal/blocks"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/request"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/runtime"
)

var errBusy = errors.New("the array's last StartExchange has not ended: wait for its request first")

// exchange is what fills a halo, worked out once.
type exchange struct {
	wraps []wrap
	swaps []engine.Transfer
	// distant says that a peer is on another host.
	distant bool
	// tag numbers the exchanges, so that none takes what a cancelled one has left.
	tag          int
	busy, closed atomic.Bool
}

func (a *Array[T]) plan(h blocks.Halo) {
	for _, w := range h.Wraps {
		a.wraps = append(a.wraps, newWrap(w, a.box))
	}
	hosts := a.halos.Hosts()
	host := hosts[a.halos.Rank()]
	for _, s := range h.Swaps {
		out, in := a.messages(s.Out), a.messages(s.In)
		for i := range max(len(out), len(in)) {
			t := engine.Transfer{Type: element.Of[T](), Sends: i < len(out), To: s.To, Receives: i < len(in), From: s.From}
			if t.Sends {
				t.Src = out[i]
			}
			if t.Receives {
				t.Dst = in[i]
			}
			a.swaps = append(a.swaps, t)
			a.distant = a.distant || t.Sends && hosts[t.To] != host || t.Receives && hosts[t.From] != host
		}
	}
}

// Exchange fills the halo's faces, edges and corners from the blocks that have those cells.
// It waits only for the ranks that it exchanges with, which may call StartExchange instead.
func (a *Array[T]) Exchange(ctx context.Context) error {
	if err := a.begin(ctx, "grid.Exchange"); err != nil {
		return err
	}
	defer core(a.halos).Whole("grid.Exchange").End()
	// Between hosts, latencies must overlap. Within one the copying is what takes time, and
	// blocking transfers allocate nothing.
	if a.distant {
		return start(ctx, a.halos, a.swaps).wait()
	}
	for i := range a.swaps {
		if _, err := core(a.halos).Transfer(ctx, &a.swaps[i]); err != nil {
			return err
		}
	}
	return nil
}

// StartExchange is [Array.Exchange] without waiting. Its messages are under way when it
// returns. Until the request has ended, the program may read the whole block, and write the
// cells that are further than the halo's width from the block's faces. It must not use the halo.
func (a *Array[T]) StartExchange(ctx context.Context) *runtime.Request {
	if err := a.begin(ctx, "grid.StartExchange"); err != nil {
		return (*runtime.Request)(request.Failed(err))
	}
	defer core(a.halos).Whole("grid.StartExchange").End()
	// The transfers start on this goroutine, since another might not run until the program waits.
	started := make(chan transfers, 1)
	r := a.halos.Go(ctx, func(ctx context.Context, _ *runtime.Comm) error {
		under := <-started
		defer a.busy.Store(false)
		defer context.AfterFunc(ctx, under.cancel)()
		return under.wait()
	})
	select {
	case <-r.Done(): // Go has refused, as it does in a handler
	default:
		a.busy.Store(true)
		started <- start(ctx, a.halos, a.swaps)
	}
	return r
}

// begin numbers an exchange, and does the part that needs no messages.
func (a *Array[T]) begin(ctx context.Context, call string) error {
	if err := a.usable(ctx, call); err != nil {
		return err
	}
	a.tag = (a.tag + 1) & math.MaxInt32
	for i := range a.swaps {
		t := &a.swaps[i]
		t.Call, t.SendTag, t.RecvTag = call, a.tag, a.tag
	}
	for _, w := range a.wraps {
		copyRuns(a.data, w.loops, w.runs)
	}
	return nil
}

func (a *Array[T]) usable(ctx context.Context, call string) error {
	switch {
	case a.closed.Load():
		return fault.New(fault.ErrClosed, call, nil, "the array is closed")
	case ctx == nil:
		return core(a.halos).BadArgument(call, fault.ErrNilContext)
	case a.busy.Load():
		return core(a.halos).BadArgument(call, errBusy)
	}
	return nil
}

// transfers are under way at once.
type transfers []*runtime.Request

func start(ctx context.Context, c *runtime.Comm, list []engine.Transfer) transfers {
	under := make(transfers, len(list))
	for i, t := range list {
		under[i] = (*runtime.Request)(core(c).Start(ctx, &t))
	}
	return under
}

// wait returns the first error, once nothing uses the transfers' memory.
func (under transfers) wait() (err error) {
	for _, r := range under {
		if failure := r.Wait(); failure != nil && err == nil {
			err = failure
			under.cancel()
		}
	}
	return err
}

func (under transfers) cancel() {
	for _, r := range under {
		r.Cancel()
	}
}
