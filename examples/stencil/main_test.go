package main

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// simulate returns the last checkpoint, and what the program says.
func simulate(t *testing.T, ranks int, c config) (file []byte, says string) {
	var out strings.Builder
	ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error { return run(ctx, world, c, &out) })
	file, err := os.ReadFile(c.checkpoint(c.steps))
	require.NoError(t, err)
	return file, out.String()
}

// A cube of 2 leaves ranks without cells. The tests in test/ have NumPy check the values.
func TestAnyNumberOfRanksAndARestartGiveTheSameBytes(t *testing.T) {
	for _, n := range []int{2, 11} {
		want, _ := simulate(t, 1, config{n: n, steps: 5, every: 5, dir: t.TempDir()})
		for _, ranks := range []int{8, 27} {
			got, _ := simulate(t, ranks, config{n: n, steps: 5, every: 5, dir: t.TempDir()})
			assert.Equal(t, want, got, "%d cells on %d ranks", n, ranks)
		}

		dir := t.TempDir()
		early, _ := simulate(t, 8, config{n: n, steps: 3, every: 2, dir: dir})
		assert.NotEqual(t, want, early)
		got, says := simulate(t, 5, config{n: n, steps: 5, every: 2, dir: dir})
		assert.Equal(t, want, got)
		assert.Contains(t, says, "on 5 ranks, from step 3 to 5")
	}
}
