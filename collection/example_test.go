package collection_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

type tile struct{ Heat float64 }

// Warm moves the tile to the last rank, and contributes its heat meanwhile.
func (t *tile) Warm(ctx context.Context, by float64) error {
	tiles, i := collection.Self[[2]int, tile](ctx)
	t.Heat += by
	return errors.Join(tiles.Migrate(ctx, i, tiles.Comm().Size()-1),
		collection.Reduce(ctx, tiles, i, [2]int{0, 0}, (*tile).Print, []float64{t.Heat}, collective.Sum))
}

func (t *tile) Print(_ context.Context, total []float64) error {
	fmt.Println(total)
	return nil
}

func Example() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		tiles, err := collection.New(ctx, world, "tiles", map[[2]int]*tile{{world.Rank(), 0}: {}, {world.Rank(), 1}: {Heat: 1}})
		if err != nil {
			return err
		}
		return world.Epoch(ctx, func(ctx context.Context) error {
			if world.Rank() > 0 {
				return nil
			}
			return collection.Broadcast(ctx, tiles, (*tile).Warm, 0.5)
		})
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [6]
}
