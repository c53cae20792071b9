package runtime_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// allocated returns a shared slice that holds x throughout, and is too long to be sent at once.
func allocated(t *testing.T, c *runtime.Comm, x int32) []int32 {
	s, err := runtime.Alloc[int32](c, manyFrames)
	require.NoError(t, err)
	for i := range s {
		s[i] = x
	}
	return s
}

func requireAll(t *testing.T, want int32, s []int32) {
	t.Helper()
	require.Equal(t, -1, slices.IndexFunc(s, func(x int32) bool { return x != want }), "this element is not %d", want)
}

// requireFreed frees a slice, whose new pages then show as zeros.
func requireFreed(t *testing.T, c *runtime.Comm, s []int32) {
	t.Helper()
	runtime.Free(c, s)
	requireAll(t, 0, s)
}

func TestFreeSparesWhatABackgroundFunctionHasYetToUse(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		src, dst, freed := allocated(t, c, int32(1+c.Rank())), make([]int32, manyFrames), make(chan struct{})
		r := c.Go(ctx, func(ctx context.Context, own *runtime.Comm) error {
			<-freed
			requireFreed(t, own, allocated(t, own, 1))
			return collective.Allreduce(ctx, own, dst, src, collective.Sum)
		})
		runtime.Free(c, src)
		close(freed)
		require.NoError(t, r.Wait())
		requireAll(t, 3, dst)
		requireFreed(t, c, src)
		return nil
	})
}

func TestFreeSparesPendingTransfersAndNothingElse(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		x := allocated(t, c, int32(1+c.Rank()))
		var r *runtime.Request
		if c.Rank() == 0 {
			r = runtime.StartSend(ctx, c, 1, 0, x[1:])
			runtime.Free(c, x)
			require.NoError(t, barrier(ctx, c))
			require.NoError(t, r.Wait())
			require.NoError(t, barrier(ctx, c))
			return runtime.Send(ctx, c, 1, 1, []int32{1})
		}
		require.NoError(t, barrier(ctx, c))
		_, err := runtime.Recv(ctx, c, 0, 0, x[1:])
		require.NoError(t, err)
		r = runtime.StartRecv(ctx, c, 0, 1, x[:1])
		runtime.Free(c, x)
		requireFreed(t, c, allocated(t, c, 1))
		require.NoError(t, barrier(ctx, c))
		require.NoError(t, r.Wait())
		requireAll(t, 1, x)
		requireFreed(t, c, x)
		return nil
	})
}

// announced is a container that tells when the library has first read it.
type announced struct {
	datahandler.Handler[int32]
	read context.CancelFunc
}

func (a announced) At(i int) int32 {
	a.read()
	return a.Handler.At(i)
}

func TestFreeSparesAnotherGoroutinesBlockingCall(t *testing.T) {
	type call = func(context.Context, *runtime.Comm, datahandler.Handler[int32]) error
	for name, exchange := range map[string]call{
		"collective": func(ctx context.Context, c *runtime.Comm, x datahandler.Handler[int32]) error {
			return collective.AllreduceData(ctx, c, x, x, collective.Max)
		},
		"transfer": func(ctx context.Context, c *runtime.Comm, x datahandler.Handler[int32]) error {
			if c.Rank() == 0 {
				return runtime.SendData(ctx, c, 1, 0, x)
			}
			_, err := runtime.RecvData(ctx, c, 0, 0, x)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			begun, begin := context.WithCancel(t.Context())
			ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
				x, ended := allocated(t, c, int32(1-c.Rank())), make(chan error)
				if c.Rank() == 1 {
					require.NoError(t, exchange(ctx, c, datahandler.Slice[int32](x)))
					requireAll(t, 1, x)
					return nil
				}
				go func() { ended <- exchange(ctx, c, announced{datahandler.Slice[int32](x), begin}) }()
				<-begun.Done()
				runtime.Free(c, x)
				return <-ended
			})
		})
	}
}

type summer struct{ summed func([]int32) }

func (s *summer) Summed(_ context.Context, sums []int32) error {
	s.summed(sums)
	return nil
}

// On one rank the reduction is complete at once, and only its handler is pending.
func TestFreeSparesAReductionUntilItsHandler(t *testing.T) {
	for _, ranks := range []int{1, 3} {
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			src, dst, handled := allocated(t, c, 1), allocated(t, c, 0), false
			p, err := objgroup.New(ctx, c, "summers", &summer{func(sums []int32) {
				requireAll(t, int32(ranks), sums)
				requireFreed(t, c, sums)
				handled = true
			}})
			require.NoError(t, err)
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				defer runtime.Free(c, src)
				defer runtime.Free(c, dst)
				return objgroup.Allreduce(ctx, p, (*summer).Summed, dst, src, collective.Sum)
			}))
			require.True(t, handled)
			return nil
		})
	}
}
