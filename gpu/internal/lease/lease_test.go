package lease

import (
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func meet() (a, b *Desk) {
	watch := func(look func() bool) {
		for !look() {
			runtime.Gosched()
		}
	}
	a, b = NewDesk(new(Board), 0, watch), NewDesk(new(Board), 1, watch)
	a.Meet(1, b.board)
	b.Meet(0, a.board)
	return a, b
}

func TestOnlyDeathEndsTheWaitForABorrower(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("GPUs need Linux")
	}
	child := exec.Command("sleep", "60")
	require.NoError(t, child.Start())
	lender, borrower := meet()
	borrower.board.owner.id = uint64(child.Process.Pid)
	token, err := lender.Offer()
	require.NoError(t, err)
	_, held, _ := borrower.Borrow(0, token)
	require.True(t, held)

	spin := lender.watch
	lender.watch = func(look func() bool) {
		assert.False(t, look() || lender.Bereaved())
		assert.NoError(t, child.Process.Kill())
		spin(look) // it has yet to be reaped
	}
	lender.Withdraw(token)
	require.Error(t, child.Wait())
	require.True(t, lender.Bereaved())
	borrower.board.owner.namespace++ // where the number would mean another process
	require.False(t, lender.Bereaved())
}

func TestNothingIsHeldOnceWithdrawn(t *testing.T) {
	lender, borrower := meet()
	for range 50 {
		token, err := lender.Offer()
		require.NoError(t, err)
		var withdrawn atomic.Bool
		var racing sync.WaitGroup
		racing.Go(func() {
			for {
				held, ok, _ := borrower.Borrow(0, token)
				if !ok {
					return
				}
				assert.False(t, withdrawn.Load())
				borrower.Drop(held)
			}
		})
		lender.Withdraw(token)
		withdrawn.Store(true)
		racing.Wait()
	}
}

func TestSlotsAreReusedAndTokensAreNot(t *testing.T) {
	d, other := meet()
	var last Token
	for range Slots {
		last, _ = d.Offer()
	}
	_, err := d.Offer()
	require.ErrorContains(t, err, "32768 allocations and calls")
	d.Drop(last)
	next, err := d.Offer()
	require.NoError(t, err)
	require.True(t, other.Offers(0, next))
	require.False(t, other.Offers(0, last))
}
