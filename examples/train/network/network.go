package network

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"
)

const (
	inputs      = 4
	testSamples = 256
)

// Network has three hidden layers with the activation x/(1+|x|), and one output.
type Network struct {
	// Weights holds all layers, first to last. The gradients lie the same way, so
	// that adjacent layers make a bucket without a copy.
	Weights   []float32
	gradients []float32
	layers    []layer
}

// layer places an in by out matrix, followed by out biases, among the weights.
type layer struct{ offset, in, out int }

func (l layer) of(all []float32) (weights blas32.General, biases blas32.Vector) {
	own := all[l.offset:]
	return matrix(l.in, l.out, own[:l.in*l.out]), vector(own[l.in*l.out:][:l.out])
}

func matrix(rows, columns int, data []float32) blas32.General {
	return blas32.General{Rows: rows, Cols: columns, Stride: columns, Data: data}
}

func vector(data []float32) blas32.Vector { return blas32.Vector{N: len(data), Inc: 1, Data: data} }

func row(m blas32.General, i int) blas32.Vector { return vector(m.Data[i*m.Stride:][:m.Cols]) }

// New returns an untrained network, which is the same on every rank.
func New(width int) *Network {
	n, random := new(Network), rand.New(rand.NewPCG(1, 1))
	in := inputs
	for _, out := range []int{width, width, width, 1} {
		n.layers = append(n.layers, layer{len(n.Weights), in, out})
		for range (in + 1) * out {
			n.Weights = append(n.Weights, float32(random.NormFloat64()/math.Sqrt(float64(in))))
		}
		in = out
	}
	n.gradients = make([]float32, len(n.Weights))
	return n
}

// batch has a row for each sample. values[i] is the input of layer i, and slopes[i]
// the loss's derivative by its output, before the activation.
type batch struct {
	values, slopes []blas32.General
	targets        []float32
}

func (n *Network) newBatch(samples int) *batch {
	zeros := func(columns int) blas32.General { return matrix(samples, columns, make([]float32, samples*columns)) }
	b := &batch{values: []blas32.General{zeros(inputs)}, targets: make([]float32, samples)}
	for _, l := range n.layers {
		b.values, b.slopes = append(b.values, zeros(l.out)), append(b.slopes, zeros(l.out))
	}
	return b
}

// load fills b with samples of the function to learn, numbered from first.
func (b *batch) load(first int) {
	for i := range b.targets {
		random, x := rand.New(rand.NewPCG(2, uint64(first+i))), row(b.values[0], i).Data
		for j := range x {
			x[j] = 2*random.Float32() - 1
		}
		b.targets[i] = float32(math.Sin(float64(2*x[0]+x[1]))) + x[2] - x[3]/2
	}
}

// forward runs the network on b. The loss is half the squared errors, times scale.
func (n *Network) forward(b *batch, scale float32) (loss float32) {
	last := len(n.layers) - 1
	for i, l := range n.layers {
		weights, biases := l.of(n.Weights)
		out := b.values[i+1]
		for sample := range out.Rows {
			blas32.Copy(biases, row(out, sample))
		}
		blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, b.values[i], weights, 1, out)
		if i < last {
			for j, x := range out.Data {
				out.Data[j] = x / (1 + abs(x))
			}
		}
	}
	for sample, target := range b.targets {
		miss := b.values[last+1].Data[sample] - target
		b.slopes[last].Data[sample] = scale * miss
		loss += scale * miss * miss / 2
	}
	return loss
}

// backward sets the gradients of layer i, and the slopes of the layer before.
func (n *Network) backward(b *batch, i int) {
	byWeight, byBias := n.layers[i].of(n.gradients)
	blas32.Gemm(blas.Trans, blas.NoTrans, 1, b.values[i], b.slopes[i], 0, byWeight)
	clear(byBias.Data)
	for sample := range b.targets {
		blas32.Axpy(1, row(b.slopes[i], sample), byBias)
	}
	if i == 0 {
		return
	}
	weights, _ := n.layers[i].of(n.Weights)
	blas32.Gemm(blas.NoTrans, blas.Trans, 1, b.slopes[i], weights, 0, b.slopes[i-1])
	for j, y := range b.values[i].Data {
		b.slopes[i-1].Data[j] *= (1 - abs(y)) * (1 - abs(y))
	}
}

// Loss returns half the mean squared error on samples that training never sees.
func (n *Network) Loss() float32 {
	b := n.newBatch(testSamples)
	b.load(-testSamples)
	return n.forward(b, 1.0/testSamples)
}

func abs(x float32) float32 { return float32(math.Abs(float64(x))) }
