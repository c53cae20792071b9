package profile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSampledTimesAddUp(t *testing.T) {
	r := New(1)
	row, now, spent, samples := r.Unsited("call", "site"), time.Duration(0), time.Duration(0), 0
	const calls = 1_000_000
	for i := range calls {
		took := time.Duration(20 + 60*(i%2)) // which a fixed stride would get wrong
		row.Count, now, spent = row.Count+1, now+took+50, spent+took
		if !row.Skips() {
			row.Sample(took, now)
			samples++
		}
	}
	require.InEpsilon(t, spent, r.Report().Tallies[0].Busy, 0.06)
	require.Less(t, samples, calls/100)
}

func TestCallsThatComeSeldomAreAllTimed(t *testing.T) {
	row := New(1).Unsited("call", "site")
	for i := range time.Duration(100) {
		require.False(t, row.Skips())
		row.Sample(i, (i+1)*samplePeriod)
	}
	require.Equal(t, time.Duration(4950), row.Busy)
}

func TestARowNamesFewAlgorithms(t *testing.T) {
	var row Row
	for _, name := range []string{"a", "b", "a", "", "c", "d", "e", "f"} {
		row.Ran(name)
	}
	require.Equal(t, []string{"a", "b", "c", "d", "..."}, row.Algorithms)
}
