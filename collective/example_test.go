package collective_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/runtime"
)

func ExampleAllreduce() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		x := []float64{float64(world.Rank()), 1}
		if err := collective.Allreduce(ctx, world, x, x, collective.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(x)
		}
		return nil
	}, runtime.Ranks(4))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [6 4]
}

// One column of a matrix is summed, and the others are left alone.
func ExampleAllreduceData() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		grid := []int{1, 2, 3, 4, 5, 6}
		view, err := datahandler.NewView(grid, datahandler.RowMajor, 2, 3)
		if err != nil {
			return err
		}
		column := view.Index(1, 2)
		if err := collective.AllreduceData(ctx, world, column, column, collective.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(grid)
		}
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 2 9 4 5 18]
}

// Composing functions does not commute, so the result shows the order of the ranks.
func ExampleFunc() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		type line struct{ Slope, Offset int }
		compose := collective.Func(func(first, then line) line {
			return line{then.Slope * first.Slope, then.Slope*first.Offset + then.Offset}
		})
		f := []line{{10, world.Rank() + 1}}
		if err := collective.Allreduce(ctx, world, f, f, compose); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(f)
		}
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [{1000 123}]
}

func ExampleUsing() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		x := []int32{int32(world.Rank())}
		if err := collective.Allreduce(ctx, world, x, x, collective.Max, collective.Using(collective.Ring)); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(x, "by", collective.LastAlgorithm(world))
		}
		return nil
	}, runtime.Ranks(5))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4] by ring
}

func ExampleBroadcast() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		settings := make([]int, 2)
		if world.Rank() == 1 {
			settings = []int{64, 1000}
		}
		if err := collective.Broadcast(ctx, world, settings, 1); err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "has", settings)
		return nil
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 has [64 1000]
	// rank 1 has [64 1000]
}

func ExampleReduceScatter() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		mine := make([]int, 2)
		if err := collective.ReduceScatter(ctx, world, mine, []int{1, 2, 3, 4}, collective.Sum); err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "has", mine)
		return nil
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 has [2 4]
	// rank 1 has [6 8]
}

// In place, src is the rank's own block of dst.
func ExampleAllgather() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		all := make([]int, 2*world.Size())
		mine := all[2*world.Rank():][:2]
		mine[0], mine[1] = world.Rank(), 10*world.Rank()
		if err := collective.Allgather(ctx, world, all, mine); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(all)
		}
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 0 1 10 2 20]
}

func ExampleAllgatherV() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		word := []string{"one", "", "three"}[world.Rank()]
		all, counts, err := collective.AllgatherV(ctx, world, nil, []byte(word))
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(string(all), counts)
		}
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Output: onethree [3 0 5]
}

// Alltoall transposes a matrix of which each rank holds a row.
func ExampleAlltoall() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		row := []int{10 * world.Rank(), 10*world.Rank() + 1}
		if err := collective.Alltoall(ctx, world, row, row); err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "has", row)
		return nil
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 has [0 10]
	// rank 1 has [1 11]
}

// Each rank finds where its items start in a list of all ranks' items.
func ExampleExclusiveScan() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		count, offset := []int{10 + world.Rank()}, []int{0}
		if err := collective.ExclusiveScan(ctx, world, offset, count, collective.Sum); err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "has", offset)
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 has [0]
	// rank 1 has [10]
	// rank 2 has [21]
}

func ExampleExchange() {
	type particle struct{ X float64 }
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		leaving := map[int][]particle{(world.Rank() + 1) % world.Size(): {{X: 0.5}}}
		arrived, err := collective.Exchange(ctx, world, leaving) // by sender
		if world.Rank() == 0 {
			fmt.Println(arrived)
		}
		return err
	}, runtime.Ranks(3))
	if err != nil {
		fmt.Println(err)
	}
	// Output: map[2:[{0.5}]]
}

func ExampleTotal() {
	energies := []float64{1e16, 1, 0.25, -1e16, 0.5}
	for ranks := 1; ranks <= 3; ranks++ {
		err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
			own := energies[len(energies)*world.Rank()/ranks : len(energies)*(world.Rank()+1)/ranks]
			total, err := collective.Total(ctx, world, own)
			if err == nil && world.Rank() == 0 {
				fmt.Println(total)
			}
			return err
		}, runtime.Ranks(ranks))
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// 1.75
	// 1.75
	// 1.75
}
