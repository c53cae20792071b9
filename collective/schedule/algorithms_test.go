package schedule

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

func collectives() (all []Collective) {
	for c := Allreduce; c <= AlltoallV; c++ {
		all = append(all, c)
	}
	return all
}

func serves(a Algorithm, c Collective) bool {
	_, err := Check(a, Params{Collective: c, Size: 1})
	return !errors.Is(err, ErrUnsupported)
}

func proved(t require.TestingT, a Algorithm, p Params) Report {
	report, err := Check(a, p)
	require.NoError(t, err, "root %d, hosts %v", p.Root, p.Hosts)
	return report
}

// canonical writes the canonical tree over operands, from its definition.
func canonical(operands []string) string {
	join := func(level []string, pairs int) (next []string) {
		for i := range pairs {
			next = append(next, "("+level[2*i]+"+"+level[2*i+1]+")")
		}
		return append(next, level[2*pairs:]...)
	}
	level := join(operands, len(operands)-1<<floorLog(len(operands)))
	for len(level) > 1 {
		level = join(level, len(level)/2)
	}
	return level[0]
}

func rankNames(size int) (names []string) {
	for rank := range size {
		names = append(names, fmt.Sprint(rank))
	}
	return names
}

func floorLog(n int) int { return bits.Len(uint(n)) - 1 }

func ceilLog(n int) int { return bits.Len(uint(n - 1)) }

func requireTree(t require.TestingT, want string, report Report, p Params) {
	for rank, r := range report.Ranks {
		if p.Count > 0 && (p.Collective != Reduce || rank == p.Root) && r.Tree != want {
			require.Equal(t, want, r.Tree, "rank %d of %+v", rank, p)
		}
	}
}

var canonicalAlgorithms = []Algorithm{RecursiveDoubling, Rabenseifner, Tree, Direct, Star, Mesh, Radix(4)}

// requireAllreduceCost holds a report to the formulas in docs/algorithms.md.
func requireAllreduceCost(t *testing.T, a Algorithm, p, c int, got Cost) {
	l := floorLog(p)
	q := 1 << l
	r := p - q
	want := Cost{Messages: 2 * (p - 1), Elements: 2 * c * (p - 1), Rounds: 2 * min(1, p-1)}
	switch a {
	case RecursiveDoubling:
		want = Cost{Messages: q*l + 2*r, Elements: c * (q*l + 2*r), Rounds: min(max(got.Rounds, l), l+2*min(r, 1))}
	case Rabenseifner:
		want.Messages, want.Rounds = 2*q*l+2*r, min(max(got.Rounds, 2*l), 2*l+2*min(r, 1))
	case Tree:
		want.Rounds = min(max(got.Rounds, l+min(l, 1)), 2*ceilLog(p))
	case Ring:
		want.Messages, want.Rounds = 2*p*(p-1), 2*(p-1)
	case Mesh:
		want = Cost{Messages: p * (p - 1), Elements: c * p * (p - 1), Rounds: min(1, p-1)}
	case Direct:
		want.Messages = 2 * p * (p - 1)
	case Radix(4):
		messages, rounds := q*(3*(l/2)+l%2)+2*r, (l+1)/2
		if p == 3 {
			messages, r = 6, 0
		}
		want = Cost{Messages: messages, Elements: c * messages, Rounds: min(max(got.Rounds, rounds), rounds+2*min(r, 1))}
	case DoubleTree(8):
		chunks := min(max(4*c/(64<<10), 1), 8)
		want.Messages, want.Rounds = 4*chunks*(p-1), min(got.Rounds, 2*ceilLog(p)+chunks-1)
	case Circulant:
		want.Messages, want.Rounds = 2*p*ceilLog(p)+2*(p-1-ceilLog(p)), 2*ceilLog(p)
	}
	require.Equal(t, want, got, "%d ranks, %d elements", p, c)
}

func TestAllreduceOnUpTo130Ranks(t *testing.T) {
	for _, a := range Builtin() {
		if !serves(a, Allreduce) {
			continue
		}
		t.Run(a.Name(), func(t *testing.T) {
			t.Parallel()
			for size := 1; size <= suite.Pick(130, 20); size++ {
				counts := []int{0, 1, 2, size - 1, 1000*size + 3}
				if (a == Ring || a == Direct || a == Mesh || a == Circulant) && size > 33 {
					// Checking these grows with the square of the size: take turns.
					counts = counts[size%len(counts):][:1]
				}
				for _, count := range counts {
					p := Params{Size: size, Count: count, ElemSize: 4}
					report := proved(t, a, p)
					requireAllreduceCost(t, a, size, count, report.Cost)
					if slices.Contains(canonicalAlgorithms, a) {
						require.True(t, report.RankOrder)
						requireTree(t, canonical(rankNames(size)), report, p)
					}
				}
			}
		})
	}
}

func TestEveryCollectiveFromEveryRoot(t *testing.T) {
	for _, a := range Builtin() {
		t.Run(a.Name(), func(t *testing.T) {
			t.Parallel()
			for _, c := range collectives() {
				if !serves(a, c) {
					continue
				}
				for size := 1; size <= suite.Pick(19, 9); size++ {
					checkRootsAndCounts(t, a, c, size)
				}
			}
		})
	}
}

func checkRootsAndCounts(t *testing.T, a Algorithm, c Collective, size int) {
	roots := 1
	if c.Rooted() {
		roots = size
	}
	for root := range roots {
		for _, count := range []int{0, 1, 5, 100_003} {
			p := Params{Collective: c, Size: size, Root: root, Count: count, ElemSize: 8}
			report := proved(t, a, p)
			if c <= ReduceScatter && slices.Contains(canonicalAlgorithms, a) {
				require.True(t, report.RankOrder)
				requireTree(t, canonical(rankNames(size)), report, p)
			}
		}
	}
}

