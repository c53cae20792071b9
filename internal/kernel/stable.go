package kernel

import (
	"math"
	"math/bits"
	"unsafe"
)

// binned is the accumulator of StableSum and StableAvg. The exponents of a float format are
// cut into bins of 32 at fixed places, which cuts each input into 32-bit digits. An
// accumulator has the sums of the digits in four bins, from the highest that an input has
// reached downward. Nothing is carried between bins until the end, so a bin's sum is either
// exact or dropped whole, and which of the two depends only on the largest input.
//
// Each input thus loses less than 2^-96 of the largest input's magnitude, and their sum is
// rounded once, to nearest even. It holds 2^31 inputs. Its zero value is the empty sum.
type binned struct {
	d0, d1, d2, d3 int64 // d0 is the sum in bin top, d1 that in the bin below, and so on
	top            uint32
	seen           inputKinds
}

// inputKinds is a set of what a sum's digits do not show.
type inputKinds uint32

const (
	notMinusZero inputKinds = 1 << iota
	minusZero
	plusInf
	minusInf
	notANumber = plusInf | minusInf
)

// format describes a binary float by the widths of its fields.
type format struct{ exponent, fraction uint }

// floatBits holds a float of any format.
type floatBits interface{ uint16 | uint32 | uint64 }

var (
	single, double = format{8, 23}, format{11, 52}

	formats = map[Type]format{
		Float16: {5, 10}, BFloat16: {8, 7}, Float32: single, Float64: double, Complex64: single, Complex128: double,
	}
)

func (f format) sign() uint64 { return 1 << ((f.exponent + f.fraction) & 63) }
func (f format) inf() uint64  { return f.sign() - 1<<(f.fraction&63) }
func (f format) one() uint64  { return f.inf() >> 1 & f.inf() }
func (f format) nan() uint64  { return f.inf() | 1<<(f.fraction-1) }

// offset is added to a biased exponent to find its bin. It puts 1 in the middle of one, so that
// most everyday inputs share a bin, and branches on it are predicted.
func (f format) offset() uint64 { return (17 - 1<<((f.exponent-1)&63)) & 31 }

// stableKernel returns the StableSum or StableAvg of a float or complex type.
func stableKernel(id key) *Kernel {
	f, mean := formats[id.typ], id.op == StableAvg
	switch id.typ {
	case Float16, BFloat16:
		return binnedKernel[uint16](f, 1, mean, nil)
	case Float32:
		return binnedKernel[uint32](f, 1, mean, stablePair32)
	case Float64:
		return binnedKernel[uint64](f, 1, mean, stablePair64)
	case Complex64:
		return binnedKernel[uint32](f, 2, mean, stablePair32)
	case Complex128:
		return binnedKernel[uint64](f, 2, mean, stablePair64)
	}
	return nil
}

// binnedKernel sums elements that consist of the given number of floats. pair, which may be nil,
// is the Pair of their sum.
func binnedKernel[B floatBits](f format, parts int, mean bool, pair Combine) *Kernel {
	k := &Kernel{
		ElemSize: parts * sizeOf[B](), AccSize: parts * sizeOf[binned](),
		Widen:   func(acc, elem unsafe.Pointer, n int) { widenBinned[B](f, acc, elem, parts*n) },
		Combine: func(out, echo, left, right unsafe.Pointer, n int) { sumBinned(out, echo, left, right, parts*n) },
		Finish: func(elem, acc unsafe.Pointer, n, inputs int) {
			divisor := uint64(1)
			if mean {
				divisor = uint64(max(inputs, 1))
			}
			for i := range parts * n {
				*at[B](elem, i) = B(at[binned](acc, i).round(f, 0, divisor))
			}
		},
	}
	if pair != nil && !mean {
		k.Pair = func(out, echo, left, right unsafe.Pointer, n int) { pair(out, echo, left, right, parts*n) }
	}
	return k
}

// stablePair32 adds plainly: a float32 that would lose digits is too small to move the other.
func stablePair32(out, echo, left, right unsafe.Pointer, n int) {
	nan := uint32(single.nan())
	for i := range n {
		v := math.Float32bits(*at[float32](left, i) + *at[float32](right, i))
		if v<<1 > 0xff<<24 {
			v = nan
		}
		*at[uint32](out, i), *at[uint32](echo, i) = v, v
	}
}

// stablePair64 adds plainly, unless the smaller input may both lose digits and move the other.
func stablePair64(out, echo, left, right unsafe.Pointer, n int) {
	const whole, negligible = 44, 56 // gaps between exponents
	for i := range n {
		a, b := *at[uint64](left, i), *at[uint64](right, i)
		v, gap := math.Float64bits(math.Float64frombits(a)+math.Float64frombits(b)), int(a<<1>>53)-int(b<<1>>53)
		if v<<1 > 0x7ff<<53 || uint(gap+whole) > 2*whole && max(gap, -gap) < negligible {
			v = binnedPair64(a, b)
		}
		*at[uint64](out, i), *at[uint64](echo, i) = v, v
	}
}

func binnedPair64(a, b uint64) uint64 {
	var accs [2]binned
	sum := unsafe.Pointer(&accs)
	widenBinned[uint64](double, sum, unsafe.Pointer(&[2]uint64{a, b}), 2)
	sumBinned(sum, sum, sum, unsafe.Pointer(&accs[1]), 1)
	return accs[0].round(double, 0, 1)
}

