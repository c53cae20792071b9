package kernel

import "unsafe"

const (
	// subtotalLanes is how many values are widened at a time.
	subtotalLanes = 64
	// subtotalBlock is how many are summed between carries.
	subtotalBlock = 1 << 16
)

// Subtotal sums a run of up to 2^62 elements, of a type that has StableSum, without rounding.
// It returns two of that op's accumulators, of which the second counts in units of 2^32. However
// long their runs were, 2^31 subtotals can be combined as such, for [Number.Total] to round.
func (n Number) Subtotal(elems unsafe.Pointer, count int) []byte {
	k := n.find(StableSum)
	buffer := make([]byte, (2+2*min(count, subtotalLanes))*k.AccSize)
	low := unsafe.Pointer(&buffer[0])
	for done := 0; done < count; done += subtotalBlock {
		sum := unsafe.Add(low, 2*k.AccSize)
		k.fold(sum, unsafe.Add(elems, done*k.ElemSize), min(count-done, subtotalBlock))
		k.Combine(low, low, low, sum, 1)
		for part := range k.AccSize / sizeOf[binned]() { // none in an integer
			at[binned](low, part).carry(at[binned](unsafe.Add(low, k.AccSize), part))
		}
	}
	return buffer[:2*k.AccSize]
}

// Total stores in elem the StableSum that a subtotal, or a combination of them, stands for.
func (n Number) Total(elem unsafe.Pointer, subtotal []byte) {
	size, accs := len(subtotal)/2, unsafe.Pointer(&subtotal[0])
	f, isFloat := formats[n.Type]
	if !isFloat {
		move(elem, accs, size)
		return
	}
	for part := range size / sizeOf[binned]() {
		low, high := *at[binned](accs, part), *at[binned](unsafe.Add(accs, size), part)
		low.carry(&high)
		low.d0, low.d1, low.d2 = low.d0+high.d1, low.d1+high.d2, low.d2+high.d3
		storeBits(elem, n.Type.width(), part, low.round(f, high.d0, 1))
	}
}

// fold combines n > 0 elements into the first of 2*min(n, subtotalLanes) accumulators.
func (k *Kernel) fold(accs, elems unsafe.Pointer, n int) {
	widen := k.Widen
	if widen == nil {
		widen = func(acc, elem unsafe.Pointer, n int) { move(acc, elem, n*k.ElemSize) }
	}
	lanes := min(n, subtotalLanes)
	widen(accs, elems, lanes)
	for done, next := lanes, unsafe.Add(accs, lanes*k.AccSize); done < n; done += lanes {
		length := min(n-done, lanes)
		widen(next, unsafe.Add(elems, done*k.ElemSize), length)
		k.Combine(accs, accs, accs, next, length)
	}
	for ; lanes > 1; lanes -= lanes / 2 {
		k.Combine(accs, accs, accs, unsafe.Add(accs, (lanes-lanes/2)*k.AccSize), lanes/2)
	}
}

// carry moves all but the low 32 bits of each bin's sum to the same bin of high.
func (a *binned) carry(high *binned) {
	const digit = 1<<32 - 1
	excess, sum := binned{a.d0 >> 32, a.d1 >> 32, a.d2 >> 32, a.d3 >> 32, a.top, 0}, unsafe.Pointer(high)
	sumBinned(sum, sum, sum, unsafe.Pointer(&excess), 1)
	a.d0, a.d1, a.d2, a.d3 = a.d0&digit, a.d1&digit, a.d2&digit, a.d3&digit
}
