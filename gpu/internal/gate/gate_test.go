package gate

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestACallHoldsNobodyUpUntilAllItsRanksHaveCome(t *testing.T) {
	g := newGate()
	early, whole := g.LineUp(Call{1, 1}, 2), g.LineUp(Call{2, 1}, 1)
	require.True(t, whole.Admitted())
	late := g.LineUp(Call{1, 1}, 2)
	require.False(t, early.Admitted())
	whole.Leave()
	require.True(t, early.Admitted())

	next := g.LineUp(Call{1, 2}, 1)
	early.Leave()
	require.False(t, next.Admitted())
	late.Leave()
	require.True(t, next.Admitted())
	next.Leave()

	g.LineUp(Call{1, 3}, 2).Leave() // gives up
	require.Empty(t, g.gathering)
	require.Empty(t, g.line)
}

func TestAnAllocationGoesBeforeLaterCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, passed := newGate(), make(chan func(), 1)
		first := g.LineUp(Call{1, 1}, 1)
		go func() { passed <- g.Pass() }()
		synctest.Wait()
		later := g.LineUp(Call{1, 2}, 1)
		require.Empty(t, passed)

		first.Leave()
		leave := <-passed
		g.Pass()() // another need not wait for it
		require.False(t, later.Admitted())
		leave()
		require.True(t, later.Admitted())
	})
}
