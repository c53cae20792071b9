package kernel

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var realTypes = []Type{Float16, BFloat16, Float32, Float64}

func start(b []byte) unsafe.Pointer { return unsafe.Pointer(&b[0]) }

// inAnyOrder reduces elements in a random order and grouping, with some empty sums among them.
func inAnyOrder(r *rand.Rand, k *Kernel, elems [][]byte) []byte {
	var accs [][]byte
	for _, elem := range elems {
		acc := slices.Clone(elem)
		if k.Widen != nil {
			acc = bytes.Repeat([]byte{sentinel}, k.AccSize)
			k.Widen(start(acc), start(elem), 1)
			if r.IntN(4) == 0 {
				accs = append(accs, make([]byte, k.AccSize))
			}
		}
		accs = append(accs, acc)
	}
	for ; len(accs) > 1; accs = accs[1:] {
		r.Shuffle(len(accs), func(i, j int) { accs[i], accs[j] = accs[j], accs[i] })
		k.Combine(start(accs[0]), start(accs[1]), start(accs[0]), start(accs[1]), 1)
	}
	if k.Finish == nil {
		return accs[0]
	}
	result := make([]byte, k.ElemSize)
	k.Finish(start(result), start(accs[0]), 1, len(elems))
	return result
}

func stableOf(r *rand.Rand, t Type, op Op, inputs []uint64) uint64 {
	elems := make([][]byte, len(inputs))
	for i, x := range inputs {
		elems[i] = make([]byte, t.width())
		storeBits(start(elems[i]), t.width(), 0, x)
	}
	return loadBits(start(inAnyOrder(r, Number{Type: t}.find(op), elems)), t.width())
}

// units returns a float as a multiple of the least subnormal. Infinity is the next power of two.
func units(f format, x uint64) *big.Int {
	exponent, v := x&^f.sign()>>f.fraction, new(big.Int).SetUint64(x&(1<<f.fraction-1))
	if exponent > 0 {
		v.SetBit(v, int(f.fraction), 1).Lsh(v, uint(exponent-1))
	}
	if x&f.sign() != 0 {
		v.Neg(v)
	}
	return v
}

// nearestTo searches for the magnitude nearest to |sum|/divisor units, ties to even.
func nearestTo(f format, sum *big.Int, divisor int) uint64 {
	twice := new(big.Int).Lsh(new(big.Int).Abs(sum), 1)
	low, high := uint64(0), f.inf()
	for low < high {
		x := low + (high-low)/2
		boundary := units(f, x)
		boundary.Add(boundary, units(f, x+1)).Mul(boundary, big.NewInt(int64(divisor)))
		if c := twice.Cmp(boundary); c < 0 || c == 0 && x&1 == 0 {
			high = x
		} else {
			low = x + 1
		}
	}
	return low
}

// drawFinite returns floats whose exponents are within spread of each other. Many cancel or tie.
func drawFinite(r *rand.Rand, f format, spread int) []uint64 {
	limit := int(f.inf()>>f.fraction) - 1
	highest := []int{limit, r.IntN(limit), r.IntN(limit), min(r.IntN(spread), limit)}[r.IntN(4)]
	inputs := make([]uint64, 1+r.IntN(9))
	for i := range inputs {
		fraction := r.Uint64() << r.UintN(f.fraction+8) & (1<<f.fraction - 1)
		inputs[i] = uint64(max(highest-r.IntN(spread), 0))<<f.fraction | fraction | r.Uint64()&f.sign()
		if i > 0 && r.IntN(3) == 0 {
			inputs[i] = inputs[r.IntN(i)] ^ f.sign() ^ r.Uint64N(2)
		}
	}
	return inputs
}

func exactSum(f format, inputs []uint64) (sum, largest *big.Int) {
	sum, largest = new(big.Int), new(big.Int)
	for _, x := range inputs {
		v := units(f, x)
		if sum.Add(sum, v); v.CmpAbs(largest) > 0 {
			largest.Abs(v)
		}
	}
	return sum, largest
}

func TestStableRoundsTheExactSumOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, typ := range realTypes {
		f := formats[typ]
		for range 1000 {
			inputs := drawFinite(r, f, 1+r.IntN(97-int(f.fraction)))
			sum, _ := exactSum(f, inputs)
			for i, op := range []Op{StableSum, StableAvg} {
				got, want := stableOf(r, typ, op, inputs), nearestTo(f, sum, []int{1, len(inputs)}[i])
				if sum.Sign() < 0 || slices.Min(inputs) == f.sign() && slices.Max(inputs) == f.sign() {
					want |= f.sign()
				}
				require.Equal(t, want, got, "%v of %v %x", op, typ, inputs)
			}
		}
	}
}

func TestStableIgnoresOrderAndKeepsItsBound(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for _, typ := range realTypes {
		f := formats[typ]
		signed := func(x uint64) int64 { return int64(x&^f.sign()) * (1 - 2*int64(x/f.sign())) }
		for range 1000 {
			inputs := drawFinite(r, f, 200)
			got := stableOf(r, typ, StableSum, inputs)
			for range 3 {
				require.Equal(t, got, stableOf(r, typ, StableSum, inputs), "%v %x", typ, inputs)
			}
			sum, slack := exactSum(f, inputs)
			slack.Mul(slack, big.NewInt(int64(len(inputs)))).Rsh(slack, 96)
			for _, side := range []int64{-1, 1} {
				edge := new(big.Int).Mul(slack, big.NewInt(side))
				edge.Add(edge, sum)
				limit := int64(nearestTo(f, edge, 1)) * int64(edge.Sign())
				require.LessOrEqual(t, side*signed(got), side*limit, "%v %x", typ, inputs)
			}
		}
	}
}

func TestStableSpecialValues(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for _, typ := range realTypes {
		f := formats[typ]
		minus, inf, one, most := f.sign(), f.inf(), f.one(), f.inf()-1
		for _, wantThenInputs := range [][]uint64{
			{0, 0}, {minus, minus, minus}, {0, minus, 0}, {0, one, minus | one, minus}, {3, 1, 2},
			{inf, inf, minus | most}, {minus | inf, minus | inf, most, most}, {f.nan(), inf, minus | inf},
			{f.nan(), inf + 1}, {f.nan(), minus | inf + 5, inf + 2, one, inf},
			{most, most, most, minus | most}, {inf, most, most},
		} {
			assert.Equal(t, wantThenInputs[0], stableOf(r, typ, StableSum, wantThenInputs[1:]), "%v %x", typ, wantThenInputs)
		}
		assert.Equal(t, most, stableOf(r, typ, StableAvg, []uint64{most, most, most}), typ)
	}
	elems := [][]byte{bytesOf(1e16 + 2i), bytesOf(1 + 1e20i), bytesOf(-1e16 - 1e20i)}
	assert.Equal(t, 1+2i, valueOf[complex128](inAnyOrder(r, Number{Type: Complex128}.find(StableSum), elems)))
	elems = [][]byte{bytesOf[complex64](1e16 + 6i), bytesOf[complex64](3 + 1e20i), bytesOf[complex64](-1e16 - 1e20i)}
	assert.Equal(t, complex64(1+2i), valueOf[complex64](inAnyOrder(r, Number{Type: Complex64}.find(StableAvg), elems)))
}

func TestStableHoldsTwoToThe31Inputs(t *testing.T) {
	k := Number{Type: Float64}.find(StableSum)
	for exponent := range 64 {
		x, acc := math.Ldexp(1<<53-1, exponent)*float64(1-exponent/32*2), make([]byte, k.AccSize)
		k.Widen(start(acc), unsafe.Pointer(&x), 1)
		for range 31 {
			k.Combine(start(acc), start(acc), start(acc), start(acc), 1)
		}
		var sum float64
		k.Finish(unsafe.Pointer(&sum), start(acc), 1, 1)
		assert.Equal(t, bytesOf(x*(1<<31)), bytesOf(sum))
	}
}

