package invoke

import (
	"context"
	"io"
	"reflect"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

type key struct{}

// deep makes the stack grow, and so move, under the handler.
func deep(n int) byte {
	var frame [256]byte
	if frame[n%256] = 1; n > 0 {
		return deep(n-1) + frame[7]
	}
	runtime.GC()
	return 0
}

func check[M any](t *testing.T, message M) {
	ctx := context.WithValue(t.Context(), key{}, 1)
	f := reflect.ValueOf(func(got *M, given context.Context, m M) error {
		deep(200)
		require.Same(t, ctx, given)
		*got = m
		return io.EOF
	})
	for _, call := range []Func{New(f), reflective(f)} {
		got, done := new(M), make(chan error)
		go func() { done <- call(unsafe.Pointer(got), ctx, unsafe.Pointer(&message)) }()
		require.Equal(t, io.EOF, <-done)
		require.Equal(t, message, *got)
	}
}

func TestEveryShapeOfMessageArrives(t *testing.T) {
	type mixed struct {
		a int8
		b float32
		_ struct{}
		c uint16
		d complex64
		e [1]bool
		_ [0]int
		g complex128
	}
	type halo struct {
		step, side int
		values     []float64
	}
	type wide struct {
		a, b halo
		c    string
		d    map[int]int
		e    *int
	}
	h := halo{-1, 2, []float64{3, 4}}
	check(t, struct{}{})
	check(t, int8(-3))
	check(t, float32(1.5))
	check(t, "text")
	check[error](t, io.ErrClosedPipe)
	check(t, mixed{a: -1, b: 2, c: 3, d: 4 + 5i, e: [1]bool{true}, g: 6 + 7i})
	check(t, struct {
		a int
		_ [2]struct{}
		b int
	}{a: 1, b: 2})
	check(t, struct {
		a int
		_ struct{ _ [2][0]int }
	}{a: 1})
	check(t, [2]struct{}{})
	check(t, h)
	check(t, [2]halo{h, h})
	check(t, struct{ a, b halo }{h, h})
	check(t, wide{h, h, "c", map[int]int{1: 2}, new(5)})
	check(t, struct{ a, b, c, d, e, f, g, h complex128 }{1, 2, 3, 4, 5, 6, 7, 8i})
	check(t, struct{ a, b, c, d, e, f, g, h, i complex64 }{1, 2, 3, 4, 5, 6, 7, 8, 9i})
	check(t, [3]byte{1, 2, 3})
	check(t, [128]byte{127: 1})
	check(t, [129]byte{128: 1})
	check(t, [64]string{63: "last"})
	check(t, [1025]byte{1024: 1})
}

func TestTheConventionHoldsWhereItIsKnown(t *testing.T) {
	require.Equal(t, runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64", conventionHolds())
}
