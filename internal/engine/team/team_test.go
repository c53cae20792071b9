package team

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheWorldIsInOrderOfRank(t *testing.T) {
	world := World([]int{0, 0, 1, 2, 2})
	require.Equal(t, []int{0, 1, 2, 3, 4}, world.Members())
	require.Equal(t, 3, world.HostCount())
	require.True(t, world.HostsInOrder())
	require.True(t, world.Has(4))
	require.Equal(t, []int{3, 4}, world.Neighbours(4))
}

func TestASubteamNumbersRanksAndHostsAfresh(t *testing.T) {
	sub := World([]int{0, 0, 1, 2, 2}).Sub([]int{4, 1, 3})
	require.Equal(t, 3, sub.Size())
	require.Equal(t, []int{0, 1, 0}, sub.Hosts())
	require.False(t, sub.HostsInOrder())
	require.Equal(t, []int{4, 3}, sub.Neighbours(2))
	require.Equal(t, []int{4, 3}, sub.Without(1))
	require.Equal(t, []int{4, 1, 3}, sub.Members())
	require.False(t, sub.Has(0))
	position, member := sub.Position(3)
	require.True(t, member)
	require.Equal(t, 2, position)
}
