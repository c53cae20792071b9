package collection_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// There are more than a ring has room for, under many keys, while the elements move.
func TestPipelinedReductionsAllArrive(t *testing.T) {
	const elements, keys = 3, 300
	count := ranktest.Size(20_000, 3000, 1200)
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p := spread[counter](t, ctx, c, elements, inTurn)
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
			for i := range p.Local() {
				for turn := range count {
					err = errors.Join(err, collection.Allreduce(ctx, p, i, (*counter).Summed, []int64{int64(turn)}, collective.Sum, collective.Key(uint64(turn%keys))))
				}
				err = errors.Join(err, p.Migrate(ctx, i, 1-c.Rank()))
			}
			return err
		}))
		for _, e := range everyElement(t, ctx, p, elements) {
			require.Equal(t, elements*count*(count-1)/2, e.Element.Hits)
		}
		return nil
	})
}