func TestWhatEachAlgorithmServes(t *testing.T) {
	want := map[Algorithm]string{
		RecursiveDoubling: "[allreduce reduce reduce-scatter scan exclusive-scan barrier broadcast allgather allgatherv]",
		Rabenseifner:      "[allreduce reduce reduce-scatter broadcast allgather allgatherv]",
		Ring:              "[allreduce reduce reduce-scatter broadcast allgather allgatherv]",
		Tree:              "[allreduce reduce reduce-scatter barrier broadcast allgather gather scatter allgatherv]",
		Star:              "[allreduce reduce reduce-scatter barrier broadcast allgather gather scatter allgatherv]",
		Mesh:              "[allreduce reduce reduce-scatter barrier broadcast allgather gather scatter allgatherv]",
		Circulant:         "[allreduce reduce-scatter barrier allgather allgatherv]",
		Bruck:             "[alltoall]",
		Radix(4):          "[allreduce barrier]",
		DoubleTree(8):     "[allreduce]",
		Direct:            fmt.Sprintf("%v", collectives()),

		Hierarchical(Tree, Ring): "[allreduce reduce reduce-scatter barrier broadcast allgather]",
	}
	for a, list := range want {
		assert.Equal(t, list, fmt.Sprintf("%v", slices.DeleteFunc(collectives(), func(c Collective) bool { return !serves(a, c) })), a)
	}
}

func TestScansAssociateAlike(t *testing.T) {
	for _, c := range []Collective{Scan, ExclusiveScan} {
		for size := 2; size <= 34; size++ {
			p := Params{Collective: c, Size: size, Count: 2*size + 1}
			doubling, direct := proved(t, RecursiveDoubling, p), proved(t, Direct, p)
			require.True(t, doubling.RankOrder && direct.RankOrder)
			for rank := 1; rank < size; rank++ {
				require.NotEmpty(t, doubling.Ranks[rank].Tree)
				require.Equal(t, doubling.Ranks[rank].Tree, direct.Ranks[rank].Tree)
			}
		}
	}
}

func TestBroadcastsDeliverEachElementOnce(t *testing.T) {
	for _, a := range []Algorithm{Rabenseifner, Ring, Tree, Direct} {
		for size := 1; size <= 20; size++ {
			report := proved(t, a, Params{Collective: Broadcast, Size: size, Root: size / 3, Count: 1001})
			require.Equal(t, 1001*(size-1), report.Elements, a)
		}
	}
}

func TestTwoRanksNeedNoWork(t *testing.T) {
	for _, a := range Builtin() {
		if serves(a, Allreduce) {
			for _, r := range proved(t, a, Params{Size: 2, Count: 1000}).Ranks {
				assert.Zero(t, r.Work, a)
				assert.False(t, slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Action == Copy }), a)
			}
		}
	}
}

// The figures are those of docs/algorithms.md, for 1 MiB of float32.
func TestDirectScalesToManyCores(t *testing.T) {
	type figures struct{ synchronisations, messages, sent, copied, combined, work int }
	const elemSize, kib = 4, 1 << 10
	for size, want := range map[int]figures{
		8:   {2, 14, 1792 * kib, 1280 * kib, 896 * kib, 384 * kib},
		64:  {2, 126, 2016 * kib, 1504 * kib, 1008 * kib, 96 * kib},
		128: {2, 254, 2032 * kib, 1520 * kib, 1016 * kib, 56 * kib},
	} {
		for _, r := range proved(t, Direct, Params{Size: size, Count: kib * kib / elemSize, ElemSize: elemSize}).Ranks {
			got := figures{synchronisations: r.Rounds, messages: r.Messages, sent: r.Elements * elemSize, work: r.Work * elemSize}
			for _, s := range r.Steps {
				switch s.Action {
				case Recv, Copy:
					got.copied += s.Count * elemSize
				case RecvLeft, RecvRight, Combine:
					got.combined += s.Count * elemSize
				}
			}
			require.Equal(t, want, got, "%d ranks", size)
		}
	}
}

// A schedule that took time or memory in proportion to this size would not end.
func TestLogarithmicSchedulesOnABillionRanks(t *testing.T) {
	const size = 1<<30 + 12345
	for _, a := range []Algorithm{RecursiveDoubling, Rabenseifner, Tree, Circulant, Radix(4), DoubleTree(8)} {
		for _, c := range collectives()[:AllgatherV] {
			if serves(a, c) {
				s, err := a.Schedule(Params{Collective: c, Rank: 4096, Size: size, Root: 7, Count: 3})
				require.NoError(t, err)
				assert.LessOrEqual(t, len(s.Steps), 8*ceilLog(size), "%v %v", a, c)
			}
		}
	}
}

func TestLongSharesBeginOnCacheLines(t *testing.T) {
	for _, a := range []Algorithm{Rabenseifner, Ring, Direct} {
		for _, r := range proved(t, a, Params{Size: 6, Count: 100_003, ElemSize: 4}).Ranks {
			for _, s := range r.Steps {
				if s.To.Buffer == Dst {
					require.Zero(t, s.To.Offset*4%64, "%v: %v", a, s)
				}
			}
		}
	}
}

func TestHalvesAreEvenWithFewerElementsThanRanks(t *testing.T) {
	for _, r := range proved(t, Rabenseifner, Params{Size: 64, Count: 16}).Ranks {
		require.Equal(t, 8, r.Steps[0].Count)
	}
}
