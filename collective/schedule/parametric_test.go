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

func TestEveryRadix(t *testing.T) {
	for _, k := range []int{2, 3, 5, 6, 8, 16, 1 << 62} {
		for size := 1; size <= suite.Pick(70, 19); size++ {
			p := Params{Size: size, Count: 3}
			report := proved(t, Radix(k), p)
			require.True(t, report.RankOrder)
			require.Empty(t, report.Divergence)
			if k&(k-1) == 0 {
				requireTree(t, canonical(rankNames(size)), report, p)
			}
			if k == 2 {
				require.Equal(t, proved(t, RecursiveDoubling, p), report)
			}
		}
	}
	assert.Equal(t, Cost{Messages: 27 * 6, Elements: 27 * 6, Rounds: 3}, proved(t, Radix(3), Params{Size: 27, Count: 1}).Cost)
	assert.Equal(t, Cost{Messages: 15 * 6, Elements: 15 * 6, Rounds: 2}, proved(t, Radix(5), Params{Size: 15, Count: 1}).Cost)
}

func TestTheDoubleTreeIsNCCLs(t *testing.T) {
	parents := func(node func(rank, size int) (edge, []edge), size int) (all []int) {
		for rank := range size {
			parent, _ := node(rank, size)
			all = append(all, parent.peer)
		}
		return all
	}
	assert.Equal(t, []int{-1, 2, 4, 2, 8, 6, 4, 6, 0, 10, 8, 10}, parents(binaryNode, 12))
	assert.Equal(t, []int{1, 3, 1, 11, 5, 7, 5, 3, 9, 7, 9, -1}, parents(twinNode, 12))
	assert.Equal(t, []int{9, -1, 3, 5, 3, 9, 7, 5, 7, 1, 11, 0, 11}, parents(twinNode, 13))
}

func TestTheDoubleTreeSpreadsItsBytes(t *testing.T) {
	const count = 1 << 18
	for size := 2; size <= suite.Pick(40, 14); size++ {
		report := proved(t, DoubleTree(4), Params{Size: size, Count: count, ElemSize: 4})
		require.Equal(t, 4*4*(size-1), report.Messages)
		for _, r := range report.Ranks {
			require.LessOrEqual(t, r.Elements, 2*count, "%d ranks", size)
		}
	}
}

// own is a program's algorithm that runs a built-in one.
type own struct {
	Algorithm
	name string
	// only, unless nil, says what it has a schedule for.
	only func(Params) bool
}

func (a own) Name() string { return a.name }

func (a own) Schedule(p Params) (Schedule, error) {
	if a.only != nil && !a.only(p) {
		return Schedule{}, ErrUnsupported
	}
	return a.Algorithm.Schedule(p)
}

type tiled struct {
	Algorithm
	k, s int
}

func (a tiled) Name() string { return fmt.Sprintf("tiled(k=%d,S=%d)", a.k, a.s) }

func (a tiled) With(parameter string, value int) (Algorithm, error) {
	switch parameter {
	case "k":
		a.k = value
	case "S":
		a.s = value
	}
	return a, nil
}

var ownNames = []Algorithm{tiled{k: 1, s: 1}, own{name: "swing/bw"}, own{name: "c++"}, own{name: "radix(k=4,s=2)"}}

