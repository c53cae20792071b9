package runtime_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errPlanted = errors.New("planted failure")

// manyFrames is a count of int32 that no transport holds at once.
const manyFrames = 3_000_001

// ramp returns n elements that differ by seed and position.
func ramp(seed, n int) []int32 {
	s := make([]int32, n)
	for i := range s {
		s[i] = int32(seed*1_000_003 + i)
	}
	return s
}

// sumOf returns the sum over c of each rank's x.
func sumOf(t *testing.T, ctx context.Context, c *runtime.Comm, x int) int {
	t.Helper()
	sum := []int{x}
	require.NoError(t, collective.Allreduce(ctx, c, sum, sum, collective.Sum))
	return sum[0]
}

func recvOne(t *testing.T, ctx context.Context, c *runtime.Comm, from, tag int) (int, runtime.Status) {
	t.Helper()
	x := make([]int, 1)
	status, err := runtime.Recv(ctx, c, from, tag, x)
	require.NoError(t, err)
	return x[0], status
}
