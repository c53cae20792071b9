package collective_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/oracle"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

var layouts = [][]int{
	{0, 1}, {0, 1, 2}, {0, 0, 1, 1}, {0, 1, 1, 2, 2, 2}, {0, 0, 0, 0, 0, 1}, {0, 1, 0, 1, 0}, {0, 1, 2, 2, 1, 3, 0, 4, 2},
}

func eachLayout(t *testing.T, test func(t *testing.T, hosts []int)) {
	for _, hosts := range layouts {
		t.Run(fmt.Sprint(hosts), func(t *testing.T) {
			t.Parallel()
			test(t, hosts)
		})
	}
}

func TestFloatsFollowTheTreeOfHostsAtEveryLength(t *testing.T) {
	eachLayout(t, func(t *testing.T, hosts []int) {
		lengths := []int{1, 7, 1025, 16 << 10, 16<<10 + 1, ranktest.Scale(512<<10+3, 40_000)}
		all := inputs(len(hosts), slices.Max(lengths), drawFloat32)
		nested, flat := oracle.Reduce(all, hosts, add), oracle.Reduce(all, nil, add)
		ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
			require.Equal(t, hosts, c.Hosts())
			for _, n := range lengths {
				requireReductions(t, ctx, c, collective.Sum, all[c.Rank()], nested, n)
			}
			// A Func must see rank order, which interleaved hosts would break.
			want := nested
			if !slices.IsSorted(hosts) {
				want = flat
			}
			for _, n := range []int{5, 20_000} {
				requireReductions(t, ctx, c, collective.Func(add[float32]), all[c.Rank()], want, n)
				x := slices.Clone(all[c.Rank()][:n])
				require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(collective.Rabenseifner)))
				requireSame(t, flat[:n], x, "a named algorithm ignores hosts")
			}
			return nil
		})
	})
}

func TestEveryCollectiveAcrossHosts(t *testing.T) {
	eachLayout(t, func(t *testing.T, hosts []int) {
		for _, kind := range regular {
			for _, count := range []int{0, 3, ranktest.Scale(9000, 600)} {
				tr := trial{kind, len(hosts), (count + 1) % len(hosts), count}
				all, want := tr.expect()
				ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
					for _, inPlace := range []bool{false, true} {
						dst, src := tr.buffers(c.Rank(), all[c.Rank()], inPlace)
						if require.NoError(t, tr.call(ctx, c, dst, src, collective.Option{})); want[c.Rank()] != nil {
							requireSame(t, want[c.Rank()], dst, tr, inPlace)
						}
					}
					return collective.Barrier(ctx, c)
				})
			}
		}
	})
}

func TestASplitByHostAndASplitAcrossThem(t *testing.T) {
	hosts := []int{0, 1, 1, 2, 0, 1}
	ranktest.RunOnHosts(t, hosts, func(ctx context.Context, world *runtime.Comm) error {
		host, err := world.SplitByHost(ctx)
		require.NoError(t, err)
		all, _, err := collective.AllgatherV(ctx, host, nil, []int{world.Rank()})
		require.NoError(t, err)
		require.Equal(t, [][]int{{0, 4}, {1, 2, 5}, {3}}[hosts[world.Rank()]], all)

		reversed, err := world.Split(ctx, 0, -world.Rank())
		require.NoError(t, err)
		require.Equal(t, []int{0, 1, 2, 0, 0, 1}, reversed.Hosts())
		x := spans(reversed.Rank(), reversed.Rank(), 0, 3)
		require.NoError(t, collective.Allreduce(ctx, reversed, x, x, joinSpans))
		require.Equal(t, spans(0, 5, 0, 3), x)
		return nil
	})
}

func TestRanksThatDisagreeAcrossHostsGetAnError(t *testing.T) {
	eachLayout(t, func(t *testing.T, hosts []int) {
		for odd := range hosts {
			err := ranktest.TryOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
				n := 100_000
				if c.Rank() == odd {
					n = 10
				}
				return allreduceOf[int32](n, collective.Sum)(ctx, c)
			})
			ranktest.RequireError(t, err, runtime.ErrMismatch, fmt.Sprintf("rank %d called Allreduce(10 of int32", odd))
		}
	})
}

// unnamed is a program's own algorithm.
type unnamed struct{ collective.Algorithm }

func (unnamed) Name() string { return "unnamed" }

func TestAUsersAlgorithmRunsInsideAHierarchy(t *testing.T) {
	eachLayout(t, func(t *testing.T, hosts []int) {
		own, lengths := unnamed{collective.Rabenseifner}, []int{3, ranktest.Scale(300_001, 9000)}
		all := inputs(len(hosts), slices.Max(lengths), drawFloat32)
		want := oracle.Reduce(all, hosts, add)
		ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
			for _, a := range []collective.Algorithm{schedule.Hierarchical(own, own), schedule.Hierarchical(schedule.Direct, own)} {
				for _, n := range lengths {
					x := slices.Clone(all[c.Rank()][:n])
					require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(a)))
					requireSame(t, want[:n], x, a.Name())
				}
			}
			return nil
		})
	})
}