func TestNamesWithParameters(t *testing.T) {
	for name, want := range map[string]string{
		"radix": "radix(k=4,s=2)", " Radix( K = 08 )": "radix(k=8)", "double-tree": "double-tree(chunks=8)",
		"radix(k=2)+radix(k=3)": "radix(k=2)+radix(k=3)", "tiled(s=3)": "tiled(k=1,S=3)", "tiled(S=3, k=-2)": "tiled(k=-2,S=3)",
		"direct+Swing/BW": "direct+swing/bw", "c+++c++": "c+++c++", "radix(k=4, s=2)": "radix(k=4,s=2)",
	} {
		a, err := ByName(name, ownNames...)
		require.NoError(t, err)
		assert.Equal(t, want, a.Name())
	}
	for name, want := range map[string]string{
		"radix(k=1)": "at least 2", "tree+radix(k=1)": "at least 2", "radix(j=2)": `no parameter "j"`, "radix(k=2": "closing parenthesis",
		"radix(4)": `"4" is not a parameter and a whole number`, "radix(k=2,K=3)": "k is given twice", "ring(k=2)": "unknown algorithm",
		"double-tree(chunks=0)": "from 1 to 1024", "tiled(x=2)": "does not show x=2",
	} {
		_, err := ByName(name, ownNames...)
		assert.ErrorContains(t, err, want, name)
	}
	_, err := Hierarchical(Tree, Radix(0)).Schedule(Params{Size: 2})
	assert.ErrorContains(t, err, "at least 2")
}

func FuzzByName(f *testing.F) {
	f.Add("tiled(k=2,s=3)+radix(k=8)")
	f.Fuzz(func(t *testing.T, name string) {
		if a, err := ByName(name, ownNames...); err == nil {
			again, err := ByName(a.Name(), ownNames...)
			require.NoError(t, err)
			require.Equal(t, a.Name(), again.Name())
		}
	})
}

func TestAProgramsAlgorithmInsideAHierarchy(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, inner := range []Algorithm{Tree, Ring, Direct, Rabenseifner, DoubleTree(8)} {
		mine := own{inner, "mine", nil}
		for _, a := range []Algorithm{Hierarchical(mine, Tree), Hierarchical(Direct, mine), Hierarchical(mine, mine)} {
			for i := range suite.Pick(40, 6) {
				hosts := randomHosts(random)
				if i%2 == 0 {
					hosts = [][]int{{0, 0, 1, 1, 2, 2}, {0, 1, 0, 1, 0, 1}, {0, 1, 2}}[i/2%3]
				}
				count := []int{0, 1, 7, 700_001}[random.IntN(4)]
				for _, c := range []Collective{Allreduce, Reduce, ReduceScatter, Broadcast, Allgather, Barrier} {
					p := Params{Collective: c, Size: len(hosts), Root: random.IntN(len(hosts)), Count: count, ElemSize: 4, Hosts: hosts}
					report, err := Check(a, p)
					if err != nil && (!serves(inner, c) || i%2 == 1 && (c == ReduceScatter || c == Allgather)) {
						require.ErrorIs(t, err, ErrUnsupported)
						continue
					}
					require.NoError(t, err, "%v inside, hosts %v", inner, hosts)
					if c.Reduces() && slices.Contains(canonicalAlgorithms, inner) {
						requireTree(t, twoLevelTree(hosts), report, p)
						require.Equal(t, slices.IsSorted(hosts), report.RankOrder)
					}
				}
			}
		}
	}
}

func TestNothingStandsInForAProgramsAlgorithm(t *testing.T) {
	pairs := own{RecursiveDoubling, "pairs", func(p Params) bool { return p.Collective == Allreduce && p.Size == 2 }}
	p := Params{Size: 4, Count: 8, Hosts: []int{0, 0, 1, 1}}
	assert.Equal(t, proved(t, Hierarchical(Direct, RecursiveDoubling), p).Cost, proved(t, Hierarchical(Direct, pairs), p).Cost)
	assert.Equal(t, 2*2+2+2, proved(t, Hierarchical(pairs, pairs), p).Messages)

	p = Params{Size: 6, Count: 8, Hosts: []int{0, 0, 1, 1, 1, 2}}
	for p.Rank = range p.Size {
		for _, a := range []Algorithm{Hierarchical(Tree, pairs), Hierarchical(pairs, Tree)} {
			_, err := a.Schedule(p)
			require.ErrorIs(t, err, ErrUnsupported)
			require.ErrorContains(t, err, "allreduce of 8 elements by pairs among 3 ranks")
		}
	}
}
