package kernel

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/half"
)

// element describes a type to the tests, which hold its values as bytes.
type element struct {
	size int
	draw func(r *rand.Rand) []byte
	// reduce folds the inputs from the left, as plain Go does.
	reduce func(op Op, inputs [][]byte) []byte
	// canon clears padding and NaN payloads, which no result promises.
	canon func(b []byte) []byte
}

func bytesOf[T any](v T) []byte {
	return slices.Clone(unsafe.Slice((*byte)(unsafe.Pointer(&v)), unsafe.Sizeof(v)))
}

func valueOf[T any](b []byte) (v T) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&v)), unsafe.Sizeof(v)), b)
	return v
}

func describe[T any](draw func(*rand.Rand) T, reduce func(Op, []T) T, canon func(T) T) element {
	return element{
		size: sizeOf[T](),
		draw: func(r *rand.Rand) []byte { return bytesOf(draw(r)) },
		reduce: func(op Op, inputs [][]byte) []byte {
			values := make([]T, len(inputs))
			for i, b := range inputs {
				values[i] = valueOf[T](b)
			}
			return bytesOf(reduce(op, values))
		},
		canon: func(b []byte) []byte { return bytesOf(canon(valueOf[T](b))) },
	}
}

func foldOrdered[T ordered](op Op, values []T) T {
	acc := values[0]
	for _, v := range values[1:] {
		acc = map[Op]T{Sum: acc + v, Avg: acc + v, Prod: acc * v, Min: min(acc, v), Max: max(acc, v)}[op]
	}
	if op == Avg {
		acc /= T(len(values))
	}
	return acc
}

func foldIntegers[T integer](op Op, values []T) T {
	acc := values[0]
	switch op {
	case And, Or, Xor:
		for _, v := range values[1:] {
			acc = map[Op]T{And: acc & v, Or: acc | v, Xor: acc ^ v}[op]
		}
		return acc
	case Avg:
		total := new(big.Int)
		for _, v := range values {
			if v < 0 {
				total.Add(total, big.NewInt(int64(v)))
			} else {
				total.Add(total, new(big.Int).SetUint64(uint64(v)))
			}
		}
		if total.Quo(total, big.NewInt(int64(len(values)))).Sign() < 0 {
			return T(total.Int64())
		}
		return T(total.Uint64())
	}
	return foldOrdered(op, values)
}

func integers[T integer]() element {
	top := T(1) << (8*sizeOf[T]() - 1)
	return describe(func(r *rand.Rand) T {
		return []T{0, 1, ^T(0), ^T(2), top, top - 1, top + 1, T(r.Uint64()), T(r.Uint64()), T(r.Uint64())}[r.IntN(10)]
	}, foldIntegers[T], func(v T) T { return v })
}

// drawBits favours the edges of a float format, given the bits of its +Inf and of 1.
func drawBits[B uint16 | uint32 | uint64](r *rand.Rand, inf, one B) B {
	near := one + B(r.Uint64())%(^inf&(inf-1))
	magnitude := []B{0, 0, 1, one, inf, inf - 1, inf + 1, ^B(0), B(r.Uint64()), B(r.Uint64()), near, near}[r.IntN(12)]
	return magnitude ^ B(r.IntN(2))<<(8*sizeOf[B]()-1)
}

func draw32(r *rand.Rand) float32 {
	return math.Float32frombits(drawBits[uint32](r, 0x7f8<<20, 0x3f8<<20))
}
func draw64(r *rand.Rand) float64 {
	return math.Float64frombits(drawBits[uint64](r, 0x7ff<<52, 0x3ff<<52))
}

func oneNaN[T float](v T) T {
	if math.IsNaN(float64(v)) {
		return T(math.NaN())
	}
	return v
}

func halves[H interface {
	~uint16
	Float32() float32
}](round func(float32) H) element {
	return describe(
		func(r *rand.Rand) H { return H(drawBits(r, uint16(round(float32(math.Inf(1)))), uint16(round(1)))) },
		func(op Op, values []H) H {
			wide := make([]float32, len(values))
			for i, v := range values {
				wide[i] = v.Float32()
			}
			return round(foldOrdered(op, wide))
		},
		func(v H) H { return round(oneNaN(v.Float32())) })
}

func complexes[T float](draw func(*rand.Rand) T) element {
	return describe(func(r *rand.Rand) [2]T { return [2]T{draw(r), draw(r)} },
		func(op Op, values [][2]T) [2]T {
			acc := values[0]
			for _, v := range values[1:] {
				a, b, c, d := float64(acc[0]), float64(acc[1]), float64(v[0]), float64(v[1])
				if op == Prod {
					acc = [2]T{T(float64(a*c) - float64(b*d)), T(float64(a*d) + float64(b*c))}
				} else {
					acc = [2]T{acc[0] + v[0], acc[1] + v[1]}
				}
			}
			if op == Avg {
				acc = [2]T{acc[0] / T(len(values)), acc[1] / T(len(values))}
			}
			return acc
		},
		func(v [2]T) [2]T { return [2]T{oneNaN(v[0]), oneNaN(v[1])} })
}

// locatedOf finds the extreme value by Min or Max, then its lowest index.
// Its inputs have noise for padding.
func locatedOf(value element, size int) element {
	index := func(b []byte) int64 { return valueOf[int64](b[size-8:]) }
	return element{
		size: size,
		draw: func(r *rand.Rand) []byte {
			b := binary.NativeEndian.AppendUint64(value.draw(r), r.Uint64())[:size-8]
			return append(b, elements[Int64].draw(r)...)
		},
		reduce: func(op Op, inputs [][]byte) (winner []byte) {
			extreme := value.canon(value.reduce(map[Op]Op{MinLoc: Min, MaxLoc: Max}[op], inputs))
			for _, b := range inputs {
				if slices.Equal(value.canon(b), extreme) && (winner == nil || index(b) < index(winner)) {
					winner = b
				}
			}
			return winner
		},
		canon: func(b []byte) []byte { return append(value.canon(b), b[size-8:]...) },
	}
}

var elements = map[Type]element{
	Bool: describe(func(r *rand.Rand) uint8 { return uint8(r.IntN(2)) }, foldIntegers, func(v uint8) uint8 { return v }),
	Int8: integers[int8](), Int16: integers[int16](), Int32: integers[int32](), Int64: integers[int64](),
	Uint8: integers[uint8](), Uint16: integers[uint16](), Uint32: integers[uint32](), Uint64: integers[uint64](),
	Float16: halves(half.RoundFloat16), BFloat16: halves(half.RoundBFloat16),
	Float32: describe(draw32, foldOrdered, oneNaN), Float64: describe(draw64, foldOrdered, oneNaN),
	Complex64: complexes(draw32), Complex128: complexes(draw64),
}
