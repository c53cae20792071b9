//go:build linux

package gpu

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/gpu/internal/steps"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/gpufake"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/ranktest/suite"
	"github.com/tutti/tutti/runtime"
)

func installFake(t *testing.T, gpus int, apart bool) *gpufake.Machine {
	m := &gpufake.Machine{GPUs: gpus, Apart: apart, Kernels: map[string]func([]byte){
		"hold": func(parameter []byte) {
			word := *(**atomic.Uint32)(unsafe.Pointer(&parameter[0]))
			for began := time.Now(); word.Load() == 0 && time.Since(began) < 10*time.Second; {
				time.Sleep(time.Millisecond)
			}
		},
	}}
	gpufake.Install(t, m)
	return m
}

// asProcesses has goroutine ranks treat each other as processes.
func asProcesses(apart bool) Option { return func(c *config) { c.apart = apart } }

// TestOnFakeGPUs plays the scenarios of the real suite, on layouts that one card cannot give too.
func TestOnFakeGPUs(t *testing.T) {
	defer func(limit int) { steps.TransitLimit = limit }(steps.TransitLimit)
	steps.TransitLimit = 8 << 10
	layouts := []struct {
		gpus    []int
		apart   bool
		options []Option
		name    string
	}{
		{[]int{0}, false, []Option{Force(NCCL)}, "alone in NCCL"},
		{[]int{0, 0}, false, nil, "goroutines share"},
		{[]int{0, 1}, true, []Option{Force(Host)}, "through the host"},
		{[]int{0, 1, 2}, true, []Option{Threshold(0)}, "distinct"},
		{[]int{0, 1, 2, 3}, true, []Option{Threshold(64), Reproducible()}, "distinct and reproducible"},
		{[]int{0, 1, 0}, true, nil, "mixed"},
		{[]int{0, 1}, true, []Option{StreamOrdered()}, "distinct and ordered"},
		{[]int{0, 1, 0}, true, []Option{StreamOrdered()}, "mixed and ordered"},
		{[]int{0, 0, 0}, true, nil, "processes share"},
		{[]int{0}, false, nil, "alone"},
		{[]int{0}, false, []Option{StreamOrdered()}, "alone and ordered"},
		{[]int{0, 0}, false, []Option{StreamOrdered()}, "goroutines share, ordered"},
		{[]int{0, 0, 0}, true, []Option{StreamOrdered()}, "processes share, ordered"},
		{[]int{0, 1, 2, 3}, false, nil, "distinct, in one process"},
		{make([]int, 7), false, []Option{Reproducible()}, "many share"},
		{[]int{0, 1, 1, 2, 1}, true, []Option{Reproducible()}, "mixed and reproducible"},
	}
	for _, layout := range suite.Pick(layouts, layouts[:9]) {
		t.Run(layout.name, func(t *testing.T) {
			m := installFake(t, slices.Max(layout.gpus)+1, layout.apart)
			ranktest.Run(t, len(layout.gpus), func(ctx context.Context, world *runtime.Comm) error {
				return playAll(ctx, world, rig{
					T: t, usual: 48, large: 6 << 10,
					options: append([]Option{Ordinal(layout.gpus[world.Rank()]), asProcesses(layout.apart)}, layout.options...),
					pooled: func(r *rig, bytes int) (accel.Pointer, func()) {
						p, err := r.runner.GPU.Alloc(bytes)
						r.ok(err)
						m.Pool(p)
						return p, func() { r.ok(r.runner.GPU.Free(p)) }
					},
				}, scenarios)
			})
		})
	}
}

// TestOverlappingGroupsShareOneOrder would hang if ranks entered NCCL in different orders.
func TestOverlappingGroupsShareOneOrder(t *testing.T) {
	const ranks, rounds = 3, 20
	m := installFake(t, ranks, true)
	ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
		d, err := Open(ctx, world, Force(NCCL))
		require.NoError(t, err)
		defer d.Close()
		var requests []*runtime.Request
		for left := range ranks { // each pair of ranks
			c, err := world.Split(ctx, min((world.Rank()+ranks-left)%ranks, 1), 0)
			require.NoError(t, err)
			for salt := range rounds * (c.Size() - 1) {
				requests = append(requests, c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
					b, err := Upload(d, ramp(c.Rank(), 5, salt))
					if err == nil {
						err = sum(ctx, c, b)
					}
					if want := sumOfRamps(2, 5, salt)[4]; err == nil && b.At(4) != want {
						err = fmt.Errorf("the sum is %d, not %d", b.At(4), want)
					}
					return err
				}))
			}
		}
		for _, request := range requests {
			require.NoError(t, request.Wait())
		}
		return nil
	})
	require.Equal(t, ranks, m.Communicators())
}
