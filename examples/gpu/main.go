//go:build linux

// Gpu averages buckets of bfloat16 gradients on the GPU, in two ways: by stream-ordered calls
// between the kernels that produce them, and through an object group, beside the later kernels.
// The host waits for neither. It checks every mean.
//
//	go run ./examples/gpu -ranks 4
//	go build -o buckets ./examples/gpu && mpirun -n 8 ./buckets
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/gpu"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

const buckets, bucketLen, steps = 8, 1 << 20, 3

type bucket = gpu.Buffer[datahandler.BFloat16]

// trainer is one rank's object.
type trainer struct {
	backward *backward
	// early counts the buckets that were averaged before the last was produced.
	early int
}

// Averaged is where an optimiser would queue its step for one bucket.
func (t *trainer) Averaged(context.Context, *bucket) error {
	if t.backward.running() {
		t.early++
	}
	return nil
}

func main() {
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	flag.Parse()
	if err := runtime.Run(context.Background(), run, runtime.Ranks(*ranks)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *runtime.Comm) error {
	device, err := gpu.Open(ctx, world, gpu.StreamOrdered())
	if err != nil {
		return err
	}
	defer device.Close()
	gradients, err := gpu.Alloc[datahandler.BFloat16](device, buckets*bucketLen)
	if err != nil {
		return err
	}
	t := new(trainer)
	if t.backward, err = newBackward(device); err != nil {
		return err
	}
	trainers, err := objgroup.New(ctx, world, "trainer", t)
	if err != nil {
		return err
	}
	for step := range steps {
		if err := inStreamOrder(ctx, world, t.backward, gradients, step); err != nil {
			return err
		}
	}
	for step := steps; step < 2*steps; step++ {
		if err := collective.Barrier(ctx, world); err != nil {
			return err
		}
		began := time.Now()
		t.early = 0
		if err := world.Epoch(ctx, func(ctx context.Context) error { return produce(ctx, trainers, gradients, offset(world.Rank(), step)) }); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("step %d on %d ranks (%s): %v; %d of %d buckets were averaged before the last was produced\n",
				step, world.Size(), device.Name(), time.Since(began).Round(time.Microsecond), t.early, buckets)
		}
		if err := check(gradients, world.Size(), step); err != nil {
			return err
		}
	}
	return nil
}

// inStreamOrder queues each bucket's kernel, and its reduction behind that.
func inStreamOrder(ctx context.Context, world *runtime.Comm, b *backward, gradients *bucket, step int) error {
	if err := collective.Barrier(ctx, world); err != nil {
		return err
	}
	began := time.Now()
	for i := range buckets {
		part := gradients.Slice(i*bucketLen, (i+1)*bucketLen)
		if err := b.queue(part, offset(world.Rank(), step)); err != nil {
			return err
		}
		if err := collective.AllreduceData(ctx, world, part, part, collective.Avg); err != nil {
			return err
		}
	}
	queued := time.Since(began)
	if err := b.device.Wait(ctx); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("step %d on %d ranks (%s): %v; the host had queued it all after %v\n",
			step, world.Size(), b.device.Name(), time.Since(began).Round(time.Microsecond), queued.Round(time.Microsecond))
	}
	return check(gradients, world.Size(), step)
}

// produce only queues work. Each reduction follows the kernels queued before it,
// and runs beside those queued after it.
func produce(ctx context.Context, trainers objgroup.Proxy[trainer], gradients *bucket, first int) error {
	for i := range buckets {
		b := gradients.Slice(i*bucketLen, (i+1)*bucketLen)
		if err := trainers.Local().backward.queue(b, first); err != nil {
			return err
		}
		if err := objgroup.AllreduceData(ctx, trainers, (*trainer).Averaged, b, b, collective.Avg); err != nil {
			return err
		}
	}
	return nil
}

// offset is a rank's least gradient. All of them are small integers, which bfloat16 holds.
func offset(rank, step int) int { return rank%8*2 + step }

// check wants the exact mean, rounded once.
func check(gradients *bucket, ranks, step int) error {
	total := 0
	for rank := range ranks {
		total += offset(rank, step)
	}
	means := make([]datahandler.BFloat16, gradients.Len())
	if err := gradients.Download(means); err != nil {
		return err
	}
	for i, mean := range means {
		if want := datahandler.NewBFloat16(float32(total+ranks*(i%32)) / float32(ranks)); mean != want {
			return fmt.Errorf("gradient %d has the mean %v, not %v", i, mean, want)
		}
	}
	return nil
}
