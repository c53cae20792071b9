package codec

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStockNeverHandsOutMemoryTwice(t *testing.T) {
	var stock Stock
	var kept [][]byte
	content := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, SmallestStocked+8*(i%7/5)) }
	for i := range 100 {
		if kept = append(kept, stock.clone(content(i))); i%3 != 0 {
			stock.Refill()
			require.NotEmpty(t, stock.ready)
		}
		require.LessOrEqual(t, len(stock.ready), stockLimit)
	}
	for i, own := range kept {
		require.Equal(t, content(i), own)
	}
}
