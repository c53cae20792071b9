package commons

import (
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRanksThatMeetShareOneValue(t *testing.T) {
	var c Commons
	made := 0
	for round := 1; round <= 2; round++ {
		got := make([]int, 8)
		var ranks sync.WaitGroup
		for rank := range got {
			ranks.Go(func() { got[rank] = Meet(&c, 7, len(got), func() int { made++; return made }) })
		}
		ranks.Wait()
		require.Equal(t, slices.Repeat([]int{round}, len(got)), got)
		require.Empty(t, c.meetings)
	}
}

func TestACauseLastsUntilItIsWithdrawn(t *testing.T) {
	var c Commons
	first, second := c.Deposit(io.EOF), c.Deposit(io.ErrClosedPipe)
	require.NoError(t, c.Cause(0))
	require.Same(t, io.EOF, c.Cause(first))
	c.Withdraw(first)
	require.NoError(t, c.Cause(first))
	require.Same(t, io.ErrClosedPipe, c.Cause(second))
}
