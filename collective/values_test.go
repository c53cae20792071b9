package collective_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

type (
	detail struct{ Rank int }
	report struct {
		Text   string
		Index  map[string][]int
		Detail any
		Err    error
	}
)

func reportOf(rank int) report {
	r := report{Text: strings.Repeat("x", rank*70_000), Index: map[string][]int{"a": {rank}}, Detail: detail{rank}}
	if rank%2 == 1 {
		r.Err = fmt.Errorf("rank %d is odd", rank)
	}
	return r
}

func TestValuesTravel(t *testing.T) {
	runtime.Register[detail]()
	for _, ranks := range []int{1, 2, 5} {
		want := make([]report, ranks)
		for rank := range want {
			want[rank] = reportOf(rank)
		}
		ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
			run(func(ctx context.Context, c *runtime.Comm) error {
				own := reportOf(c.Rank())
				all, err := collective.AllgatherValues(ctx, c, own)
				require.NoError(t, err)
				require.Equal(t, want, all)
				for root := range ranks {
					v := own
					require.NoError(t, collective.BroadcastValue(ctx, c, &v, root))
					require.Equal(t, want[root], v)
					all, err = collective.GatherValues(ctx, c, own, root)
					require.NoError(t, err)
					require.Equal(t, c.Rank() == root, all != nil)
					v, err = collective.ScatterValues(ctx, c, all, root)
					require.NoError(t, err)
					require.Equal(t, own, v)
				}
				errs, err := collective.AllgatherValues(ctx, c, own.Err)
				require.NoError(t, err)
				require.Equal(t, own.Err, errs[c.Rank()])
				nothing, err := collective.AllgatherValues(ctx, c, struct{}{})
				require.Len(t, nothing, ranks)
				return err
			})
		})
	}
}

func TestProxiesInValuesAreBound(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		local := &detail{c.Rank()}
		p, err := objgroup.New(ctx, c, "details", local)
		require.NoError(t, err)
		all, err := collective.AllgatherValues(ctx, c, map[string]objgroup.Proxy[detail]{"p": p})
		for _, m := range all {
			require.Same(t, local, m["p"].Local())
		}
		return err
	})
}

// valueCalls returns each collective of values, by name.
func valueCalls[T any](v T, root int) map[string]ranktest.Main {
	return map[string]ranktest.Main{
		"BroadcastValue": func(ctx context.Context, c *runtime.Comm) error {
			return collective.BroadcastValue(ctx, c, new(v), root)
		},
		"AllgatherValues": func(ctx context.Context, c *runtime.Comm) error {
			return errorOf(collective.AllgatherValues(ctx, c, v))
		},
		"GatherValues": func(ctx context.Context, c *runtime.Comm) error {
			return errorOf(collective.GatherValues(ctx, c, v, root))
		},
		"ScatterValues": func(ctx context.Context, c *runtime.Comm) error {
			return errorOf(collective.ScatterValues(ctx, c, []T{v, v, v, v, v}, root))
		},
	}
}

func errorOf[T any](_ T, err error) error { return err }

// requireAllFail has rank 2 of 5 make the odd call.
func requireAllFail(t *testing.T, odd, usual ranktest.Main, kind error, says ...string) {
	t.Helper()
	errs, _ := ranktest.Errors(t, 5, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 2 {
			return odd(ctx, c)
		}
		return usual(ctx, c)
	})
	for _, err := range errs {
		ranktest.RequireError(t, err, kind, says...)
	}
}

func TestMistakesWithValuesFailEveryRank(t *testing.T) {
	type stranger struct{}
	usual, namesake := valueCalls(detail{}, 2), func() map[string]ranktest.Main {
		type detail struct{ Size int }
		return valueCalls(detail{}, 2)
	}()
	for name := range usual {
		requireAllFail(t, namesake[name], usual[name], runtime.ErrMismatch, name, "element type", "Size int", "Rank int")
		requireAllFail(t, valueCalls[any](stranger{}, 2)[name], valueCalls[any](1, 2)[name], runtime.ErrArgument, "rank 2", "stranger, which is not registered")
		refused := valueCalls(make(chan int), 2)[name]
		requireAllFail(t, refused, refused, runtime.ErrArgument, "chan int")
		require.ErrorIs(t, usual[name](t.Context(), nil), runtime.ErrArgument)
		if name != "AllgatherValues" {
			requireAllFail(t, valueCalls(detail{}, 1)[name], usual[name], runtime.ErrMismatch, "root 1", "root 2")
			requireAllFail(t, valueCalls(detail{}, -1)[name], usual[name], runtime.ErrArgument, "root -1")
		}
	}
	requireAllFail(t, func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(collective.ScatterValues(ctx, c, []detail{{}}, 2))
	}, usual["ScatterValues"], runtime.ErrArgument, "1 values for 5 ranks")
	requireAllFail(t, func(ctx context.Context, c *runtime.Comm) error {
		return collective.BroadcastValue[detail](ctx, c, nil, 2)
	}, usual["BroadcastValue"], runtime.ErrArgument, "v is nil")
}

// illegible can be encoded, but never decoded.
type illegible struct{ text string }

func (illegible) MarshalBinary() ([]byte, error) { return nil, nil }
func (*illegible) UnmarshalBinary([]byte) error  { return errors.New("smudged") }

func TestARankThatCannotDecodeFailsAlone(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		v := illegible{"mine"}
		if err := collective.BroadcastValue(ctx, c, &v, 0); c.Rank() == 0 {
			require.NoError(t, err)
		} else {
			ranktest.RequireError(t, err, runtime.ErrMismatch, "rank 1 cannot read the value of rank 0", "smudged")
		}
		require.Equal(t, "mine", v.text)
		return collective.Barrier(ctx, c)
	})
}
