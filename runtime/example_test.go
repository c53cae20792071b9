package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

func ExampleRun() {
	err := runtime.Run(context.Background(), func(_ context.Context, world *runtime.Comm) error {
		fmt.Println("rank", world.Rank(), "of", world.Size())
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 of 3
	// rank 1 of 3
	// rank 2 of 3
}

// An error on one rank ends the calls of the others, and Run returns it.
func ExampleRun_failure() {
	noInput := errors.New("no input")
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		if world.Rank() == 2 {
			return noInput
		}
		return collective.Barrier(ctx, world)
	}, runtime.Ranks(3))
	fmt.Println(errors.Is(err, noInput))
	// Output: true
}

func ExampleComm_Split() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		row, err := world.Split(ctx, world.Rank()/3, world.Rank()) // rows of three ranks
		if err != nil {
			return err
		}
		defer row.Close()

		members := make([]int, row.Size())
		if err := collective.Allgather(ctx, row, members, []int{world.Rank()}); err != nil {
			return err
		}
		if row.Rank() == 0 {
			fmt.Println(members)
		}
		return nil
	}, runtime.Ranks(6))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// [0 1 2]
	// [3 4 5]
}

func ExampleComm_Go() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		x := []float32{float32(world.Rank())}
		averaging := world.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			return collective.Allreduce(ctx, c, x, x, collective.Avg)
		})
		// Meanwhile the rank may compute, or use world, but must leave x alone.
		if err := collective.Barrier(ctx, world); err != nil {
			return err
		}
		if err := averaging.Wait(); err != nil {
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
	// Output: [1.5]
}

// Probe gives the length of a message before it is received.
func ExampleProbe() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		if world.Rank() == 1 {
			return runtime.Send(ctx, world, 0, 7, []int32{10, 20, 30})
		}
		status, err := runtime.Probe[int32](ctx, world, runtime.AnySource, runtime.AnyTag)
		if err != nil {
			return err
		}
		message := make([]int32, status.Count)
		if _, err := runtime.Recv(ctx, world, status.Source, status.Tag, message); err != nil {
			return err
		}
		fmt.Printf("%v %+v\n", message, status)
		return nil
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [10 20 30] {Source:1 Tag:7 Count:3}
}

// Every rank passes a value to the next one round a ring.
func ExampleSendRecv() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		rank, size := world.Rank(), world.Size()
		got := make([]int, 1)
		if _, err := runtime.SendRecv(ctx, world, (rank+1)%size, 0, []int{100 + rank}, (rank+size-1)%size, 0, got); err != nil {
			return err
		}
		fmt.Println("rank", rank, "got", got)
		return nil
	}, runtime.Ranks(3))
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 got [102]
	// rank 1 got [100]
	// rank 2 got [101]
}

func ExampleStartRecv() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		if world.Rank() == 1 {
			return runtime.StartSend(ctx, world, 0, 0, []byte("hello")).Wait()
		}
		buffer := make([]byte, 64)
		receiving := runtime.StartRecv(ctx, world, 1, 0, buffer)
		select {
		case <-receiving.Done():
		case <-time.After(time.Minute):
			log.Print("rank 1 is late")
		}
		if err := receiving.Wait(); err != nil {
			return err
		}
		fmt.Printf("%s\n", buffer[:receiving.Status().Count])
		return nil
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello
}

func ExampleAlloc() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		x, err := runtime.Alloc[float32](world, 1<<20)
		if err != nil {
			return err
		}
		x[12345] = float32(world.Rank() + 1)
		if err := collective.Allreduce(ctx, world, x, x, collective.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(x[12344:12347])
		}
		return nil
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 3 0]
}
