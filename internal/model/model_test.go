package model

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/tutti/tutti/collective/schedule"
)

func predicted(t testing.TB, m Machine, j Job) Prediction {
	p, err := m.Predict(j)
	require.NoError(t, err)
	return p
}

func seconds(t testing.TB, m Machine, j Job) float64 { return predicted(t, m, j).Seconds }

func TestPlaysEqualLogGPsClosedForms(t *testing.T) {
	const p, logP = 16, 4
	for _, link := range []Link{{6, 2, 4, 0.5}, {6, 5, 1, 0.001}, {1, 0.25, 9, 0.125}} {
		for _, k := range []int{1, 1000} {
			// A message takes one, and a rank sends the next after spacing.
			L, o, g, G := link.Latency, link.Overhead, link.Gap, link.PerByte
			one, spacing := o+float64(k-1)*G+L+o, max(o, g+float64(k-1)*G)
			for ranksPerHost, m := range []Machine{{Within: link}, {Between: link}} {
				broadcast := func(a schedule.Algorithm, ranks int) float64 {
					return seconds(t, m, Job{Algorithm: a, Collective: schedule.Broadcast, Ranks: ranks, RanksPerHost: ranksPerHost, Bytes: k})
				}
				assert.InEpsilon(t, one, broadcast(schedule.Direct, 2), 1e-12, "one message")
				assert.InEpsilon(t, (p-1)*one, broadcast(schedule.Ring, p), 1e-12, "a chain")
				assert.InEpsilon(t, (p-2)*spacing+one, broadcast(schedule.Direct, p), 1e-12, "a flat tree")
				assert.InEpsilon(t, one+(logP-1)*max(one, spacing), broadcast(schedule.Tree, p), 1e-12, "a binomial tree")
				gather := Job{Algorithm: schedule.Direct, Collective: schedule.Gather, Ranks: p, RanksPerHost: ranksPerHost, Bytes: p * k}
				assert.InEpsilon(t, (p-2)*spacing+one, seconds(t, m, gather), 1e-12, "all to one")
			}
		}
	}
}

func TestPlaysGiveTheTextbookAllreduces(t *testing.T) {
	const p, logP, n = 16, 4, 64 << 10
	m := Typical()
	alpha, beta, gamma := m.Within.Latency-m.Within.PerByte, m.Within.PerByte, m.Compute
	for a, want := range map[schedule.Algorithm]float64{
		schedule.RecursiveDoubling: logP * (alpha + n*beta + n*gamma),
		schedule.Rabenseifner:      2*logP*alpha + (p-1.0)/p*n*(2*beta+gamma),
		schedule.Ring:              2*(p-1)*alpha + (p-1.0)/p*n*(2*beta+gamma),
		schedule.Tree:              logP * (2*alpha + 2*n*beta + n*gamma),
	} {
		got := predicted(t, m, Job{Algorithm: a, Ranks: p, Bytes: n, ElemSize: 4})
		assert.InEpsilon(t, m.Call+want, got.Seconds, 1e-9, a)
		assert.False(t, got.ClosedForm)
	}
}

func TestSegmentsFillAChainLikeAPipeline(t *testing.T) {
	const p, segment = 8, 2 << 20
	link := Link{Latency: 1e5, Overhead: 300, Gap: 1000, PerByte: 1}
	for _, segments := range []int{1, 5, 1000} { // of the last, most are not played
		j := Job{Algorithm: schedule.Ring, Collective: schedule.Broadcast, Ranks: p, RanksPerHost: 1, Bytes: segments * segment}
		got := predicted(t, Machine{Between: link}, j)
		assert.Equal(t, (p-1)*link.time(segment)+float64(segments-1)*link.holding(segment), got.Seconds)
		assert.Equal(t, []int64{int64(segments), int64(j.Bytes)}, []int64{got.Messages[0], got.Sent[0]})
		assert.Equal(t, (p-1)*link.time(float64(j.Bytes)), seconds(t, Machine{Between: link, Whole: true}, j))
	}
}

