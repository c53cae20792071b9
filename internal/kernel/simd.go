//go:build amd64 || arm64

package kernel

import (
	"math/bits"
	"slices"
	"unsafe"
)

//go:generate go run -C gen . -out ../routines_amd64.s -table ../routines_amd64.go -arm64 ../routines_arm64

type (
	widen  = func(acc, elem unsafe.Pointer, n int)
	finish = func(elem, acc unsafe.Pointer, n, inputs int)
)

// routine is one generated loop, at each level of vectors, and the kernels it
// serves as one of their four stages. It takes its length in bytes: of
// accumulators for combine, and otherwise of elements.
type routine struct {
	types []Type
	ops   []Op
	// step must divide the length. It is a power of two, and doubles with each level.
	step          int
	combine, pair [vectorLevels]Combine
	widen         [vectorLevels]widen
	finish        [vectorLevels]finish
}

// accelerate puts the routines up to level l in front of the kernel's Go twins.
// Each takes its whole steps and hands the rest to the level below.
func accelerate(k *Kernel, id key, l level) {
	for _, r := range routines {
		if !slices.Contains(r.types, id.typ) || !slices.Contains(r.ops, id.op) {
			continue
		}
		plain := *k
		for i := range int(l) {
			switch step := r.step << i; {
			case r.combine[i] != nil:
				k.Combine = vectorCombine(r.combine[i], k.Combine, plain.Combine, k.AccSize, step, r.step)
			case r.pair[i] != nil:
				k.Pair = vectorCombine(r.pair[i], k.Pair, plain.Pair, k.ElemSize, step, r.step)
			case r.widen[i] != nil:
				k.Widen = vectorWiden(r.widen[i], plain, step)
			default:
				k.Finish = vectorFinish(r.finish[i], plain, step)
			}
		}
	}
}

// vectorCombine sends a run under least bytes straight to the twin, so that the
// shortest calls do not pass through every level.
//
//go:noinline
func vectorCombine(loop, below, twin Combine, size, step, least int) Combine {
	return func(out, echo, left, right unsafe.Pointer, n int) {
		bytes := n * size
		if bytes < least {
			twin(out, echo, left, right, n)
			return
		}
		bulk := bytes &^ (step - 1)
		if bulk > 0 {
			noteAccess(out, left, bulk, bulk)
			noteAccess(echo, right, bulk, bulk)
			loop(out, echo, left, right, bulk)
		}
		if bulk < bytes {
			below(unsafe.Add(out, bulk), unsafe.Add(echo, bulk), unsafe.Add(left, bulk), unsafe.Add(right, bulk),
				(bytes-bulk)>>bits.TrailingZeros(uint(size)))
		}
	}
}

//go:noinline
func vectorWiden(loop widen, k Kernel, step int) widen {
	twin, elemSize, accSize, lanes := k.Widen, k.ElemSize, k.AccSize, step/k.ElemSize
	return func(acc, elem unsafe.Pointer, n int) {
		bulk := n &^ (lanes - 1)
		if bulk > 0 {
			noteAccess(acc, elem, bulk*accSize, bulk*elemSize)
			loop(acc, elem, bulk*elemSize)
		}
		if bulk < n {
			twin(unsafe.Add(acc, bulk*accSize), unsafe.Add(elem, bulk*elemSize), n-bulk)
		}
	}
}

//go:noinline
func vectorFinish(loop finish, k Kernel, step int) finish {
	twin, elemSize, accSize, lanes := k.Finish, k.ElemSize, k.AccSize, step/k.ElemSize
	return func(elem, acc unsafe.Pointer, n, inputs int) {
		bulk := n &^ (lanes - 1)
		if bulk > 0 {
			noteAccess(elem, acc, bulk*elemSize, bulk*accSize)
			loop(elem, acc, bulk*elemSize, inputs)
		}
		if bulk < n {
			twin(unsafe.Add(elem, bulk*elemSize), unsafe.Add(acc, bulk*accSize), n-bulk, inputs)
		}
	}
}
