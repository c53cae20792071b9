package grid_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/runtime"
)

func Example() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		a, err := grid.New[float64](ctx, world, []int{8, 6}, grid.Halo(1), grid.Periodic(0, 1))
		if err != nil {
			return err
		}
		defer a.Close()
		lo, hi := a.Bounds()
		for i := lo[0]; i < hi[0]; i++ {
			for j := lo[1]; j < hi[1]; j++ {
				*a.Elem(i, j) = float64(10*i + j)
			}
		}
		if err := a.Exchange(ctx); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(lo, hi, *a.Elem(-1, -1))
		}
		return nil
	}, runtime.Ranks(4))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 0] [4 3] 75
}
