package kernel

import (
	"math"
	"unsafe"
)

// located has the layout of datahandler.Located.
type located[V any] struct {
	value V
	index int64
}

func (l *located[V]) store(out, echo unsafe.Pointer, i int) {
	v := *l
	*at[located[V]](out, i), *at[located[V]](echo, i) = v, v
}

// wins reports whether a beats b under MinLoc or MaxLoc, or else tie if neither does.
func wins[V ordered](op Op, a, b V, tie bool) bool {
	if a < b || a > b {
		return (a < b) == (op == MinLoc)
	}
	x, y := float64(a), float64(b)
	switch nanX, nanY := math.IsNaN(x), math.IsNaN(y); {
	case nanX != nanY:
		return nanX
	case !nanX && math.Signbit(x) != math.Signbit(y):
		return math.Signbit(x) == (op == MinLoc)
	}
	return tie
}

//go:noinline
func locate[V ordered](op Op) Combine {
	return func(out, echo, left, right unsafe.Pointer, n int) {
		for i := range n {
			a, b := at[located[V]](left, i), at[located[V]](right, i)
			if wins(op, b.value, a.value, b.index < a.index) {
				a = b
			}
			a.store(out, echo, i)
		}
	}
}
