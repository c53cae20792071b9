package kernel_test

import (
	"reflect"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/kernel"
)

type (
	metres float64
	weight datahandler.BFloat16
	logit  datahandler.Float16
	best   datahandler.Located[metres]
)

func TestTypeOf(t *testing.T) {
	for value, want := range map[any]kernel.Type{
		true: kernel.Bool, int8(0): kernel.Int8, uint16(0): kernel.Uint16, metres(0): kernel.Float64,
		complex64(0): kernel.Complex64, weight{}: kernel.BFloat16, logit{}: kernel.Float16,
		float16.Float16(0): kernel.Float16, best{}: kernel.Located, datahandler.Located[weight]{}: kernel.Located,
		datahandler.Located[bool]{}: kernel.Other, struct{ bits uint16 }{}: kernel.Other,
		struct{ X logit }{}: kernel.Other, [2]int{}: kernel.Other, "": kernel.Other,
	} {
		assert.Equal(t, want, kernel.TypeOf(reflect.TypeOf(value)), "%T", value)
	}
}

func TestForSizes(t *testing.T) {
	for value, op := range map[any]kernel.Op{
		0: kernel.Avg, uint(0): kernel.Xor, uintptr(0): kernel.Max, weight{}: kernel.Sum,
		best{}: kernel.MinLoc, datahandler.Located[int8]{}: kernel.MaxLoc, 1i: kernel.Prod,
	} {
		k, err := kernel.For(reflect.TypeOf(value), op)
		require.NoError(t, err)
		assert.EqualValues(t, reflect.TypeOf(value).Size(), k.ElemSize, "%T", value)
	}
}

func TestForRefusesMeaninglessOps(t *testing.T) {
	for _, c := range []struct {
		value any
		op    kernel.Op
		want  string
	}{
		{true, kernel.Sum, "op Sum has no meaning for bool, which takes And, Or, Xor"},
		{1i, kernel.Min, "op Min has no meaning for complex128, which takes Sum, Prod, Avg, StableSum"},
		{weight{}, kernel.Xor, "op Xor has no meaning for kernel_test.weight, which takes Sum, Prod, Min, Max, Avg, StableSum"},
		{1.0, kernel.MinLoc, "op MinLoc has no meaning for float64, which takes Sum, Prod, Min, Max, Avg, StableSum"},
		{best{}, kernel.Max, "op Max has no meaning for kernel_test.best, which takes MinLoc, MaxLoc"},
		{1.0, 0, "op Op(0) has no meaning for float64, which takes Sum, Prod, Min, Max, Avg, StableSum"},
		{[2]int{}, kernel.Sum, "op Sum has no meaning for [2]int: combine that type with a Func op"},
	} {
		_, err := kernel.For(reflect.TypeOf(c.value), c.op)
		assert.EqualError(t, err, c.want)
	}
}

func TestHasPointers(t *testing.T) {
	for _, v := range []any{"", []int{}, new(int), map[int]int{}, unsafe.Pointer(nil), [1]struct{ e error }{}, func() {}} {
		assert.True(t, kernel.HasPointers(reflect.TypeOf(v)), "%T", v)
	}
	for _, v := range []any{uintptr(0), best{}, weight{}, [0]*int{}, struct{}{}, [3]struct{ c complex64 }{}} {
		assert.False(t, kernel.HasPointers(reflect.TypeOf(v)), "%T", v)
	}
}

func reduce[T any](t *testing.T, op kernel.Op, inputs ...T) (result T) {
	k, err := kernel.For(reflect.TypeFor[T](), op)
	require.NoError(t, err)
	var total, next float32
	acc := unsafe.Pointer(&total)
	for i := range inputs {
		k.Widen(unsafe.Pointer(&next), unsafe.Pointer(&inputs[i]), 1)
		k.Combine(acc, acc, acc, unsafe.Pointer(&next), 1)
	}
	k.Finish(unsafe.Pointer(&result), acc, 1, len(inputs))
	return result
}

func TestHalvesRoundOnce(t *testing.T) {
	b, h := datahandler.NewBFloat16, datahandler.NewFloat16
	assert.Equal(t, weight(b(258)), reduce(t, kernel.Sum, weight(b(256)), weight(b(1)), weight(b(1))))
	assert.Equal(t, logit(h(2050)), reduce(t, kernel.Sum, logit(h(2048)), logit(h(1)), logit(h(1))))
	assert.Equal(t, h(60000), reduce(t, kernel.Avg, h(60000), h(60000), h(60000), h(60000)))
}
