package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHistoryRecallsTheLatestRuns(t *testing.T) {
	random, kind := rand.New(rand.NewPCG(5, 6)), new(shape)
	var h history
	var all []signature
	const runs = 3 * retiredLimit
	for run := range runs {
		for range 1 + random.IntN(4) {
			all = append(all, signature{kind, run})
			h.add(all[len(all)-1])
		}
	}
	for i, want := range all {
		if want.count < runs-1-retiredLimit {
			want = signature{}
		}
		require.Equal(t, want, h.back(uint64(len(all)-1-i)), "call %d", i)
	}
}
