package link

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPaceFollowsThePeersDistance(t *testing.T) {
	var p pace
	// streamed fills frames at the given plain time, and counts the later ones that stream.
	const later = 4 * (plainTrialEvery + 1)
	streamed := func(plain float64) (n int) {
		for i := range 2 * later {
			stream, took := p.streams(), plain
			if stream {
				took = 40
			}
			if i%50 == 49 {
				took *= 1000 // the rank lost its core
			}
			if p.record(stream, took); stream && i >= later {
				n++
			}
		}
		return n
	}
	require.LessOrEqual(t, streamed(40), 1, "near: a trial at most")
	require.Equal(t, later-4, streamed(170), "far: all but the trials")
	require.LessOrEqual(t, streamed(40), 1, "near again")
}

func TestPaceSoonRecoversFromAFalseAlarm(t *testing.T) {
	p := pace{plain: 100, streamed: 40}
	require.True(t, p.streams())
	require.False(t, p.streams(), "the trial")
	p.record(false, 40)
	require.False(t, p.streams())
}
