package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

func randomHosts(random *rand.Rand) []int {
	hosts, limit, seen := make([]int, 1+random.IntN(20)), 1+random.IntN(9), 0
	for rank := range hosts {
		hosts[rank] = min(random.IntN(limit), seen)
		seen = max(seen, hosts[rank]+1)
	}
	if random.IntN(2) == 0 {
		slices.Sort(hosts)
	}
	return hosts
}

func twoLevelTree(hosts []int) string {
	members := make([][]string, slices.Max(hosts)+1)
	for rank, host := range hosts {
		members[host] = append(members[host], fmt.Sprint(rank))
	}
	var sums []string
	for _, ranks := range members {
		sums = append(sums, canonical(ranks))
	}
	return canonical(sums)
}

func TestHierarchiesOnRandomHosts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, within := range Builtin() {
		for _, between := range Builtin() {
			a := Hierarchical(within, between)
			sameTree := slices.Contains(canonicalAlgorithms, within) && slices.Contains(canonicalAlgorithms, between)
			for range suite.Pick(25, 4) {
				hosts := randomHosts(random)
				count := []int{0, 1, 2, 7, 10_007}[random.IntN(5)]
				for _, c := range []Collective{Allreduce, Reduce, ReduceScatter, Broadcast, Allgather, Barrier} {
					p := Params{Collective: c, Size: len(hosts), Root: random.IntN(len(hosts)), Count: count, ElemSize: 4, Hosts: hosts}
					report := proved(t, a, p)
					if sameTree && c.Reduces() {
						requireTree(t, twoLevelTree(hosts), report, p)
						require.Equal(t, slices.IsSorted(hosts), report.RankOrder)
					}
				}
			}
		}
	}
}

// crossing returns how many elements each rank sends to other hosts.
func crossing(report Report, hosts []int) (sent []int, total int) {
	sent = make([]int, len(hosts))
	for rank, r := range report.Ranks {
		for _, s := range r.Steps {
			if s.Action == Send && hosts[s.Peer] != hosts[rank] {
				sent[rank] += s.Count
				total += s.Count
			}
		}
	}
	return sent, total
}

var unequalHosts = []int{0, 1, 2, 1, 2, 2, 3, 3, 3, 3, 3}

func TestDataCrossesBetweenHostsOnce(t *testing.T) {
	const count, others = 600, 3
	size := len(unequalHosts)
	for _, within := range []Algorithm{Tree, Direct} {
		for c, want := range map[Collective]int{
			Broadcast: others * count, Allgather: others * size * count, Allreduce: 2 * others * count,
		} {
			p := Params{Collective: c, Size: size, Root: 4, Count: count, Hosts: unequalHosts}
			_, total := crossing(proved(t, Hierarchical(within, Rabenseifner), p), unequalHosts)
			assert.Equal(t, want, total, "%v within, %v", within, c)
		}
	}
}

func TestWhoCarriesBetweenHosts(t *testing.T) {
	p := Params{Size: len(unequalHosts), Count: 600, Hosts: unequalHosts}
	sent, _ := crossing(proved(t, Hierarchical(Star, RecursiveDoubling), p), unequalHosts)
	assert.Equal(t, []int{1200, 1200, 1200, 0, 0, 0, 1200, 0, 0, 0, 0}, sent)

	report := proved(t, Hierarchical(Direct, RecursiveDoubling), p)
	sent, _ = crossing(report, unequalHosts)
	assert.Equal(t, []int{1200, 480, 240, 720, 480, 480, 240, 240, 240, 240, 240}, sent)
	assert.Equal(t, 4, report.Rounds, "the lanes of a small host must run side by side")
}

func TestHierarchyGivesEachRankTheScheduleThatWasChecked(t *testing.T) {
	a := Hierarchical(Rabenseifner, Direct)
	p := Params{Collective: ReduceScatter, Size: len(unequalHosts), Count: 3, Hosts: unequalHosts}
	for rank, r := range proved(t, a, p).Ranks {
		p.Rank = rank
		s, err := a.Schedule(p)
		require.NoError(t, err)
		assert.Equal(t, r.Steps, s.Steps)
	}
}

func TestHierarchyRefusesBadArguments(t *testing.T) {
	_, err := Hierarchical(Tree, Tree).Schedule(Params{Size: 3, Hosts: []int{0, 2, 1}})
	require.ErrorContains(t, err, "rank 1 is on host 2")
	_, err = Hierarchical(Hierarchical(Tree, Tree), Ring).Schedule(Params{Size: 3})
	require.ErrorContains(t, err, "two flat algorithms")
}

func TestALongAllreduceWorksWithinAHostWhileAPartCrosses(t *testing.T) {
	const other = 2 // the leader of the other host
	overlaps := func(bytes int) bool {
		s, err := Hierarchical(Tree, RecursiveDoubling).Schedule(Params{Size: 4, Hosts: []int{0, 0, 1, 1}, Count: bytes / 4, ElemSize: 4})
		require.NoError(t, err)
		sent := slices.IndexFunc(s.Steps, func(s Step) bool { return s.Peer == other })
		require.Equal(t, Send, s.Steps[sent].Action)
		return s.Steps[sent+1].Peer == 1
	}
	assert.True(t, overlaps(1<<20))
	assert.False(t, overlaps(1<<20-4))
}
