package datahandler

import (
	"reflect"
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
)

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
	if row.stride > 1 && v.n > 1 {
		return nil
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
	if at := v.start + i; len(buf) > 0 && at+len(buf) <= row.n { // all in the first row
		transferRow(buf, v.data[at*row.stride:], row.stride, unpack)
		return
	}
	for len(buf) > 0 {
		offset, column := v.offset(i), (v.start+i)%row.n
		together := row.stride == 1 && plane.stride > row.n // whole rows may share a vector
		for r := (v.start + i) / row.n % plane.n; r < plane.n && len(buf) > 0; {
			n, rows := min(row.n-column, len(buf)), 1
			if together && column == 0 {
				together = false
				if whole := min(plane.n-r, len(buf)/row.n); byVectors(buf, v.data[offset:], row.n, plane.stride, whole, unpack) {
					n, rows = whole*row.n, whole
				}
			}
			if rows == 1 {
				transferRow(buf[:n], v.data[offset:], row.stride, unpack)
			}
			offset += rows*plane.stride - column*row.stride
			buf, i, column, r = buf[n:], i+n, 0, r+rows
		}
	}
}

// byVectors copies runs of width elements, which begin stride apart in data, to or from buf,
// if a kernel can.
func byVectors[T any](buf, data []T, width, stride, runs int, unpack bool) bool {
	t := reflect.TypeFor[T]()
	for t.Kind() == reflect.Array {
		t = t.Elem()
	}
	if runs < 2 || t.Kind() > reflect.Complex128 { // it may hold pointers
		return false
	}
	packed, spaced := unsafe.Pointer(&buf[:runs*width][0]), unsafe.Pointer(&data[:(runs-1)*stride+width][0])
	width, stride = width*sizeOf[T](), stride*sizeOf[T]()
	if unpack {
		return kernel.Scatter(spaced, packed, width, stride, runs)
	}
	return kernel.Gather(packed, spaced, width, stride, runs)
}

// fewElements is the length up to which a loop is quicker than a call.
const fewElements = 4

func transferRow[T any](buf, data []T, stride int, unpack bool) {
	switch {
	case len(buf) <= fewElements && unpack:
		for i := range buf {
			data[i*stride] = buf[i]
		}
	case len(buf) <= fewElements:
		for i := range buf {
			buf[i] = data[i*stride]
		}
	case stride > 1 && byVectors(buf, data, 1, stride, len(buf), unpack):
	case unpack:
		copyStrided(data, stride, buf, 1, len(buf))
	default:
		copyStrided(buf, 1, data, stride, len(buf))
	}
}

// copyStrided copies n elements, at least one. Checking the bounds once, and moving
// four at a time, makes it half again as quick as a plain loop.
func copyStrided[T any](dst []T, dstStride int, src []T, srcStride, n int) {
	if dstStride == 1 && srcStride == 1 {
		copy(dst[:n], src[:n])
		return
	}
	dst[(n-1)*dstStride] = src[(n-1)*srcStride]
	to, from := unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0])
	d, s := dstStride*sizeOf[T](), srcStride*sizeOf[T]()
	// The last element is done, so neither pointer ever passes it.
	for n--; n >= 4; n -= 4 {
		*(*T)(to) = *(*T)(from)
		*(*T)(unsafe.Add(to, d)) = *(*T)(unsafe.Add(from, s))
		to, from = unsafe.Add(to, 2*d), unsafe.Add(from, 2*s)
		*(*T)(to) = *(*T)(from)
		*(*T)(unsafe.Add(to, d)) = *(*T)(unsafe.Add(from, s))
		to, from = unsafe.Add(to, 2*d), unsafe.Add(from, 2*s)
	}
	for ; n > 0; n-- {
		*(*T)(to) = *(*T)(from)
		to, from = unsafe.Add(to, d), unsafe.Add(from, s)
	}
}
