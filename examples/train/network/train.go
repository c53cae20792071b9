// Package network trains a small neural network, of which every rank holds a copy.
package network

import (
	"context"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/runtime"
)

const learningRate = 0.03

// Config describes a training run.
type Config struct {
	// Width is the number of units in each hidden layer.
	Width int
	// Batch is the number of samples in each of the Steps, over all ranks.
	Batch, Steps int
	// Bucket is how many gradients to collect, in whole layers, before summing them.
	Bucket int
}

// Default is the run that the example makes when it is given no flags.
var Default = Config{Width: 128, Batch: 32, Steps: 300, Bucket: 8192}

// Sum starts to replace bucket with its sum over the ranks of c, and returns a
// function that waits for that.
type Sum func(ctx context.Context, c *runtime.Comm, bucket []float32) (wait func() error)

// Float32 is a [Sum] in the background.
func Float32(ctx context.Context, c *runtime.Comm, bucket []float32) (wait func() error) {
	return c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
		return collective.Allreduce(ctx, c, bucket, bucket, collective.Sum)
	}).Wait
}

// BFloat16 is [Float32] with each rank's gradients, and their sum, rounded to 16 bits.
func BFloat16(ctx context.Context, c *runtime.Comm, bucket []float32) (wait func() error) {
	return c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
		short := make([]datahandler.BFloat16, len(bucket))
		for i, x := range bucket {
			short[i] = datahandler.NewBFloat16(x)
		}
		if err := collective.Allreduce(ctx, c, short, short, collective.Sum); err != nil {
			return err
		}
		for i, x := range short {
			bucket[i] = x.Float32()
		}
		return nil
	}).Wait
}

// Train returns a trained network. It is collective. Each batch is the same for any
// number of ranks, and so, up to rounding, is the result.
func Train(ctx context.Context, c *runtime.Comm, config Config, sum Sum) (*Network, error) {
	if min(config.Width, config.Batch, config.Steps, config.Bucket) < 1 {
		return nil, fmt.Errorf("every setting must be positive: %+v", config)
	}
	n := New(config.Width)
	first, end := c.Rank()*config.Batch/c.Size(), (c.Rank()+1)*config.Batch/c.Size()
	share := n.newBatch(end - first)
	for step := range config.Steps {
		share.load(step*config.Batch + first)
		// Dividing by the whole batch makes the sum over ranks the average gradient,
		// even where shares are unequal or empty. collective.Avg suits equal shares.
		n.forward(share, 1/float32(config.Batch))
		if err := n.averageGradients(ctx, c, share, config.Bucket, sum); err != nil {
			return nil, fmt.Errorf("step %d: %w", step, err)
		}
		blas32.Axpy(-learningRate, vector(n.gradients), vector(n.Weights))
	}
	return n, nil
}

// averageGradients backpropagates from the last layer to the first. Each bucket
// that fills is summed while the layers before it are still being computed.
func (n *Network) averageGradients(ctx context.Context, c *runtime.Comm, share *batch, bucket int, sum Sum) (err error) {
	var waits []func() error
	end := len(n.gradients)
	for i := len(n.layers) - 1; i >= 0; i-- {
		n.backward(share, i)
		if start := n.layers[i].offset; end-start >= bucket || i == 0 {
			waits = append(waits, sum(ctx, c, n.gradients[start:end]))
			end = start
		}
	}
	for _, wait := range waits {
		err = errors.Join(err, wait())
	}
	return err
}
