package kernel

import (
	"fmt"
	"testing"
	"unsafe"
)

// benchmarkPairs times two-input reductions, in which echo is right, as it is when a
// received chunk is passed on. Each call moves on through runs of span bytes.
func benchmarkPairs(b *testing.B, span int, count func(k *Kernel) int) {
	eachKernel(func(id key, name string) {
		b.Run(name, func(b *testing.B) {
			k := build(id, best)
			n, reduce := count(k), pairwise(k)
			size, offset := n*k.ElemSize, 0
			out, left, right := newRun(span, 0, nil), newRun(span, 0, nil), newRun(span, 0, nil)
			// Zeros stay zeros; other inputs would decay to slow subnormals.
			clear(left.data())
			clear(right.data())
			b.SetBytes(int64(size))
			for b.Loop() {
				r := unsafe.Add(right.ptr(), offset)
				reduce(unsafe.Add(out.ptr(), offset), r, unsafe.Add(left.ptr(), offset), r, n)
				if offset += size; offset+size > span {
					offset = 0
				}
			}
		})
	})
}

func BenchmarkChunk(b *testing.B) {
	for _, span := range []int{64 << 10, 2 << 20} {
		b.Run(fmt.Sprint(span>>10, "KiB"), func(b *testing.B) {
			benchmarkPairs(b, span, func(k *Kernel) int { return 64 << 10 / k.ElemSize })
		})
	}
}

func BenchmarkShort(b *testing.B) {
	for _, n := range []int{2, 8} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { benchmarkPairs(b, 1024, func(*Kernel) int { return n }) })
	}
}

func BenchmarkCopy(b *testing.B) {
	const size = 64 << 10
	memory := make([]byte, 3*size)
	for name, f := range map[string]func(dst, src unsafe.Pointer, n int){"Copy": Copy, "Stream": Stream, "builtin": move} {
		for _, gap := range []int{0, 8, 32, 64, 1000, 2048} {
			b.Run(fmt.Sprint(name, "/gap=", gap), func(b *testing.B) {
				b.SetBytes(size)
				for b.Loop() {
					f(unsafe.Pointer(&memory[size+gap]), unsafe.Pointer(&memory[0]), size)
				}
			})
		}
	}
}
