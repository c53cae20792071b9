package runtime_test

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// ownRecord returns the caller's entry in the goroutine profile. No other may be taking one.
func ownRecord() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(record, "runtime_test.ownRecord") {
			return record
		}
	}
	return ""
}

type profiled struct{ record string }

func (p *profiled) Look(context.Context, int) error { p.record = ownRecord(); return nil }

func TestAProfileKnowsTheRankOfFunctionsAndHandlers(t *testing.T) {
	for rank := range 2 {
		label := fmt.Sprintf(`"rank":"%d"`, rank)
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			group, err := objgroup.New(ctx, c, "profiled", &profiled{})
			require.NoError(t, err)
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				if c.Rank() == rank {
					return nil
				}
				return objgroup.Send(ctx, group, rank, (*profiled).Look, 0)
			}))
			if c.Rank() == rank {
				require.Contains(t, group.Local().record, label, "a handler")
				require.Contains(t, ownRecord(), label, "the rank's function")
			}
			return c.Go(ctx, func(_ context.Context, c *runtime.Comm) error {
				if c.Rank() == rank {
					require.Contains(t, ownRecord(), label, "a background function")
				}
				return nil
			}).Wait()
		})
	}
}