func TestTheBestRadixDependsOnLatencyOverOverhead(t *testing.T) {
	radix := func(k int, overhead float64) float64 {
		m := Machine{Between: Link{Latency: 20, Overhead: overhead}}
		return seconds(t, m, Job{Algorithm: schedule.Radix(k), Ranks: 256, RanksPerHost: 1, Bytes: 8})
	}
	assert.Equal(t, 8*(1+20+1.0), radix(2, 1))
	assert.Equal(t, 4*(3+20+1.0), radix(4, 1))
	assert.Less(t, radix(16, 1), radix(4, 1))
	assert.Less(t, radix(2, 40), radix(4, 40))
}

func TestLinksDependOnHosts(t *testing.T) {
	m := Machine{Within: Link{Latency: 1}, Between: Link{Latency: 100}}
	for ranksPerHost, want := range map[int]float64{0: 4, 1: 400, 4: 202, 16: 4, 99: 4} {
		j := Job{Algorithm: schedule.RecursiveDoubling, Collective: schedule.Barrier, Ranks: 16, RanksPerHost: ranksPerHost}
		assert.Equal(t, want, seconds(t, m, j), ranksPerHost)
	}
}

// perByte is a network in which a message of 1,001 bytes takes 1,000.
var perByte = Machine{Between: Link{PerByte: 1}}

func TestRanksOfAHostShareItsPorts(t *testing.T) {
	m, j := perByte, Job{Algorithm: schedule.RecursiveDoubling, Ranks: 16, RanksPerHost: 8, Bytes: 1001}
	for ports, want := range map[int]float64{1: 8000, 3: 3000, 8: 1000, 9: 1000} {
		m.Ports = ports
		assert.Equal(t, want, seconds(t, m, j), ports)
	}
	j.Algorithm = schedule.Hierarchical(schedule.Tree, schedule.RecursiveDoubling)
	assert.Equal(t, 1000.0, seconds(t, perByte, j))

	m.Ports, j = 3, Job{Algorithm: schedule.Radix(4), Ranks: 16, RanksPerHost: 1, Bytes: 1001}
	assert.Equal(t, []float64{6000, 2000}, []float64{seconds(t, perByte, j), seconds(t, m, j)})
}

func TestMessagesContendForLinks(t *testing.T) {
	j := Job{Algorithm: schedule.RecursiveDoubling, Ranks: 16, RanksPerHost: 1, Bytes: 1001}
	w, err := j.work()
	require.NoError(t, err)
	for _, c := range []struct {
		topology Topology
		// These are of each round. Load is the messages on the busiest link.
		hops, load [4]float64
	}{
		{Torus{2, 2, 2, 2}, [4]float64{1, 1, 1, 1}, [4]float64{1, 1, 1, 1}},
		{Torus{8, 2}, [4]float64{1, 2, 4, 1}, [4]float64{1, 2, 2, 1}},
		{Torus{32}, [4]float64{1, 2, 4, 8}, [4]float64{1, 2, 4, 8}},
		{FatTree{{4, 1}}, [4]float64{0, 0, 2, 2}, [4]float64{1, 1, 1, 1}},
		{FatTree{{4, 4}}, [4]float64{0, 0, 2, 2}, [4]float64{1, 1, 4, 4}},
		{FatTree{{4, 2}, {2, 2}}, [4]float64{0, 0, 2, 4}, [4]float64{1, 1, 2, 4}},
	} {
		m := perByte
		m.Topology = c.topology
		for round, want := range c.load {
			n, last := newNetwork(m, w), 0.0
			for rank := range int32(j.Ranks) {
				last = max(last, n.carry(0, rank, &message{bytes: 1001, to: rank ^ 1<<round}))
			}
			assert.Equal(t, 1000*want, last, "%v, round %d", c.topology, round)
		}
		// In a play, ranks that get through first begin their next round early.
		assert.InEpsilon(t, 1000*floats.Sum(c.load[:]), seconds(t, m, j), 0.3, c.topology)
		assert.Equal(t, floats.Sum(c.hops[:]), seconds(t, Machine{Topology: c.topology, Hop: 1}, j), c.topology)
	}
}

