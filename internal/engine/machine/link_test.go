package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSwitchPointsFollowTheLatency(t *testing.T) {
	points := func(latency time.Duration) [4]int {
		l := LinkOf(latency)
		return [4]int{l.Short() >> 10, l.DirectFrom() >> 10, l.OneRound() >> 10, l.Chunk() >> 10}
	}
	require.Equal(t, [4]int{16, 64, 128, 512}, points(0))
	require.Equal(t, [4]int{64, 64, 128, 512}, points(1500*time.Nanosecond))
	require.Equal(t, [4]int{64, 256, 512, 512}, points(6*time.Microsecond))
	require.Equal(t, [4]int{64, 512, 1024, 512}, points(time.Hour))
}
