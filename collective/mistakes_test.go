package collective_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func allreduceOf[T any](n int, op collective.Op, opts ...collective.Option) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error {
		x := make([]T, n)
		return collective.Allreduce(ctx, c, x, x, op, opts...)
	}
}

func TestDisagreementNamesTheRanksAndBothValues(t *testing.T) {
	type label int32
	sum := allreduceOf[int32](10, collective.Sum)
	for _, tc := range []struct {
		odd, usual ranktest.Main
		says       []string
	}{
		{sum, allreduceOf[int32](1_000_000, collective.Sum), []string{"length", "10 of int32", "1000000 of int32"}},
		{allreduceOf[int32](0, collective.Sum), sum, []string{"length", "(0 of int32", "10 of int32"}},
		{allreduceOf[float32](10, collective.Sum), sum, []string{"element type", "of float32", "of int32"}},
		{allreduceOf[label](10, collective.Sum), sum, []string{"element type", "label", "of int32"}},
		{allreduceOf[int32](10, collective.Max), sum, []string{"op", "Max", "Sum"}},
		{allreduceOf[int32](10, collective.Func(add[int32])), sum, []string{"op", "Func", "Sum"}},
		{
			allreduceOf[int32](10, collective.Sum, collective.Using(collective.Ring)),
			allreduceOf[int32](10, collective.Sum, collective.Using(collective.Tree)), []string{"algorithm", "ring", "tree"},
		},
		{func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }, sum, []string{"collective", "Barrier", "Allreduce"}},
	} {
		for _, ranks := range []int{2, 3, 6} {
			errs, err := ranktest.Errors(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				for range 3 { // so that the call is not the first of its kind
					require.NoError(t, sum(ctx, c))
				}
				call := tc.usual
				if c.Rank() == ranks/2 {
					call = tc.odd
				}
				err := call(ctx, c)
				require.ErrorIs(t, sum(ctx, c), runtime.ErrMismatch, "the communicator must stay failed")
				return err
			})
			require.NoError(t, err, "every rank has been told")
			for _, err := range errs {
				ranktest.RequireError(t, err, runtime.ErrMismatch, append(slices.Clip(tc.says), fmt.Sprintf("rank %d called", ranks/2))...)
			}
		}
	}
}

func TestDisagreementNamesBothValuesWhenARankHasRunAhead(t *testing.T) {
	for _, lengths := range []int{1, 3} {
		ahead := make(chan struct{})
		err := ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			x := make([]int8, lengths)
			if c.Rank() == 1 {
				<-ahead
				return collective.Broadcast(ctx, c, x[:1], 1)
			}
			defer close(ahead)
			for i := range 30 {
				require.NoError(t, collective.Broadcast(ctx, c, x[:1+i%lengths], 0))
			}
			return nil
		})
		ranktest.RequireError(t, err, runtime.ErrMismatch, "root", "(1 of int8, root 0)", "(1 of int8, root 1)")
	}
}

// requireFoundOut has one rank make another call than the rest. Ranks may finish
// theirs, with the right result, but then the Run must fail.
func requireFoundOut(t *testing.T, usual, odd trial, oddRank int, usualUsing, oddUsing collective.Algorithm) {
	var all, want [2][][]int64
	all[0], want[0] = usual.expect()
	all[1], want[1] = odd.expect()
	what := fmt.Sprintf("%+v by %s against %+v by %s on rank %d", usual, nameOf(usualUsing), odd, nameOf(oddUsing), oddRank)
	err := ranktest.Try(t, usual.ranks, func(ctx context.Context, c *runtime.Comm) error {
		tr, using, side := usual, usualUsing, 0
		if c.Rank() == oddRank {
			tr, using, side = odd, oddUsing, 1
		}
		dst, src := tr.buffers(c.Rank(), all[side][c.Rank()], false)
		err := tr.call(ctx, c, dst, src, collective.Using(using))
		if want := want[side][c.Rank()]; err == nil && want != nil {
			requireSame(t, want, dst, what)
		}
		return err
	})
	require.ErrorIs(t, err, runtime.ErrMismatch, what)
}

func TestNoDisagreementGoesUnreported(t *testing.T) {
	for i, kind := range regular {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			for _, ranks := range ranktest.Scale([]int{2, 3, 4}, []int{3}) {
				for oddRank := range ranks {
					for _, count := range []int{0, 3, 2000} {
						usual := trial{kind, ranks, 0, count}
						requireFoundOut(t, usual, trial{kind, ranks, 0, 2001 - count}, oddRank, nil, nil)
						requireFoundOut(t, usual, trial{regular[(i+1+oddRank+count%5)%len(regular)], ranks, 0, count}, oddRank, nil, nil)
						if kind.Rooted() {
							requireFoundOut(t, usual, trial{kind, ranks, 1, count}, oddRank, nil, nil)
						}
					}
					named := algorithms(kind)
					for j, a := range named {
						requireFoundOut(t, trial{kind, ranks, 0, 3}, trial{kind, ranks, 0, 3}, oddRank, a, named[(j+1)%len(named)])
					}
				}
			}
		})
	}
}