func TestARouteWrapsRoundATorus(t *testing.T) {
	var leaves []int32
	for _, trunk := range (Torus{5, 4}).route(nil, 0, 3+5*3) {
		leaves = append(leaves, trunk/4)
	}
	assert.Equal(t, []int32{0, 4, 3}, leaves)
}

func TestALateRankHoldsUpThoseThatNeedIt(t *testing.T) {
	m := Machine{Within: Link{Latency: 1}}
	late := func(a schedule.Algorithm, c schedule.Collective, arrivals Arrivals) float64 {
		return seconds(t, m, Job{Algorithm: a, Collective: c, Ranks: 8, Arrivals: arrivals})
	}
	assert.Equal(t, 103.0, late(schedule.RecursiveDoubling, schedule.Allreduce, Arrivals{Late: map[int]float64{5: 100}}))
	assert.Equal(t, 101.0, late(schedule.Tree, schedule.Reduce, Arrivals{Late: map[int]float64{4: 100}}))
	assert.Equal(t, 103.0, late(schedule.Tree, schedule.Reduce, Arrivals{Late: map[int]float64{7: 100}}))
	skew := Arrivals{Skew: 100}
	assert.InDelta(t, 80, skew.latest(8), 20)
	assert.Equal(t, skew.latest(8)+3, late(schedule.RecursiveDoubling, schedule.Allreduce, skew))
}

func TestASwitchReducesInOneRound(t *testing.T) {
	m := Machine{Between: Link{Latency: 100, Overhead: 10, PerByte: 1}, Hop: 1, Topology: FatTree{{32, 4}}}
	j := Job{Algorithm: Switch, Ranks: 4096, RanksPerHost: 1, Bytes: 1001}
	assert.Equal(t, 10+1000+100+2+10.0, seconds(t, m, j))
	j.RanksPerHost = 4
	assert.Equal(t, 10+4000+100+2+10.0, seconds(t, m, j))
	m.SwitchCompute, j.Algorithm = 2, schedule.Hierarchical(schedule.Tree, Switch)
	assert.Equal(t, 10+2002+100+2+10.0, seconds(t, m, j))

	m.Topology = Torus{32, 32}
	_, err := m.Predict(j)
	assert.ErrorContains(t, err, "a torus has no switch")
	assert.True(t, SitsOut(err))
}

func TestTheLargestJobs(t *testing.T) {
	m := Machine{Within: Link{Latency: 1}, Between: Link{Latency: 1}}
	ring := predicted(t, m, Job{Algorithm: schedule.Ring, Ranks: MaxRanks, RanksPerHost: 8})
	assert.Equal(t, Prediction{Seconds: 2 * (MaxRanks - 1), ClosedForm: true}, ring)
	assert.Equal(t, 2.0, seconds(t, m, Job{Algorithm: schedule.Star, Ranks: MaxRanks}))
	twoLevels := predicted(t, m, Job{Algorithm: schedule.Hierarchical(schedule.Ring, schedule.Rabenseifner), Ranks: MaxRanks, RanksPerHost: 1024})
	assert.Equal(t, Prediction{Seconds: 2*1023 + 2*6, ClosedForm: true}, twoLevels)
}

// own is a program's algorithm.
type own func(p schedule.Params) []schedule.Step

func (own) Name() string { return "own" }

func (a own) Schedule(p schedule.Params) (schedule.Schedule, error) {
	return schedule.Schedule{Steps: a(p)}, nil
}

var toDst = schedule.Place{Buffer: schedule.Dst}

func neighboursOnly(p schedule.Params) []schedule.Step {
	return []schedule.Step{{Peer: p.Rank ^ 1, Count: p.Count}, {Action: schedule.RecvRight, Peer: p.Rank ^ 1, Count: p.Count, To: toDst}}
}

