package objgroup_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

type solver struct{ total []float64 }

// Summed runs on every rank once the allreduce is complete.
func (s *solver) Summed(_ context.Context, sum []float64) error { s.total = sum; return nil }

func Example() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		x := []float64{float64(world.Rank()), 1}

		// Blocking, as in MPI.
		if err := collective.Allreduce(ctx, world, x, x, collective.Max); err != nil {
			return err
		}

		// Asynchronous, on an object group, as in vt.
		solvers, err := objgroup.New(ctx, world, "solver", &solver{})
		if err != nil {
			return err
		}
		err = world.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Allreduce(ctx, solvers, (*solver).Summed, x, x, collective.Sum,
				collective.Using(collective.Rabenseifner))
		})
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(solvers.Local().total)
		}
		return nil
	}, runtime.Ranks(4))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [12 4]
}

type runner struct{ group objgroup.Proxy[runner] }

type baton struct{ Route []int }

// Take passes the baton to the next rank, until it is back at rank 0.
func (r *runner) Take(ctx context.Context, b baton) error {
	c := r.group.Comm()
	if c.Rank() == 0 {
		fmt.Println("home by way of", b.Route)
		return nil
	}
	b.Route = append(b.Route, c.Rank())
	return objgroup.Send(ctx, r.group, (c.Rank()+1)%c.Size(), (*runner).Take, b)
}

// The epoch lasts until the baton is home, though only its first leg starts there.
func ExampleSend() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		runners, err := objgroup.New(ctx, world, "runner", &runner{})
		if err != nil {
			return err
		}
		runners.Local().group = runners
		return world.Epoch(ctx, func(ctx context.Context) error {
			if world.Rank() != 0 {
				return nil
			}
			return objgroup.Send(ctx, runners, 1, (*runner).Take, baton{Route: []int{0}})
		})
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Output: home by way of [0 1 2]
}

type tally struct{ sum int }

func (t *tally) Add(_ context.Context, n int) error { t.sum += n; return nil }

func ExampleBroadcast() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		tallies, err := objgroup.New(ctx, world, "tally", &tally{})
		if err != nil {
			return err
		}
		err = world.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Broadcast(ctx, tallies, (*tally).Add, world.Rank()+1)
		})
		if err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "has", tallies.Local().sum)
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 has 6
	// rank 1 has 6
	// rank 2 has 6
}

func ExampleMulticast() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		tallies, err := objgroup.New(ctx, world, "tally", &tally{})
		if err != nil {
			return err
		}
		err = world.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Multicast(ctx, tallies, []int{0, 2}, (*tally).Add, 1)
		})
		if err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "has", tallies.Local().sum)
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 has 3
	// rank 1 has 0
	// rank 2 has 3
}

// Until waits for one result, where an epoch would wait for everything on all ranks.
func ExampleAllreduce_until() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		solvers, err := objgroup.New(ctx, world, "solver", &solver{})
		if err != nil {
			return err
		}
		x := []float64{float64(world.Rank())}
		if err := objgroup.Allreduce(ctx, solvers, (*solver).Summed, x, x, collective.Sum); err != nil {
			return err
		}
		if err := world.Until(ctx, func() bool { return solvers.Local().total != nil }); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(solvers.Local().total)
		}
		return nil
	}, runtime.Ranks(4))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [6]
}

// Keys let the ranks start reductions for one handler in different orders.
func ExampleAllreduce_keys() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		solvers, err := objgroup.New(ctx, world, "solver", &solver{})
		if err != nil {
			return err
		}
		fields := [][]float64{{1}, {100}}
		err = world.Epoch(ctx, func(ctx context.Context) error {
			for i := range fields {
				key := (i + world.Rank()) % len(fields)
				x := fields[key]
				err := objgroup.Allreduce(ctx, solvers, (*solver).Summed, x, x, collective.Sum, collective.Key(uint64(key)))
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(fields)
		}
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [[3] [300]]
}

func ExampleReduce() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		solvers, err := objgroup.New(ctx, world, "solver", &solver{})
		if err != nil {
			return err
		}
		err = world.Epoch(ctx, func(ctx context.Context) error {
			x := []float64{float64(world.Rank())}
			return objgroup.Reduce(ctx, solvers, (*solver).Summed, x, x, collective.Sum, 1)
		})
		if err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "has", solvers.Local().total)
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 has []
	// rank 1 has [3]
	// rank 2 has []
}

type box[T any] struct{ items []T }

func (b *box[T]) Put(_ context.Context, item T) error { b.items = append(b.items, item); return nil }

// post is generic code, where (*box[T]).Put would be a closure.
func post[T any](ctx context.Context, boxes objgroup.Proxy[box[T]], rank int, item T) error {
	return objgroup.Send(ctx, boxes, rank, objgroup.Method[box[T], T]("Put"), item)
}

func ExampleMethod() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		boxes, err := objgroup.New(ctx, world, "box", &box[string]{})
		if err != nil {
			return err
		}
		err = world.Epoch(ctx, func(ctx context.Context) error {
			if world.Rank() != 1 {
				return nil
			}
			return post(ctx, boxes, 0, "hello")
		})
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(boxes.Local().items)
		}
		return nil
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [hello]
}
