//go:build unix

package runtime_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkLongWait reports the share of a core that a rank uses while it waits
// for one that sleeps, from the second second on.
func BenchmarkLongWait(b *testing.B) {
	type wait = func(ctx context.Context, c *runtime.Comm, p objgroup.Proxy[tally]) error
	for name, wait := range map[string]wait{
		"Barrier": func(ctx context.Context, c *runtime.Comm, _ objgroup.Proxy[tally]) error { return barrier(ctx, c) },
		"Until": func(ctx context.Context, c *runtime.Comm, p objgroup.Proxy[tally]) error {
			require.NoError(b, objgroup.Send(ctx, p, 1-c.Rank(), (*tally).Count, 0))
			return c.Until(ctx, func() bool { return p.Local().calls > 0 })
		},
		"LocalEpoch": func(ctx context.Context, c *runtime.Comm, p objgroup.Proxy[tally]) error {
			return c.LocalEpoch(ctx, func(ctx context.Context) error { return objgroup.Send(ctx, p, 1, (*tally).Count, 0) })
		},
	} {
		b.Run(name, func(b *testing.B) {
			require.NoError(b, runtime.Run(b.Context(), func(ctx context.Context, c *runtime.Comm) error {
				p, err := objgroup.New(ctx, c, "tallies", new(tally))
				require.NoError(b, err)
				if c.Rank() == 1 {
					time.Sleep(time.Second)
					used, began := processorTime(b), time.Now()
					time.Sleep(time.Duration(b.N) * 3 * time.Second)
					b.ReportMetric(100*float64(processorTime(b)-used)/float64(time.Since(began)), "%core")
				}
				return wait(ctx, c, p)
			}, runtime.Ranks(2)))
		})
	}
}
