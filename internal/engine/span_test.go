package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
)

func TestReadLogFindsWhatAPlainSearchDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var log readLog
	for i := range 10 * readGroup {
		log.add(spanOf(schedule.Place{Buffer: schedule.Buffer(i / 300 % 3), Offset: 4*i + random.IntN(9)}, random.IntN(9)))
		written := spanOf(schedule.Place{Buffer: schedule.Buffer(random.IntN(3)), Offset: random.IntN(4*i + 1)}, random.IntN(9))
		least := random.IntN(i/2 + 1)
		want := least
		for j, read := range log.reads {
			if read.meets(written) {
				want = max(want, j+1)
			}
		}
		require.Equal(t, want, log.through(written, least), "after read %d", i)
	}
}
