package datahandler

import "unsafe"

// longRun is the bytes from which working on a run in place beats packing it.
const longRun = 512

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

// Len returns the number of elements.
func (v *View[T]) Len() int { return v.n }

// At returns element i, in the order of the view's layout.
func (v *View[T]) At(i int) T { return v.data[v.offset(i)] }

// Set replaces element i.
func (v *View[T]) Set(i int, x T) { v.data[v.offset(i)] = x }

// Split returns elements start to end-1 as a *View of one axis.
func (v *View[T]) Split(start, end int) Handler[T] { return v.window(start, end) }

func (v *View[T]) window(start, end int) *View[T] {
	checkRange(start, end, v.n)
	n := end - start
	return &View[T]{data: v.data, layout: v.layout, shape: []int{n}, loops: v.loops, start: v.start + start, n: n}
}

// offset returns where element i lies in data.
func (v *View[T]) offset(i int) int {
	checkRange(i, i+1, v.n)
	i += v.start
	offset := 0
	for _, l := range v.loops {
		if i < l.n {
			return offset + i*l.stride
		}
		offset += i % l.n * l.stride
		i /= l.n
	}
	return offset
}

// adjacent returns the elements from i on that are neighbours in memory.
func (v *View[T]) adjacent(i int) []T {
	n := 1
	if row := v.loops[0]; row.stride == 1 {
		n = min(row.n-(v.start+i)%row.n, v.n-i)
	}
	return v.data[v.offset(i):][:n:n]
}

// Run returns the memory from element i to the end of its run, if the view is
// contiguous or its runs are long, and otherwise nil.
func (v *View[T]) Run(i int) []T {
	if i == v.n {
		return nil
	}
	row := v.loops[0]
	if end := v.start + v.n; row.stride == 1 && end <= row.n { // all in one row, so nothing to divide
		return v.data[v.start:end:end][i:]
	}
	if (row.stride == 1 && row.n*sizeOf[T]() >= longRun) || len(v.adjacent(0)) == v.n {
		return v.adjacent(i)
	}
	return nil
}

// Pack copies len(dst) elements, from element start on, into dst.
func (v *View[T]) Pack(dst []T, start int) { v.transfer(dst, start, false) }

// Unpack copies src over the elements from start on.
func (v *View[T]) Unpack(start int, src []T) { v.transfer(src, start, true) }

// transfer steps through the two fastest loops, and divides only to enter a plane.
func (v *View[T]) transfer(buf []T, i int, unpack bool) {
	checkRange(i, i+len(buf), v.n)
	row, plane := v.loops[0], v.loops[1]
	for len(buf) > 0 {
		offset, column := v.offset(i), (v.start+i)%row.n
		for r := (v.start + i) / row.n % plane.n; r < plane.n && len(buf) > 0; r++ {
			n := min(row.n-column, len(buf))
			if unpack {
				scatter(v.data[offset:], row.stride, buf[:n])
			} else {
				gather(buf[:n], v.data[offset:], row.stride)
			}
			offset += plane.stride - column*row.stride
			buf, i, column = buf[n:], i+n, 0
		}
	}
}

// fewElements is the length up to which a loop is quicker than a call of copy.
const fewElements = 4

func gather[T any](dst, src []T, stride int) {
	if stride == 1 && len(dst) > fewElements {
		copy(dst, src)
		return
	}
	for i := range dst {
		dst[i] = src[i*stride]
	}
}

func scatter[T any](dst []T, stride int, src []T) {
	if stride == 1 && len(src) > fewElements {
		copy(dst, src)
		return
	}
	for i := range src {
		dst[i*stride] = src[i]
	}
}