func widenBinned[B floatBits](f format, acc, elem unsafe.Pointer, n int) {
	// Multiplying is quicker than shifting by a variable.
	scale, offset := uint64(1)<<f.exponent, f.offset()
	elems, accs := unsafe.Slice((*B)(elem), n), unsafe.Slice((*binned)(acc), n)
	for i, b := range elems {
		x, a := uint64(b)<<(64-8*unsafe.Sizeof(b)), &accs[i]
		exponent, fraction := bits.Mul64(x<<1, scale)
		significand, sign := fraction>>1|1<<63, int64(x)>>63
		a.seen = notMinusZero
		if exponent-1 >= scale-2 {
			switch {
			case x == 1<<63:
				a.seen = minusZero
			case exponent != 0 && fraction != 0:
				a.seen = notANumber
			case exponent != 0:
				a.seen = plusInf << (x >> 63)
			}
			exponent, significand = 1, fraction>>1
		}
		exponent += offset
		// The leading bit goes to its place in the top digit. 53 bits never reach the fourth.
		high, low := bits.Mul64(significand, 1<<32<<(exponent&31))
		high = high<<1 | low>>63
		a.d0, a.d1, a.d2, a.d3 = int64(high>>32)^sign-sign, int64(uint32(high))^sign-sign, int64(uint32(low>>31))^sign-sign, 0
		a.top = uint32(exponent >> 5)
	}
}

func sumBinned(out, echo, left, right unsafe.Pointer, n int) {
	outs, lefts, rights := unsafe.Slice((*binned)(out), n), unsafe.Slice((*binned)(left), n), unsafe.Slice((*binned)(right), n)
	for i := range outs {
		a, b, sum := &lefts[i], &rights[i], &outs[i]
		if a.top == b.top {
			sum.d0 = a.d0 + b.d0
			sum.d1 = a.d1 + b.d1
			sum.d2 = a.d2 + b.d2
			sum.d3 = a.d3 + b.d3
			sum.top, sum.seen = a.top, a.seen|b.seen
			continue
		}
		if a.top < b.top {
			a, b = b, a
		}
		var d1, d2, d3 int64
		switch a.top - b.top {
		case 1:
			d1, d2, d3 = b.d0, b.d1, b.d2
		case 2:
			d2, d3 = b.d0, b.d1
		case 3:
			d3 = b.d0
		}
		*sum = binned{a.d0, a.d1 + d1, a.d2 + d2, a.d3 + d3, a.top, a.seen | b.seen}
	}
	if echo != out {
		copy(unsafe.Slice((*binned)(echo), n), outs)
	}
}

// round returns the bits of the float nearest to the sum over divisor. above is the sum in
// the bin over the top one.
func (a *binned) round(f format, above int64, divisor uint64) uint64 {
	if a.seen&notMinusZero == 0 || a.seen&notANumber != 0 {
		return a.seen.result(f)
	}
	// Carry between the digits, into the 192-bit integer w2:w1:w0, and take its magnitude.
	w0, carry := bits.Add64(uint64(a.d3), uint64(a.d2)<<32, 0)
	w1, carry := bits.Add64(uint64(a.d1), uint64(a.d0)<<32, carry)
	w2 := uint64(above+a.d1>>63+a.d0>>32) + carry
	spill := a.d3>>63 + a.d2>>32
	w1, carry = bits.Add64(w1, uint64(spill), 0)
	w2 += uint64(spill>>63) + carry
	sign := uint64(int64(w2) >> 63)
	w0, borrow := bits.Sub64(w0^sign, sign, 0)
	w1, borrow = bits.Sub64(w1^sign, sign, borrow)
	w2, _ = bits.Sub64(w2^sign, sign, borrow)
	if w2|w1|w0 == 0 {
		return 0
	}

	exponent := 32*int(a.top) - int(f.offset()) + 95 // biased, of the top bit of w2
	for w2 == 0 {
		w2, w1, w0, exponent = w1, w0, 0, exponent-64
	}
	if divisor > 1 {
		var rest uint64
		w2, rest = bits.Div64(0, w2, divisor)
		w1, rest = bits.Div64(rest, w1, divisor)
		w0, rest = bits.Div64(rest, w0, divisor)
		w0 |= min(rest, 1)
		if w2 == 0 {
			w2, w1, w0, exponent = w1, w0, 0, exponent-64
		}
	}
	shift := uint(bits.LeadingZeros64(w2)) & 63
	significand := w2<<shift | w1>>1>>(63-shift) | min(w1<<shift|w0, 1)
	return f.nearest(significand, exponent-int(shift)) | sign&f.sign()
}

// result is the sum of inputs that include an infinity or NaN, or nothing but -0.
func (seen inputKinds) result(f format) uint64 {
	switch {
	case seen&notANumber == notANumber:
		return f.nan()
	case seen&plusInf != 0:
		return f.inf()
	case seen&minusInf != 0:
		return f.inf() | f.sign()
	case seen == minusZero:
		return f.sign()
	}
	return 0
}

// nearest rounds a significand whose top bit is set, and has the given biased exponent.
// Its lowest bit stands for all that lie below.
func (f format) nearest(significand uint64, exponent int) uint64 {
	if exponent < 1 {
		shift := uint(min(1-exponent, 64))
		significand, exponent = significand>>shift|min(significand<<(64-shift), 1), 1
	}
	kept, dropped := significand>>((63-f.fraction)&63), significand<<((f.fraction+1)&63)
	_, up := bits.Add64(dropped, 1<<63-1, kept&1)
	return min(uint64(exponent-1)<<(f.fraction&63)+kept+up, f.inf())
}
