package profile

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const us = time.Microsecond

// job plays ranks on clocks of their own.
type job struct {
	logs []Log
	now  []time.Duration
	// ahead is by how much each rank misreads the time.
	ahead []time.Duration
}

func newJob(ranks, limit int) *job {
	j := &job{make([]Log, ranks), make([]time.Duration, ranks), make([]time.Duration, ranks)}
	for rank := range j.logs {
		j.logs[rank].limit = limit
	}
	return j
}

// receive has a rank take what another sent at some time.
func (j *job) receive(rank, from int, sent time.Duration) {
	if arrival := sent + 1; arrival > j.now[rank] {
		j.logs[rank].Waited(from, j.now[rank]+j.ahead[rank], arrival+j.ahead[rank])
		j.now[rank] = arrival
	}
}

// allreduce is recursive doubling, after work that takes one rank longer.
func (j *job) allreduce(late int, work, delay time.Duration) {
	j.now[late] += delay
	sent := make([]time.Duration, len(j.now))
	for rank := range j.now {
		j.now[rank] += work
	}
	for bit := 1; bit < len(j.now); bit *= 2 {
		copy(sent, j.now)
		for rank := range j.now {
			j.receive(rank, rank^bit, sent[rank^bit])
		}
	}
	for rank := range j.now {
		j.logs[rank].Met(j.now[rank] + j.ahead[rank])
	}
}

// pipeline passes one item from each rank to the next.
func (j *job) pipeline(late int, work, delay time.Duration) {
	for rank := range j.now {
		if rank > 0 {
			j.receive(rank, rank-1, j.now[rank-1])
		}
		if j.now[rank] += work; rank == late {
			j.now[rank] += delay
		}
	}
}

// shares returns each rank's part of the blame, and then the mutual part.
func (j *job) shares(t *testing.T) (shares []float64) {
	var waits []Waits
	var waited time.Duration
	for _, l := range j.logs {
		require.Less(t, len(l.waits.Kept), l.limit)
		waits, waited = append(waits, l.waits), waited+sum(l.waits.Totals[:])
	}
	blame := Assign(waits)
	require.InEpsilon(t, waited, sum(blame.Caused)+blame.Mutual, 1e-3, "all waiting is accounted for")
	for _, caused := range append(blame.Caused, blame.Mutual) {
		shares = append(shares, float64(caused)/float64(waited))
	}
	return shares
}

func TestBlameReachesTheFirstCause(t *testing.T) {
	for name, step := range map[string]func(*job, int, time.Duration, time.Duration){"allreduce": (*job).allreduce, "pipeline": (*job).pipeline} {
		for _, steps := range []int{1000, 100_000} { // all waits are kept, or one in fifty
			for _, work := range []time.Duration{0, 30 * us, 300 * us} {
				j := newJob(8, mostWaits)
				for range steps {
					step(j, 3, work, 100*us)
				}
				require.Greater(t, j.shares(t)[3], 0.97, "%s, %d steps of %v", name, steps, work)
			}
		}
	}
}

func TestRanksThatAreLateInTurnShareTheBlame(t *testing.T) {
	for _, phase := range []int{1, 7, 20_000} {
		j := newJob(8, mostWaits)
		for step := range 40_000 {
			if step/phase%2 == 0 {
				j.allreduce(2, 50*us, 300*us)
			} else {
				j.allreduce(5, 50*us, 100*us)
			}
		}
		shares := j.shares(t)
		require.InDelta(t, 0.75, shares[2], 0.03, "phases of %d", phase)
		require.InDelta(t, 0.25, shares[5], 0.03, "phases of %d", phase)
	}
}

func TestOneLongStallSurvivesSampling(t *testing.T) {
	j := newJob(8, fewestWaits)
	for step := range 50_000 {
		if j.allreduce(1, 100*us, 2*us); step == 12_345 {
			j.allreduce(6, 0, 100*time.Millisecond)
		}
	}
	shares := j.shares(t)
	require.InDelta(t, 0.5, shares[1], 0.02)
	require.InDelta(t, 0.5, shares[6], 0.02)
}

func TestALongWaitPassesThroughManyShortOnes(t *testing.T) {
	j := newJob(3, fewestWaits)
	for range 50_000 {
		j.now[2] += 10 * us
		j.receive(1, 2, j.now[2])
	}
	j.receive(0, 1, j.now[1])
	require.Greater(t, j.shares(t)[2], 0.99)
}

func TestClocksMayDifferByLessThanTheWaits(t *testing.T) {
	j := newJob(8, mostWaits)
	for rank := range j.ahead {
		j.ahead[rank] = time.Duration(7-rank) * 2 * us
	}
	for range 100 {
		j.allreduce(3, 50*us, 500*us)
	}
	require.Greater(t, j.shares(t)[3], 0.95)
}

func TestRanksThatWaitForEachOtherBlameNobody(t *testing.T) {
	for _, ranks := range []int{2, 3} {
		j := newJob(ranks, mostWaits)
		for rank := range ranks {
			j.receive(rank, (rank+1)%ranks, time.Second)
		}
		require.InDelta(t, 1, j.shares(t)[ranks], 1e-6)
	}
}

func TestRanksThatComputeInTurnEachKeepTheirBlame(t *testing.T) {
	j := newJob(2, mostWaits)
	for range 100 {
		j.now[0] += 300 * us
		j.receive(1, 0, j.now[0])
		j.now[1] += 100 * us
		j.receive(0, 1, j.now[1])
	}
	require.InDelta(t, 0.75, j.shares(t)[0], 1e-3)
}

func TestThousandsOfRanksHaveAShortProfile(t *testing.T) {
	const ranks = 2048
	j := newJob(ranks, newLog(ranks).limit)
	for range 300 {
		j.allreduce(1234, 50*us, 100*us)
	}
	var s Summary
	for _, l := range j.logs {
		require.Less(t, len(l.waits.Kept), jobWaits/ranks)
		s.Add(Report{Tallies: []Tally{{Call: "Allreduce", Site: "main.go:1", Count: 300}}, Waits: l.waits})
	}
	text := s.Calls() + s.Causes()
	require.Regexp(t, `Allreduce +300 .* 2048 `, text)
	require.Regexp(t, `waited\nrank 1234 +(99\.\d|100\.0)%`, text)
	require.Contains(t, text, "2032 more")
	require.Less(t, strings.Count(text, "\n"), 25)
}
