package diagnose

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// blockers returns, for each rank that can never go on, the like ranks that it waits for.
// If roomy is set, every message is accepted.
func (j *job) blockers(roomy bool) map[int][]int {
	live := map[int]bool{}
	for {
		stuck, before := map[int][]int{}, len(live)
		for rank, waits := range j.waits {
			for _, w := range waits {
				awaited := w.Awaited(rank)
				dead := slices.DeleteFunc(slices.Clone(awaited), func(other int) bool { return live[other] })
				if len(dead) == len(awaited) && (!roomy || w.Rooms == nil) {
					stuck[rank] = append(stuck[rank], dead...)
				}
			}
			if stuck[rank] == nil {
				live[rank] = true
			}
		}
		if len(live) == before {
			return stuck
		}
	}
}

func reaches(edges map[int][]int, from, to int) bool {
	seen := []int{from}
	for i := 0; i < len(seen); i++ {
		for _, next := range edges[seen[i]] {
			if !slices.Contains(seen, next) {
				seen = append(seen, next)
			}
		}
	}
	return slices.Contains(seen, to)
}

func TestSomeRankInsistsIfAndOnlyIfAMessageIsInACycle(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(600) {
		ranks, wild := 2+int(seed%7), seed%3 == 0
		j := newJob(ranks, seed)
		j.late = j.random.Float64() / 2
		for range 1 + j.random.IntN(2*ranks) {
			rank := j.random.IntN(ranks)
			other := (rank + 1 + j.random.IntN(ranks-1)) % ranks
			choices := []Wait{sendTo(other), sendTo(other), recvFrom(other)}
			if wild {
				choices = append(choices, recvAny(), recvAny())
			}
			j.wait(rank, choices[j.random.IntN(len(choices))])
		}
		edges, cycle := j.blockers(false), false
		for rank, waits := range j.waits {
			for _, w := range waits {
				cycle = cycle || w.Rooms != nil && reaches(edges, w.Rooms[0].Rank, rank)
			}
		}
		j.run(40*time.Millisecond, 50*time.Microsecond)
		for _, insist := range j.insists {
			require.True(t, reaches(edges, insist[1], insist[0]), "seed %d: %v is in no cycle of %v", seed, insist, edges)
		}
		// Behind a receive from any member, a deadlock that no room would end can hide a cycle.
		if !wild || len(j.blockers(true)) == 0 {
			require.Equal(t, cycle, len(j.insists) > 0, "seed %d: %v", seed, edges)
			outcomes[cycle]++
		}
	}
	require.Greater(t, min(outcomes[false], outcomes[true]), 100)
}

func TestEdgesThatNeverCoexistedMakeNoCycle(t *testing.T) {
	j := newJob(2, 1)
	j.wait(0, sendTo(1))
	j.wait(1, recvFrom(0))
	for j.now < 20*time.Millisecond {
		j.waits[1][0].Serial++ // one short wait after another
		j.run(j.now, 100*time.Microsecond)
	}
	require.Empty(t, j.insists)
	j.run(time.Second, 100*time.Microsecond)
	require.Equal(t, [][2]int{{0, 1}}, j.insists)
}

func TestALongRingTakesFewQuestions(t *testing.T) {
	const ranks = 256
	j := newJob(ranks, 1)
	j.ring()
	j.run(time.Second, 2*time.Microsecond)
	require.Len(t, j.insists, 1)
	require.Less(t, j.questions, ranks*ranks/8)
}

func TestTheLongestAnswerFitsInAFrame(t *testing.T) {
	const first = 1 << 20
	for _, perWait := range []int{1, 10, 1000} {
		waits := make([]Wait, 2*edgesLimit/perWait)
		for i := range waits {
			waits[i] = Wait{Serial: math.MaxUint64, Doubtful: true}
			for k := range perWait {
				waits[i].Rooms = append(waits[i].Rooms, Room{Rank: first + i*perWait + k})
			}
		}
		a := Answer{Serial: math.MaxUint64, Edges: Edges(waits, 0, 2*first)}
		require.NotEmpty(t, a.Edges)
		payload := wire.Encode(a)
		require.LessOrEqual(t, len(payload), transport.MaxPayload)
		got, err := wire.Decode[Answer](payload, 2*first)
		require.NoError(t, err)
		require.Equal(t, a, got)
		_, err = wire.Decode[Answer](payload, first)
		require.ErrorContains(t, err, "outside the job")
	}
}
