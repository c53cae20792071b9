package rebalance_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/loadfile"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/rebalance"
	"github.com/tutti/tutti/runtime"
)

func paths(stem string, ranks int) (all []string) {
	for rank := range ranks {
		all = append(all, fmt.Sprintf("%s.%d.json", stem, rank))
	}
	return all
}

func TestFilesAreWholeAfterEachPhase(t *testing.T) {
	hosts, stem := []int{0, 0, 1, 1, 1}, filepath.Join(t.TempDir(), "new", "loads")
	j := newJob(hosts)
	ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
		recorder := rebalance.NewRecorder(stem)
		for phase := range 3 {
			require.NoError(t, recorder.Record(ctx, c, j.tasks[c.Rank()], j.edges[c.Rank()]))
			got, err := loadfile.Read(paths(stem, c.Size()), phase)
			require.NoError(t, err)
			require.Equal(t, j.problem, got.Problem)
			require.Len(t, got.Phases, phase+1)
			require.NoError(t, collective.Barrier(ctx, c))
		}
		return nil
	})
}

func TestOneRankCannotWrite(t *testing.T) {
	stem := filepath.Join(t.TempDir(), "loads")
	files := paths(stem, 3)
	require.NoError(t, os.Mkdir(files[1], 0o777))
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		recorder := rebalance.NewRecorder(stem)
		require.ErrorContains(t, recorder.Record(ctx, c, []rebalance.Task{{Load: 1}, {ID: 1}}, nil), "loads.1.json")
		if c.Rank() == 1 {
			require.NoError(t, os.Remove(files[1]))
		}
		return recorder.Record(ctx, c, []rebalance.Task{{ID: uint64(c.Rank()), Load: 2}}, nil)
	})
	got, err := loadfile.Read(files, loadfile.First)
	require.NoError(t, err)
	require.Equal(t, []int{0}, got.Phases)
	require.Equal(t, []float64{2, 2, 2}, got.Problem.Loads(nil))
}
