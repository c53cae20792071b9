package collective_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inputs returns a vector for each rank, differing by rank and element.
func inputs[T any](ranks, n int, draw func(*rand.Rand) T) [][]T {
	all := make([][]T, ranks)
	for rank := range all {
		random := rand.New(rand.NewPCG(uint64(rank), uint64(n)))
		all[rank] = make([]T, n)
		for i := range all[rank] {
			all[rank][i] = draw(random)
		}
	}
	return all
}

// drawFloat32 spans magnitudes, so that the order of additions shows.
func drawFloat32(r *rand.Rand) float32 { return (r.Float32() - 0.5) * float32(int(1)<<r.IntN(20)) }

func add[T float32 | float64 | int32 | int64](a, b T) T { return a + b }

// algorithms returns nil, for the automatic choice, and all that serve kind.
func algorithms(kind schedule.Collective) []collective.Algorithm {
	all := []collective.Algorithm{nil}
	for _, a := range schedule.Builtin() {
		one := []int{1}
		if _, err := a.Schedule(schedule.Params{Collective: kind, Size: 1, SendCounts: one, RecvCounts: one}); !errors.Is(err, schedule.ErrUnsupported) {
			all = append(all, a)
		}
	}
	return all
}

// requireSame is require.Equal without printing, or reflecting on, long slices.
func requireSame[T comparable](t *testing.T, want, got []T, context ...any) {
	t.Helper()
	if slices.Equal(want, got) {
		return
	}
	require.Len(t, got, len(want), context)
	for i := range want {
		require.Equal(t, want[i], got[i], "element %d of %d; %v", i, len(want), context)
	}
}

func nameOf(a collective.Algorithm) string {
	if a == nil {
		return "automatic"
	}
	return a.Name()
}
