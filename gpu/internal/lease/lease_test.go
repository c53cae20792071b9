package lease

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNothingIsHeldOnceWithdrawn(t *testing.T) {
	lender, borrower := NewDesk(new(Board), 0), NewDesk(new(Board), 1)
	for range 50 {
		token, err := lender.Offer()
		require.NoError(t, err)
		var withdrawn atomic.Bool
		var racing sync.WaitGroup
		racing.Go(func() {
			for {
				held, ok, _ := borrower.Borrow(lender.board, token)
				if !ok {
					return
				}
				assert.False(t, withdrawn.Load())
				borrower.Drop(held)
			}
		})
		require.True(t, lender.Withdraw(token, borrower.board))
		withdrawn.Store(true)
		racing.Wait()
	}
}

func TestSlotsAreReusedAndTokensAreNot(t *testing.T) {
	d := NewDesk(new(Board), 0)
	var last Token
	for range Slots {
		last, _ = d.Offer()
	}
	_, err := d.Offer()
	require.ErrorContains(t, err, "32768 allocations and calls")
	d.Drop(last)
	next, err := d.Offer()
	require.NoError(t, err)
	require.True(t, d.board.Offers(next))
	require.False(t, d.board.Offers(last))
}
