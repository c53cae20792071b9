package objgroup_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/oracle"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// term is a rank's input to the reduction with the given number.
func term(number, rank, n int) []int64 {
	s := make([]int64, n)
	for i := range s {
		s[i] = int64(number)<<32 + int64((rank+1)*(i+1))
	}
	return s
}

// totalOf is the sum of all ranks' terms.
func totalOf(number, ranks, n int) []int64 {
	s := make([]int64, n)
	for i := range s {
		s[i] = int64(number*ranks)<<32 + int64(ranks*(ranks+1)/2*(i+1))
	}
	return s
}

func (a *actor) sum(ctx context.Context, number, n int, opts ...collective.Option) error {
	x := term(number, a.Comm().Rank(), n)
	return objgroup.Allreduce(ctx, a.Proxy, (*actor).Result, x, x, collective.Sum, opts...)
}

func requireResults(t *testing.T, want, got [][]int64) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		require.True(t, slices.Equal(want[i], got[i]), "result %d, of %d elements", i, len(want[i]))
	}
}

func TestAllreduceOnEveryAlgorithmCompletesInTheOrderStarted(t *testing.T) {
	algorithms := []collective.Algorithm{
		nil, collective.RecursiveDoubling, collective.Rabenseifner, collective.Ring, collective.Tree,
		collective.Circulant, schedule.Direct, schedule.Star,
	}
	for _, ranks := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 12} {
		lengths := []int{ranktest.Scale(150_001, 40_001) / ranks, 0, 2, 600}
		runActors(t, ranks, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			var want [][]int64
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				for _, algorithm := range algorithms {
					for _, n := range lengths {
						require.NoError(t, a.sum(ctx, len(want), n, collective.Using(algorithm)))
						want = append(want, totalOf(len(want), ranks, n))
					}
				}
				return nil
			}))
			requireResults(t, want, a.results)
			return nil
		})
	}
}

func TestReductionsMatchByGroupHandlerAndKeyInAnyOrder(t *testing.T) {
	const keys, streams = 25, 2 * 2 * 25
	length := func(number int) int { return []int{1, 3000, 2, 40, 20_000, 7, 300}[number%7] }
	for _, ranks := range []int{2, 3, 5} {
		runActors(t, ranks, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			groups := []*actor{a, newActor(t, ctx, c, "second")}
			handlers := []func(*actor, context.Context, []int64) error{(*actor).Result, (*actor).Other}
			random := rand.New(rand.NewPCG(uint64(c.Rank()), 2))
			got, want := make([][]int64, 2*streams), make([][]int64, 2*streams)
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				for lap := range 2 {
					for _, i := range random.Perm(streams) {
						number := lap*streams + i
						n := length(number)
						got[number], want[number] = make([]int64, n), totalOf(number, ranks, n)
						require.NoError(t, objgroup.Allreduce(ctx, groups[i/keys%2].Proxy, handlers[i/keys/2],
							got[number], term(number, c.Rank(), n), collective.Sum, collective.Key(uint64(i%keys))))
					}
				}
				return nil
			}))
			requireResults(t, want, got)
			for _, g := range groups {
				require.Equal(t, []int{2 * keys, 2 * keys}, []int{len(g.results), len(g.others)})
			}
			return nil
		})
	}
}

func TestHandlersStartReductions(t *testing.T) {
	const rounds = 200
	for _, ranks := range []int{1, 2, 5} {
		runActors(t, ranks, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			a.onNote = func(ctx context.Context, round int) error {
				return a.sum(ctx, round, 3, collective.Key(uint64(round%3)))
			}
			a.onResult = func(ctx context.Context, result []int64) error {
				round := len(a.results)
				require.Equal(t, totalOf(round-1, ranks, 3), result)
				switch {
				case round == rounds:
					return nil
				case c.Rank() == round%ranks: // this rank starts a message later
					return a.note(ctx, c.Rank(), round)
				default:
					return a.onNote(ctx, round)
				}
			}
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, (c.Rank()+1)%ranks, 0) }))
			require.Len(t, a.results, rounds)
			return nil
		})
	}
}

