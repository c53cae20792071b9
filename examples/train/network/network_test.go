package network

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// small has three buckets, and fewer samples in a batch than some runs have ranks.
var small = Config{Width: 8, Batch: 6, Steps: 60, Bucket: 50}

// replicas returns the weights that each rank ends with.
func replicas(t *testing.T, ranks int, sum Sum) [][]float32 {
	weights := make([][]float32, ranks)
	ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
		n, err := Train(ctx, world, small, sum)
		if err == nil {
			weights[world.Rank()] = n.Weights
		}
		return err
	})
	return weights
}

func TestWeightsMatchOneRankToRounding(t *testing.T) {
	want := replicas(t, 1, Float32)[0]
	assert.NotEqual(t, New(small.Width).Weights, want)
	for _, ranks := range []int{2, 3, 4, 8} {
		full, short := replicas(t, ranks, Float32), replicas(t, ranks, BFloat16)
		assert.InDeltaSlice(t, want, full[0], 2e-6, "float32 on %d ranks", ranks)
		assert.InDeltaSlice(t, want, short[0], 2e-3, "bfloat16 on %d ranks", ranks)
		assert.NotEqual(t, full[0], short[0])
		for rank := 1; rank < ranks; rank++ {
			assert.Equal(t, full[0], full[rank])
			assert.Equal(t, short[0], short[rank])
		}
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const h = 1.0 / 512
	n := New(3)
	b := n.newBatch(4)
	b.load(0)
	n.forward(b, 0.25)
	for i := len(n.layers) - 1; i >= 0; i-- {
		n.backward(b, i)
	}
	for i, w := range n.Weights {
		n.Weights[i] = w + h
		above := n.forward(b, 0.25)
		n.Weights[i] = w - h
		below := n.forward(b, 0.25)
		n.Weights[i] = w
		assert.InDelta(t, (above-below)/(2*h), n.gradients[i], 3e-4, "weight %d", i)
	}
}
