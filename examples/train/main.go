// Train fits a small neural network by data-parallel gradient descent. Each rank
// takes a share of every batch, and the gradients are averaged in buckets, in the
// background, while backpropagation goes on. It checks that the loss fell and that
// all ranks end with the same weights. The trainer is in package network.
//
//	go run ./examples/train -ranks 4 -bfloat16
//	go build ./examples/train && tutti run -n 4 ./train
//	go build ./examples/train && mpirun -n 4 ./train
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/examples/train/network"
	"github.com/tutti/tutti/runtime"
)

func main() {
	config := network.Default
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	bfloat16 := flag.Bool("bfloat16", false, "send gradients as bfloat16, not float32")
	flag.IntVar(&config.Width, "width", config.Width, "units in each hidden layer")
	flag.IntVar(&config.Batch, "batch", config.Batch, "samples in each step, over all ranks")
	flag.IntVar(&config.Steps, "steps", config.Steps, "steps of gradient descent")
	flag.IntVar(&config.Bucket, "bucket", config.Bucket, "gradients to collect before an allreduce starts")
	flag.Parse()
	sum := network.Float32
	if *bfloat16 {
		sum = network.BFloat16
	}
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		return run(ctx, world, config, sum, os.Stdout)
	}, runtime.Ranks(*ranks))
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *runtime.Comm, config network.Config, sum network.Sum, out io.Writer) error {
	began := time.Now()
	trained, err := network.Train(ctx, world, config, sum)
	if err != nil {
		return err
	}
	took := time.Since(began).Round(time.Microsecond)
	if err := checkReplicas(ctx, world, trained.Weights); err != nil || world.Rank() != 0 {
		return err
	}
	before, after := network.New(config.Width).Loss(), trained.Loss()
	if !(after < before) {
		return fmt.Errorf("the loss went from %.4f to %.4f", before, after)
	}
	fmt.Fprintf(out, "%d weights on %d ranks: loss fell from %.4f to %.4f in %d steps, in %v; all ranks agree\n",
		len(trained.Weights), world.Size(), before, after, config.Steps, took)
	return nil
}

// checkReplicas compares with rank 0's weights. No step sends weights: they stay
// equal because an allreduce gives every rank the same bits.
func checkReplicas(ctx context.Context, world *runtime.Comm, weights []float32) error {
	first := slices.Clone(weights)
	if err := collective.Broadcast(ctx, world, first, 0); err != nil {
		return err
	}
	if !slices.Equal(first, weights) {
		return errors.New("the weights differ from rank 0's, or are NaN")
	}
	return nil
}
