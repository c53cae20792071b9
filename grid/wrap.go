package grid

import (
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/blocks"
)

// wrap is a blocks.Wrap as offsets into the block's memory. It makes all its runs at each
// step of its loops. On the last axis the two ends of a row, which share cache lines and
// pages with the rows beside it, are so fetched once.
type wrap struct {
	loops []loop // slowest first; there is at least one
	runs  []blocks.Run
}

type loop struct{ n, stride int }

// newWrap lays w over the row-major memory of a box.
func newWrap(w blocks.Wrap, memory blocks.Box) wrap {
	var loops []loop
	last, across := len(memory.Lo)-1, w.Across.Shape()
	first, stride, step := 0, 1, 0
	for axis, extent := range slices.Backward(memory.Shape()) {
		if axis == w.Axis {
			first, step = first-memory.Lo[axis]*stride, stride
		} else {
			first += (w.Across.Lo[axis] - memory.Lo[axis]) * stride
		}
		if axis != w.Axis && axis != last {
			loops = slices.Insert(loops, 0, loop{across[axis], stride})
		}
		stride *= extent
	}
	if loops == nil {
		loops = []loop{{1, 0}}
	}
	var runs []blocks.Run
	for _, r := range w.Runs {
		if w.Axis == last {
			runs = append(runs, blocks.Run{Dst: first + r.Dst, Src: first + r.Src, N: r.N})
			continue
		}
		for i := range r.N {
			runs = append(runs, blocks.Run{Dst: first + (r.Dst+i)*step, Src: first + (r.Src+i)*step, N: across[last]})
		}
	}
	return wrap{loops, runs}
}

// fewCells is the length up to which a loop is quicker than a call of copy.
const fewCells = 4

func copyRuns[T any](data []T, loops []loop, runs []blocks.Run) {
	switch l := loops[0]; {
	case len(loops) > 1:
		for i := range l.n {
			copyRuns(data[i*l.stride:], loops[1:], runs)
		}
	case len(runs) == 2 && runs[0].N == runs[1].N && runs[0].N <= fewCells:
		for i := range runs[0].N {
			copyEnds(data[i:], l, runs[0], runs[1])
		}
	default:
		for i := range l.n {
			row := data[i*l.stride:]
			for _, r := range runs {
				copy(row[r.Dst:r.Dst+r.N], row[r.Src:r.Src+r.N])
			}
		}
	}
}

// copyEnds copies the first cell of two runs, at each step of a loop. Every step misses the
// cache, and with the bounds checked once, more of them are under way together.
func copyEnds[T any](data []T, l loop, a, b blocks.Run) {
	end := (l.n - 1) * l.stride
	first := func(at int) unsafe.Pointer { return unsafe.Pointer(&data[at : at+end+1 : len(data)][0]) }
	dstA, srcA, dstB, srcB := first(a.Dst), first(a.Src), first(b.Dst), first(b.Src)
	step := l.stride * int(unsafe.Sizeof(data[0]))
	for at, n := 0, l.n; n > 0; at, n = at+step, n-1 {
		*(*T)(unsafe.Add(dstA, at)) = *(*T)(unsafe.Add(srcA, at))
		*(*T)(unsafe.Add(dstB, at)) = *(*T)(unsafe.Add(srcB, at))
	}
}