func TestStablePairMatchesTheStages(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	for _, typ := range []Type{Float32, Float64, Complex64, Complex128} {
		k := Number{Type: typ}.find(StableSum)
		check := func(a, b []byte) {
			got := slices.Clone(a)
			k.Pair(start(got), start(got), start(got), start(b), 1)
			require.Equal(t, inAnyOrder(r, k, [][]byte{a, b}), got, "%v %x %x", typ, a, b)
		}
		for range 1000 {
			check(elements[typ].draw(r), elements[typ].draw(r))
		}
		// Only the last bit of the smaller input breaks the tie.
		for i := range 32 * 16 {
			big, gap := math.Ldexp(1, i/16), i%16
			switch typ {
			case Float32:
				check(bytesOf(float32(big)), bytesOf(float32(math.Ldexp(big+big/(1<<23), -16-gap))))
			case Float64:
				check(bytesOf(big), bytesOf(math.Ldexp(big+big/(1<<52), -43-gap)))
				check(bytesOf(-math.Ldexp(big+big/(1<<52), -43-gap)), bytesOf(big))
			}
		}
	}
}

func TestSubtotalsMatchTheStagesAndHoldMore(t *testing.T) {
	r, n := rand.New(rand.NewPCG(7, 7)), Number{Type: Float64}
	k := n.find(StableSum)
	for _, count := range []int{1, 3, subtotalLanes, 3*subtotalLanes + 5, 2*subtotalBlock + 1} {
		values, acc := make([]float64, count), make([]byte, 2*k.AccSize)
		for i := range values {
			// The top bin rises as the run goes on.
			values[i] = math.Ldexp(r.NormFloat64()+1, r.IntN(1+200*i/count))
			k.Widen(start(acc[k.AccSize:]), unsafe.Pointer(&values[i]), 1)
			k.Combine(start(acc), start(acc), start(acc), start(acc[k.AccSize:]), 1)
		}
		var want, got float64
		k.Finish(unsafe.Pointer(&want), start(acc), 1, count)
		subtotal := n.Subtotal(unsafe.Pointer(&values[0]), count)
		for range 32 {
			n.Total(unsafe.Pointer(&got), slices.Clone(subtotal))
			require.Equal(t, bytesOf(want), bytesOf(got), count)
			k.Combine(start(subtotal), start(subtotal), start(subtotal), start(subtotal), 2)
			want *= 2
		}
	}
}

func TestStableOpsOfIntegersAreThePlainOnes(t *testing.T) {
	for typ := Bool; typ <= Uint64; typ++ {
		n := Number{Type: typ}
		assert.True(t, n.find(StableSum) == n.find(Sum) && n.find(StableAvg) == n.find(Avg), typ)
	}
}

func BenchmarkStable(b *testing.B) {
	const n = 512
	r, k := rand.New(rand.NewPCG(1, 1)), Number{Type: Float64}.find(StableSum)
	elems := make([]float64, 2*n)
	for i := range elems {
		elems[i] = r.NormFloat64()
	}
	in, accs := unsafe.Pointer(&elems[0]), make([]byte, 3*n*k.AccSize)
	left, right, out := start(accs), start(accs[n*k.AccSize:]), start(accs[2*n*k.AccSize:])
	k.Widen(left, in, 2*n)
	for i, stage := range []func(){
		func() { k.Widen(out, in, n) }, func() { k.Combine(out, out, left, right, n) }, func() { k.Finish(out, left, n, 2) },
	} {
		b.Run(fmt.Sprint([]string{"Widen", "Combine", "Finish"}[i], "/", n), func(b *testing.B) {
			for b.Loop() {
				stage()
			}
		})
	}
}
