package grid_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// exchanges checks every cell after blocking calls, non-blocking ones, and a mix of both.
func exchanges(shape []int, width int, periodic ...int) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[int32](ctx, c, shape, grid.Halo(width), grid.Periodic(periodic...))
		if err != nil {
			return err
		}
		for round, blocking := range []bool{true, false, c.Rank()%2 == 0} {
			fill(a, shape, round+1)
			if blocking {
				err = a.Exchange(ctx)
			} else {
				err = a.StartExchange(ctx).Wait()
			}
			if err != nil {
				return err
			}
			if at := wrong(a, width, shape, round+1, periodic...); at != nil {
				return fmt.Errorf("shape %v, width %d, periodic %v, %d ranks, round %d: cell %v is wrong", shape, width, periodic, c.Size(), round, at)
			}
		}
		return a.Close()
	}
}

func TestRandomHalosAreFilled(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range ranktest.Scale(300, 60) {
		var shape, periodic []int
		axes := 1 + random.IntN(4)
		for axis := range axes {
			shape = append(shape, 1+random.IntN(24/axes))
			if random.IntN(3) > 0 {
				periodic = append(periodic, axis)
			}
		}
		ranktest.Run(t, 1+random.IntN(12), exchanges(shape, random.IntN(1+9/axes), periodic...))
	}
}

func TestLongFacesAndManyNeighbours(t *testing.T) {
	ranktest.Run(t, 27, exchanges([]int{6, 6, 6}, 1, 0, 1, 2))
	ranktest.RunOnHosts(t, []int{0, 0, 0, 1, 1, 2}, exchanges([]int{12, 7}, 1, 1))
	ranktest.Run(t, 2, exchanges([]int{2, 2, 2}, 5, 0, 1, 2))
	ranktest.Run(t, 2, exchanges([]int{220, 200}, ranktest.Scale(150, 90), 0))
}

func TestMessagesMeetNoOthers(t *testing.T) {
	shape := []int{8, 8}
	ranktest.Run(t, 4, func(ctx context.Context, c *runtime.Comm) error {
		got := make([]int32, 64)
		own := runtime.StartRecv(ctx, c, runtime.AnySource, runtime.AnyTag, got)
		var arrays [2]*grid.Array[int32]
		for i := range arrays {
			var err error
			arrays[i], err = grid.New[int32](ctx, c, shape, grid.Halo(1))
			require.NoError(t, err)
			fill(arrays[i], shape, i+1)
		}
		first := arrays[c.Rank()%2].StartExchange(ctx)
		require.NoError(t, arrays[1-c.Rank()%2].Exchange(ctx))
		require.NoError(t, first.Wait())
		for i, a := range arrays {
			assert.Nil(t, wrong(a, 1, shape, i+1))
		}
		require.NoError(t, runtime.Send(ctx, c, c.Rank(), 0, []int32{-7}))
		assert.Equal(t, []int32{-7}, got[:own.Status().Count])
		return own.Wait()
	})
}

// Rank 1 starts only once rank 0's call has returned, and finishes while rank 0 stays outside the library.
func TestStartExchangeGoesOnByItself(t *testing.T) {
	shape, started, finished := []int{16, 8}, make(chan struct{}), make(chan struct{})
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[int32](ctx, c, shape, grid.Halo(1))
		require.NoError(t, err)
		fill(a, shape, 1)
		if c.Rank() == 1 {
			<-started
			err = a.Exchange(ctx)
			close(finished)
		} else {
			r := a.StartExchange(ctx)
			assert.ErrorContains(t, a.Exchange(ctx), "has not ended")
			close(started)
			*a.Elem(3, 3) = int32(number([]int{3, 3}, shape))
			<-finished
			err = r.Wait()
		}
		assert.Nil(t, wrong(a, 1, shape, 1))
		return err
	})
}

func TestAnExchangeAfterACancelledOneIsFresh(t *testing.T) {
	shape := []int{4}
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[int32](ctx, c, shape, grid.Halo(1))
		require.NoError(t, err)
		defer a.Close()
		fill(a, shape, 1)
		if c.Rank() == 0 { // it sends, and gives up
			r := a.StartExchange(ctx)
			r.Cancel()
			assert.ErrorIs(t, r.Wait(), runtime.ErrCancelled)
		} else { // it gives up at once, and leaves that message
			ended, cancel := context.WithCancel(ctx)
			cancel()
			assert.ErrorIs(t, a.Exchange(ended), runtime.ErrCancelled)
		}
		require.NoError(t, collective.Barrier(ctx, c))
		fill(a, shape, 2)
		err = a.Exchange(ctx)
		assert.Nil(t, wrong(a, 1, shape, 2))
		return err
	})
	assert.Equal(t, []error{nil, nil}, errs)
}

type holder struct{ array *grid.Array[int32] }

func (h *holder) Start(ctx context.Context, _ int) error { return h.array.StartExchange(ctx).Wait() }

func TestAHandlerIsRefusedAndLeavesNothingUnderWay(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[int32](ctx, c, []int{4}, grid.Halo(1))
		require.NoError(t, err)
		group, err := objgroup.New(ctx, c, "holder", &holder{a})
		require.NoError(t, err)
		assert.ErrorContains(t, c.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Send(ctx, group, c.Rank(), (*holder).Start, 0)
		}), "a handler may not")
		assert.Zero(t, (*engine.Comm)(c).Stats().Requests)
		return nil
	})
}

func TestExchangeAndElemDoNotAllocate(t *testing.T) {
	if ranktest.Race {
		t.Skip("the race detector allocates")
	}
	const warmUp, runs = 200, 200
	var measured sync.WaitGroup
	measured.Add(1)
	ranktest.Run(t, 4, func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[int32](ctx, c, []int{8, 8, 8}, grid.Halo(1), grid.Periodic(0, 1, 2))
		require.NoError(t, err)
		lo, _ := a.Bounds()
		step := func() {
			*a.Elem(lo[0], lo[1], lo[2])++
			if err := a.Exchange(ctx); err != nil {
				panic(err)
			}
		}
		for range warmUp {
			step()
		}
		if c.Rank() == 0 {
			defer measured.Done()
			assert.Zero(t, testing.AllocsPerRun(runs-1, step))
			return nil
		}
		for range runs {
			step()
		}
		measured.Wait()
		return nil
	})
}