// spoiled is recursive doubling, but for ranks 300 and 301, which no proof reaches.
func spoiled(spoil func([]schedule.Step) []schedule.Step) own {
	return func(p schedule.Params) []schedule.Step {
		s, _ := schedule.RecursiveDoubling.Schedule(p)
		if p.Rank/2 == 150 {
			return spoil(s.Steps)
		}
		return s.Steps
	}
}

func TestBadJobsNameTheCause(t *testing.T) {
	long := own(func(schedule.Params) []schedule.Step { return make([]schedule.Step, 1<<20) })
	hear := schedule.Step{Action: schedule.Recv, Peer: 0, To: toDst}
	for want, j := range map[string]Job{
		"needs an algorithm":     {Ranks: 2},
		"takes 1 to 65536":       {Algorithm: schedule.Ring, Ranks: MaxRanks + 1},
		"none may be negative":   {Algorithm: schedule.Ring, Ranks: 2, Bytes: -1},
		"not alltoallv":          {Algorithm: schedule.Direct, Collective: schedule.AlltoallV, Ranks: 2},
		"ring, alltoall: no sc":  {Algorithm: schedule.Ring, Collective: schedule.Alltoall, Ranks: 4096},
		"bruck, allreduce: no ":  {Algorithm: schedule.Bruck, Ranks: 4096},
		"late rank 2 is not":     {Algorithm: schedule.Ring, Ranks: 2, Arrivals: Arrivals{Late: map[int]float64{2: 1}}},
		"gets 2 of its 4 inputs": {Algorithm: own(neighboursOnly), Ranks: 4, Bytes: 8},
		"2 of its 256 inputs":    {Algorithm: own(neighboursOnly), Ranks: 4096, Bytes: 8},
		"peer 3 is not":          {Algorithm: own(neighboursOnly), Ranks: 3},
		"peer 301 is not":        {Algorithm: own(neighboursOnly), Ranks: 301},
		"rank 0 never sends":     {Algorithm: spoiled(func(s []schedule.Step) []schedule.Step { return append(s, hear) }), Ranks: 512},
		"never receives 1":       {Algorithm: spoiled(func(s []schedule.Step) []schedule.Step { return append(s, s[0]) }), Ranks: 512},
		"deadlock":               {Algorithm: spoiled(func(s []schedule.Step) []schedule.Step { return append(s[1:], s[0]) }), Ranks: 512},
		"and no closed form":     {Algorithm: long, Ranks: 256},
	} {
		_, err := Typical().Predict(j)
		assert.ErrorContains(t, err, want)
	}
	for _, c := range []struct {
		want string
		m    Machine
	}{
		{"finite and not negative", Machine{Compute: -1}},
		{"finite and not negative", Machine{Hop: math.NaN()}},
		{"finite and not negative", Machine{Within: Link{Gap: math.Inf(1)}}},
		{"65 ports", Machine{Ports: 65}},
		{"5 hosts do not fit in a torus of 4", Machine{Topology: Torus{2, 2}}},
		{"2 to 1024 hosts along", Machine{Topology: Torus{8, 0}}},
		{"at least 1", Machine{Topology: FatTree{{4, 0.5}}}},
	} {
		_, err := c.m.Predict(Job{Algorithm: schedule.Ring, Ranks: 5, RanksPerHost: 1})
		assert.ErrorContains(t, err, c.want)
	}
}

// These are the jobs that take longest to answer.
func BenchmarkPredict(b *testing.B) {
	for _, ranks := range []int{4096, MaxRanks} {
		for _, j := range []Job{
			{Algorithm: schedule.Rabenseifner},
			{Algorithm: schedule.Circulant, RanksPerHost: 128},
			{Algorithm: schedule.Hierarchical(schedule.Direct, schedule.Rabenseifner), RanksPerHost: 8},
		} {
			j.Ranks, j.Bytes, j.ElemSize = ranks, 16<<20, 4
			b.Run(fmt.Sprintf("%d/%v/%d", ranks, j.Algorithm, j.RanksPerHost), func(b *testing.B) {
				for b.Loop() {
					predicted(b, Typical(), j)
				}
			})
		}
	}
}
