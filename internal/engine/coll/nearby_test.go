package coll_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/runtime"
)

// The allreduce is long enough for a hierarchy, and too short to be done in memory.
func TestWhereRanksRunChangesNoResult(t *testing.T) {
	const ranks, n = 12, 3001
	results := func(cacheOf func(rank int) int) (floats [ranks][]float32, messages int64) {
		m := roomy
		m.AnyCrowded = false
		for rank := range ranks {
			m.Places = append(m.Places, machine.Place{Cache: uint16(cacheOf(rank))})
		}
		play(t, ranks, m, func(ctx context.Context, c *runtime.Comm) error {
			random, own := rand.New(rand.NewPCG(uint64(c.Rank()), 0)), make([]float32, 20*n)
			for i := range own {
				own[i] = float32(random.NormFloat64())
			}
			floats[c.Rank()] = own
			if c.Rank() == 3 {
				defer func() { messages = (*engine.Comm)(c).Traffic().Messages }()
			}
			word := []int64{value(c.Rank(), 0)}
			return errors.Join(
				collective.Allreduce(ctx, c, own[:n], own[:n], collective.Sum), collective.Reduce(ctx, c, own, own, collective.Sum, 7),
				allreduce(n)(ctx, c), allreduce(3)(ctx, c), collective.Barrier(ctx, c),
				collective.Broadcast(ctx, c, word, 5), check(word, func(int) int64 { return value(5, 0) }))
		})
		return floats, messages
	}
	want, flat := results(func(int) int { return 0 })
	for _, cacheOf := range []func(int) int{func(rank int) int { return 1 + rank/4 }, func(rank int) int { return 1 + rank%2 }} {
		got, messages := results(cacheOf)
		require.True(t, slices.EqualFunc(want[:], got[:], slices.Equal))
		require.Less(t, messages, flat)
	}
}
