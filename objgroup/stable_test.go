package objgroup_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func TestStableSumKeepsWhatSumLoses(t *testing.T) {
	ranktest.RunOnHosts(t, []int{0, 0, 1}, func(ctx context.Context, c *runtime.Comm) error {
		solvers, err := objgroup.New(ctx, c, "solver", &solver{})
		require.NoError(t, err)
		x := []float64{1e16, 1, -1e16, 1e16}[c.Rank():][:2]
		require.NoError(t, objgroup.Allreduce(ctx, solvers, (*solver).Summed, x, x, collective.StableSum))
		require.NoError(t, c.Until(ctx, func() bool { return solvers.Local().total != nil }))
		require.Equal(t, []float64{1, 1}, solvers.Local().total)
		return nil
	})
}
