package split_test

import (
	"context"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/split"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// Without commons the ranks exchange their wishes, as processes do.
func TestTeamsAreOrderedByKeyAndThenByRank(t *testing.T) {
	colors, keys := []int{1, 0, 1, -1, 1, 0}, []int{5, 0, 5, 0, -2, 0}
	want := map[int][]int{0: {1, 5}, 1: {4, 0, 2}}
	for _, shared := range []*commons.Commons{nil, new(commons.Commons)} {
		teams := make([]*team.Team, len(colors))
		ranktest.Run(t, len(colors), func(ctx context.Context, world *runtime.Comm) error {
			c, rank := (*engine.Comm)(world), world.Rank()
			return c.Epoch(ctx, false, func(ctx context.Context) error {
				return withChannel(ctx, c, func(ctx context.Context, ch *coll.Channel) (err error) {
					teams[rank], err = split.Team(ctx, ch, c.Team(), shared, 1, colors[rank], keys[rank])
					return err
				})
			})
		})
		for rank, color := range colors {
			if color < 0 {
				require.Nil(t, teams[rank])
			} else {
				require.Equal(t, want[color], teams[rank].Members())
			}
		}
		require.Equal(t, shared != nil, teams[0] == teams[2], "only goroutines share a team")
	}
}

// withChannel lends f the channel of a reduction's stream, the only kind that leaves the engine.
func withChannel(ctx context.Context, c *engine.Comm, f func(context.Context, *coll.Channel) error) error {
	var object *active.Object
	adopt := func(o *active.Object) unsafe.Pointer { object = o; return nil }
	if err := c.NewObject(ctx, active.Group{Name: "lender", Methods: make([]active.Method, 1), Adopt: adopt}); err != nil {
		return err
	}
	return object.Reduce(ctx, &active.Reduction{Call: coll.Call{Spec: plan.Spec{Type: element.Of[byte]()}}, Offload: f}, nil)
}
