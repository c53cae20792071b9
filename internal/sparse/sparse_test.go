package sparse

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTableBehavesLikeAnArray(t *testing.T) {
	const ranks = 5*pageSize + 1
	table, plain := Make[int](ranks), make([]*int, ranks)
	for _, rank := range []int{ranks - 1, pageSize, 0, 7, pageSize - 1} {
		plain[rank] = new(rank)
		table.Set(rank, plain[rank])
	}
	table.Set(7, nil)
	plain[7] = nil
	for rank, want := range plain {
		require.Same(t, want, table.Get(rank))
	}
	require.Nil(t, table.pages[2], "reading makes no page")

	var seen []int
	for rank, record := range table.All() {
		require.Equal(t, rank, *record)
		if seen = append(seen, rank); rank == pageSize {
			break
		}
	}
	require.Equal(t, []int{0, pageSize - 1, pageSize}, seen)
}