func TestACallThatOnlyOneRankMakesFailsTheRun(t *testing.T) {
	err := ranktest.Try(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() != 1 {
			return nil
		}
		return collective.Broadcast(ctx, c, []int{1}, 1)
	})
	ranktest.RequireError(t, err, runtime.ErrMismatch, "rank 1 called Broadcast(1 of int, root 1)", "never did")
}

func TestUnevenCollectivesCompareTheirElementTypes(t *testing.T) {
	err := ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) (err error) {
		if c.Rank() == 0 {
			_, _, err = collective.AllgatherV(ctx, c, nil, []int32{1})
		} else {
			_, _, err = collective.AllgatherV(ctx, c, nil, []float32{1, 2})
		}
		return err
	})
	ranktest.RequireBlame(t, err, runtime.ErrMismatch, []int{0, 1}, "AllgatherV(int32)", "AllgatherV(float32)")
}

// badCalls holds calls on three ranks, by what their errors say. x has 9 elements.
var badCalls = map[string]func(ctx context.Context, c *runtime.Comm, x []int64) error{
	"dst and src overlap": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		return collective.Allreduce(ctx, c, x[1:], x[:8], collective.Sum)
	},
	"other than in place": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		return collective.Allgather(ctx, c, x, x[(c.Rank()+1)%3*3:][:3])
	},
	"dst has length 3, but needs 4": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		return collective.Allreduce(ctx, c, x[:3], x[5:], collective.Sum)
	},
	"src has length 5, but needs 6": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		return collective.ReduceScatter(ctx, c, x[:2], x[4:], collective.Sum)
	},
	"do not divide among 3 ranks": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		return collective.Alltoall(ctx, c, x[:4], x[4:8])
	},
	"root 3 is out of range": func(ctx context.Context, c *runtime.Comm, x []int64) error { return collective.Broadcast(ctx, c, x, 3) },
	"root -1 is out of range": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		_, _, err := collective.GatherV(ctx, c, nil, x, -1)
		return err
	},
	"do not cut up a src": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		_, _, err := collective.AlltoallV(ctx, c, nil, x, []int{5, 5, -1})
		return err
	},
	"the zero Op": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		return collective.Allreduce(ctx, c, x, x, collective.Func[int64](nil))
	},
	"combines int32, but the elements are int64": func(ctx context.Context, c *runtime.Comm, x []int64) error {
		return collective.Allreduce(ctx, c, x, x, collective.Func(add[int32]))
	},
	"Xor":      ignoringX(allreduceOf[float64](1, collective.Xor)),
	"complex":  ignoringX(allreduceOf[complex64](1, collective.Min)),
	"bool":     ignoringX(allreduceOf[bool](1, collective.Sum)),
	"span":     ignoringX(allreduceOf[span](1, collective.Sum)),
	"pointers": ignoringX(allreduceOf[string](1, collective.Func(func(a, b string) string { return a + b }))),
	"limit":    ignoringX(allreduceOf[[128<<10 + 1]byte](0, collective.Sum)),
	"bruck":    ignoringX(allreduceOf[int](1, collective.Sum, collective.Using(schedule.Bruck))),
}

func ignoringX(call ranktest.Main) func(context.Context, *runtime.Comm, []int64) error {
	return func(ctx context.Context, c *runtime.Comm, _ []int64) error { return call(ctx, c) }
}

func TestABadArgumentOnAllRanksChangesNothing(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		x := []int64{1, 2, 3, 4, 5, 6, 7, 8, 9}
		for _, says := range slices.Sorted(maps.Keys(badCalls)) {
			require.NoError(t, allreduceOf[int64](8, collective.Sum)(ctx, c))
			ranktest.RequireBlame(t, badCalls[says](ctx, c, x), runtime.ErrArgument, []int{c.Rank()}, says)
			require.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9}, x)
		}
		return nil
	})
}

func TestABadArgumentOnOneRankReachesTheOthers(t *testing.T) {
	for says, call := range badCalls {
		errs, err := ranktest.Errors(t, 3, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				return call(ctx, c, make([]int64, 9))
			}
			return allreduceOf[int64](8, collective.Sum)(ctx, c)
		})
		require.NoError(t, err, "every rank has been told")
		for _, err := range errs {
			ranktest.RequireBlame(t, err, runtime.ErrArgument, []int{1}, says, "rank 1")
		}
	}
}

func TestTwoGoroutinesInOneCommunicatorGetAnError(t *testing.T) {
	collided := make(chan struct{})
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		call := allreduceOf[int](1, collective.Sum)
		if c.Rank() == 1 {
			<-collided // so that the first call cannot end before the second begins
			return errors.Join(call(ctx, c), call(ctx, c))
		}
		defer close(collided)
		other := make(chan error)
		go func() { other <- call(ctx, c) }()
		err := call(ctx, c)
		require.ErrorIs(t, <-other, runtime.ErrArgument)
		return err
	})
	for _, err := range errs {
		ranktest.RequireBlame(t, err, runtime.ErrArgument, []int{0}, "two goroutines", "Go or Split")
	}
}

func TestAPanicInAnOpEndsTheRun(t *testing.T) {
	planted := errors.New("planted")
	for _, n := range []int{1, 100_000} {
		err := ranktest.Try(t, 3, allreduceOf[int](n, collective.Func(func(int, int) int { panic(planted) })))
		ranktest.RequireError(t, err, planted, "in an op", "mistakes_test.go")
	}
}
