package link

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPaceFollowsThePeersDistance(t *testing.T) {
	var p pace
	// streamed fills frames at the given plain time, and counts the later ones that stream.
	streamed := func(plain float64) (n int) {
		for i := range 4 * trialEvery {
			stream, took := p.streams(), plain
			if stream {
				took = 40
			}
			if i%50 == 49 {
				took *= 1000 // the rank lost its core
			}
			if p.record(stream, took); stream && i >= 2*trialEvery {
				n++
			}
		}
		return n
	}
	require.Equal(t, 2, streamed(40), "near: trials only")
	require.Equal(t, 2*trialEvery-2, streamed(170), "far: all but the trials")
	require.Equal(t, 2, streamed(40), "near again")
}
