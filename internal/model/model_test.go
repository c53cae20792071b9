package model

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
)

func predicted(t testing.TB, m Machine, j Job) Prediction {
	p, err := m.Predict(j)
	require.NoError(t, err)
	return p
}

func TestPlaysGiveTheTextbookTimes(t *testing.T) {
	const p, logP, n = 16, 4, 1 << 20
	m := Typical()
	alpha, beta, gamma := m.Within.Latency, m.Within.PerByte, m.Compute
	for a, want := range map[schedule.Algorithm]float64{
		schedule.RecursiveDoubling: logP * (alpha + n*beta + n*gamma),
		schedule.Rabenseifner:      2*logP*alpha + (p-1.0)/p*n*(2*beta+gamma),
		schedule.Ring:              2*(p-1)*alpha + (p-1.0)/p*n*(2*beta+gamma),
		schedule.Tree:              logP * (2*alpha + 2*n*beta + n*gamma),
		schedule.Star:              (p - 1) * (2*alpha + 2*n*beta + n*gamma),
	} {
		got := predicted(t, m, Job{Algorithm: a, Ranks: p, Bytes: n, ElemSize: 4})
		assert.InEpsilon(t, m.Call+want, got.Seconds, 1e-9, a)
		assert.False(t, got.ClosedForm)
	}
}

func TestLinksDependOnHosts(t *testing.T) {
	m := Machine{Within: Link{Latency: 1}, Between: Link{Latency: 100}}
	for ranksPerHost, want := range map[int]float64{0: 4, 1: 400, 4: 202, 16: 4, 99: 4} {
		j := Job{Algorithm: schedule.RecursiveDoubling, Collective: schedule.Barrier, Ranks: 16, RanksPerHost: ranksPerHost}
		assert.Equal(t, want, predicted(t, m, j).Seconds, ranksPerHost)
	}
}

func TestRanksOfAHostShareItsLink(t *testing.T) {
	m := Machine{Between: Link{PerByte: 1}}
	j := Job{Algorithm: schedule.RecursiveDoubling, Ranks: 16, RanksPerHost: 8, Bytes: 1000}
	assert.Equal(t, 8000.0, predicted(t, m, j).Seconds)
	j.Algorithm = schedule.Hierarchical(schedule.Direct, schedule.RecursiveDoubling)
	assert.Equal(t, 1000.0, predicted(t, m, j).Seconds)
}

// requireNearPlay compares a closed form with the play, for every collective that
// has both, on empty and on long vectors.
func requireNearPlay(t *testing.T, a schedule.Algorithm, ranks, ranksPerHost int, factor float64, form func(Job) (cost, error)) {
	compared := 0
	for c := schedule.Allreduce; c <= schedule.Alltoall; c++ {
		for _, bytes := range []int{0, ranks * ranks << 10} {
			j, err := Job{a, c, ranks, ranksPerHost, bytes, 4}.normalised()
			require.NoError(t, err)
			play, playErr := played(j)
			closed, err := form(j)
			if errors.Is(playErr, schedule.ErrUnsupported) || errors.Is(err, errTooLong) {
				continue
			}
			require.NoError(t, errors.Join(playErr, err))
			ratio := closed.seconds(Typical()) / play.seconds(Typical())
			require.LessOrEqual(t, max(ratio, 1/ratio), factor, "%+v", j)
			compared++
		}
	}
	require.Positive(t, compared)
}

// The factors are those that docs/algorithms.md states.
func TestClosedFormsAgreeWithTheirSchedules(t *testing.T) {
	flat := func(j Job) (cost, error) {
		if stages := quadraticStages(j); stages != nil {
			return sequence(stages), nil
		}
		return cost{}, errTooLong
	}
	for _, layout := range []struct {
		ranks, ranksPerHost int
		direct, hierarchy   float64
	}{
		{64, 0, 1.02, 1.1}, {64, 1, 1.02, 1.1},
		{64, 8, 2, 1.1}, {48, 0, 2, 1.1}, {48, 12, 2, 1.1},
		{51, 7, 2, 4}, {33, 32, 2, 4},
	} {
		requireNearPlay(t, schedule.Ring, layout.ranks, layout.ranksPerHost, 1.01, flat)
		requireNearPlay(t, schedule.Bruck, layout.ranks, layout.ranksPerHost, 1.01, flat)
		requireNearPlay(t, schedule.Direct, layout.ranks, layout.ranksPerHost, layout.direct, flat)
		requireNearPlay(t, schedule.Mesh, layout.ranks, layout.ranksPerHost, 2, flat)
		for _, name := range []string{"direct+rabenseifner", "ring+ring", "tree+direct", "star+ring", "circulant+circulant"} {
			a, err := schedule.ByName(name)
			require.NoError(t, err)
			requireNearPlay(t, a, layout.ranks, layout.ranksPerHost, layout.hierarchy, staged)
		}
	}
}