func TestReductionsAdvanceInAnyWaitAndEndInUntilOrRun(t *testing.T) {
	actors := make([]*actor, 3)
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		actors[c.Rank()] = a
		require.NoError(t, a.sum(ctx, 0, 100_000))
		if c.Rank() == 0 {
			require.NoError(t, c.Until(ctx, func() bool { return len(a.results) == 1 }))
		}
		require.NoError(t, collective.Barrier(ctx, c))
		return a.sum(ctx, 1, 5)
	})
	for _, a := range actors {
		requireResults(t, [][]int64{totalOf(0, 3, 100_000), totalOf(1, 3, 5)}, a.results)
	}
}

func TestReduceOnASubgroupReachesItsRootAlone(t *testing.T) {
	members := []int{5, 1, 3}
	ranktest.Run(t, 6, func(ctx context.Context, world *runtime.Comm) error {
		position := slices.Index(members, world.Rank())
		c, err := world.Split(ctx, min(position, 0), position)
		require.NoError(t, err)
		everyone := newActor(t, ctx, world, "everyone")
		if c == nil {
			return world.Epoch(ctx, func(ctx context.Context) error { return everyone.sum(ctx, 0, 1) })
		}
		a := newActor(t, ctx, c, "subgroup")
		require.NoError(t, world.Epoch(ctx, func(ctx context.Context) error {
			for root, n := range []int{2, 100_000, 0} {
				require.NoError(t, objgroup.Reduce(ctx, a.Proxy, (*actor).Result, make([]int64, n), term(root, position, n), collective.Sum, root))
			}
			require.NoError(t, a.note(ctx, (position+1)%3, world.Rank()))
			return everyone.sum(ctx, 0, 1)
		}))
		requireResults(t, [][]int64{totalOf(position, 3, []int{2, 100_000, 0}[position])}, a.results)
		require.Equal(t, []int{members[(position+2)%3]}, a.notes)
		requireResults(t, [][]int64{totalOf(0, 6, 1)}, everyone.results)
		return a.Destroy(ctx)
	})
}

// field has handlers for containers and floats.
type field struct{ calls int }

func (f *field) Viewed(context.Context, *datahandler.View[float32]) error { f.calls++; return nil }

func (f *field) Wrapped(context.Context, datahandler.Handler[float32]) error { f.calls++; return nil }

func (f *field) Floats(context.Context, []float32) error { f.calls++; return nil }

func TestReductionsOfFloatsGiveTheBlockingCallsBitsInAnyContainer(t *testing.T) {
	const ranks, n = 6, 20_000
	random := rand.New(rand.NewPCG(1, 2))
	all := make([][]float32, ranks)
	for i := range ranks * n {
		all[i/n] = append(all[i/n], float32(random.NormFloat64()))
	}
	subtract := func(a, b float32) float32 { return a - b } // shows the tree as well as the order
	sums := oracle.Reduce(all, nil, func(a, b float32) float32 { return a + b })
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		p, err := objgroup.New(ctx, c, "field", new(field))
		require.NoError(t, err)
		own, grid, differences, atRoot := all[c.Rank()], make([]float32, 2*n), make([]float32, n), make([]float32, n)
		matrix, err := datahandler.NewView(grid, datahandler.RowMajor, n, 2)
		require.NoError(t, err)
		column := matrix.Index(1, 1)
		column.Unpack(0, own)
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			require.NoError(t, objgroup.AllreduceData(ctx, p, (*field).Viewed, column, column, collective.Sum))
			require.NoError(t, objgroup.Allreduce(ctx, p, (*field).Floats, differences, own, collective.Func(subtract)))
			var dst, src datahandler.Handler[float32] = datahandler.Slice[float32](atRoot), datahandler.Slice[float32](own)
			return objgroup.ReduceData(ctx, p, (*field).Wrapped, dst, src, collective.Sum, 4)
		}))
		for i, sum := range sums {
			if grid[2*i] != 0 || grid[2*i+1] != sum {
				require.Equal(t, []float32{0, sum}, grid[2*i:][:2], "row %d", i)
			}
		}
		require.True(t, slices.Equal(oracle.Reduce(all, nil, subtract), differences))
		if c.Rank() == 4 {
			require.True(t, slices.Equal(sums, atRoot))
			p.Local().calls--
		}
		require.Equal(t, 2, p.Local().calls)
		return nil
	})
}
