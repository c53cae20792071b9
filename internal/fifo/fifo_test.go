package fifo

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQueueBehavesLikeASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var plain []int
	for step := range 5000 {
		switch action := random.IntN(9); {
		case len(plain) == 0 || action < 3+step/300%2*3:
			q.Push(step)
			plain = append(plain, step)
		case action == 8:
			i := random.IntN(len(plain))
			q.Remove(i)
			plain = slices.Delete(plain, i, i+1)
		default:
			require.Equal(t, []int{plain[0], plain[len(plain)-1]}, []int{*q.Front(), *q.Back()})
			require.Equal(t, plain[0], q.Pop())
			plain = plain[1:]
		}
		require.True(t, q.Len() == len(plain) && slices.Equal(plain, q.All()), "step %d", step)
	}
}

func TestQueueKeepsLittleMemory(t *testing.T) {
	var q Queue[int]
	q.Push(0)
	for i := range 10 * keptItems {
		q.Push(i)
		q.Pop()
	}
	require.Less(t, cap(q.items), 16, "a queue that is never empty reuses its array")
	for i := range keptItems {
		q.Push(i)
	}
	for q.Len() > 0 {
		q.Pop()
	}
	require.Zero(t, cap(q.items), "a burst leaves nothing behind")
}

func TestRecentEvictsTheOldest(t *testing.T) {
	var r Recent[int]
	for i := range 3 * Remembered {
		evicted, ok := r.Add(i)
		require.Equal(t, i >= Remembered, ok)
		require.Equal(t, max(i-Remembered, 0), evicted)
		require.Equal(t, min(i+1, Remembered), r.Len())
		for _, age := range []int{0, r.Len() / 2, r.Len() - 1} {
			require.Equal(t, i-age, r.Back(age))
		}
	}
}