func TestTheLargestJobs(t *testing.T) {
	m := Machine{Within: Link{Latency: 1}, Between: Link{Latency: 1}}
	ring := predicted(t, m, Job{Algorithm: schedule.Ring, Ranks: MaxRanks, RanksPerHost: 8})
	assert.Equal(t, Prediction{2 * (MaxRanks - 1), true}, ring)
	star := predicted(t, m, Job{Algorithm: schedule.Star, Ranks: MaxRanks})
	assert.Equal(t, Prediction{2 * (MaxRanks - 1), false}, star)
	twoLevels := predicted(t, m, Job{Algorithm: schedule.Hierarchical(schedule.Ring, schedule.Rabenseifner), Ranks: MaxRanks, RanksPerHost: 1024})
	assert.Equal(t, Prediction{2*1023 + 2*6, true}, twoLevels)
}

// repeated has every rank take one step many times.
type repeated struct {
	step  schedule.Step
	times int
}

func (repeated) Name() string { return "repeated" }

func (r repeated) Schedule(schedule.Params) (s schedule.Schedule, _ error) {
	for range r.times {
		s.Steps = append(s.Steps, r.step)
	}
	return s, nil
}

func TestBadJobsNameTheCause(t *testing.T) {
	for want, j := range map[string]Job{
		"needs an algorithm":    {Ranks: 2},
		"takes 1 to 65536":      {Algorithm: schedule.Ring, Ranks: MaxRanks + 1},
		"none may be negative":  {Algorithm: schedule.Ring, Ranks: 2, Bytes: -1},
		"not alltoallv":         {Algorithm: schedule.Direct, Collective: schedule.AlltoallV, Ranks: 2},
		"ring, alltoall: no sc": {Algorithm: schedule.Ring, Collective: schedule.Alltoall, Ranks: 4096},
		"bruck, allreduce: no ": {Algorithm: schedule.Bruck, Ranks: 4096},
		"no such peer":          {Algorithm: repeated{schedule.Step{Peer: 2}, 1}, Ranks: 2},
		"rank 0 waits for rank": {Algorithm: repeated{schedule.Step{Action: schedule.Recv, Peer: 1}, 1}, Ranks: 2},
		"and no closed form":    {Algorithm: repeated{schedule.Step{Action: schedule.Copy}, 1000}, Ranks: MaxRanks},
	} {
		_, err := Typical().Predict(j)
		assert.ErrorContains(t, err, want)
	}
	for _, bad := range []float64{-1, math.NaN(), math.Inf(1)} {
		_, err := Machine{Compute: bad}.Predict(Job{Algorithm: schedule.Ring, Ranks: 2})
		assert.ErrorContains(t, err, "finite and not negative")
	}
}

// These are the jobs that take longest to answer.
func BenchmarkPredict(b *testing.B) {
	for _, j := range []Job{
		{Algorithm: schedule.Rabenseifner},
		{Algorithm: schedule.Circulant, RanksPerHost: 128},
		{Algorithm: schedule.Hierarchical(schedule.Direct, schedule.Rabenseifner), RanksPerHost: 8},
		{Algorithm: schedule.Hierarchical(schedule.Direct, schedule.Rabenseifner), RanksPerHost: 12},
		{Algorithm: schedule.Hierarchical(schedule.Circulant, schedule.Circulant), RanksPerHost: MaxRanks - 1},
	} {
		j.Ranks, j.Bytes, j.ElemSize = MaxRanks, 16<<20, 4
		b.Run(fmt.Sprintf("%v/%d", j.Algorithm, j.RanksPerHost), func(b *testing.B) {
			for b.Loop() {
				predicted(b, Typical(), j)
			}
		})
	}
}
