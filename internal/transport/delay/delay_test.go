package delay_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/delay"
	"github.com/tutti/tutti/internal/transport/inproc"
)

// arrivals has ranks 1 and 2 send frames to rank 0, and returns whose it sees in turn.
func arrivals(t *testing.T, seed uint64) (senders []int) {
	const each = 12
	synctest.Test(t, func(t *testing.T) {
		ends := inproc.New(3)
		for number := range uint64(each) {
			for _, end := range ends[1:] {
				_, ok := end.Port(0).Reserve(0)
				require.True(t, ok)
				end.Port(0).Send(transport.Header{Count: number}, false)
			}
		}
		receiver, next := delay.Wrap(ends[0], seed, 0), [3]uint64{}
		for len(senders) < 2*each {
			before := len(senders)
			receiver.Drowse(false)
			for sender := 1; sender <= 2; sender++ {
				if f := receiver.Port(sender).Peek(); f != nil {
					require.Equal(t, next[sender], f.Count)
					next[sender]++
					senders = append(senders, sender)
					receiver.Port(sender).Release()
				}
			}
			if len(senders) == before {
				require.True(t, receiver.Sleep(time.Hour, nil), "the end of a delay wakes the rank")
			}
		}
	})
	return senders
}

func TestASeedDecidesTheOrderBetweenSendersAndKeepsThatOfEach(t *testing.T) {
	var orders [][]int
	for seed := range uint64(8) {
		order := arrivals(t, seed)
		require.Equal(t, order, arrivals(t, seed))
		require.False(t, slices.ContainsFunc(orders, func(other []int) bool { return slices.Equal(other, order) }))
		orders = append(orders, order)
	}
}
