package element

import (
	"reflect"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/half"
	"github.com/tutti/tutti/internal/kernel"
)

type (
	metres   float64
	particle struct {
		X  metres
		ID [2]int32
	}
	node struct {
		Next     *node
		Children map[string][]node
	}
)

func TestALayoutSpellsItsFields(t *testing.T) {
	l := Of[particle]()
	require.NoError(t, l.Err())
	require.Equal(t, "element.particle", l.String())
	require.Equal(t, "struct { X float64; ID [2]int32 }", l.Fields())
	require.Equal(t, 16, l.Size())
	require.Equal(t, reflect.TypeFor[particle](), l.GoType())
	require.Equal(t, "struct { Next *element.node; Children map[string][]element.node }", Fields(reflect.TypeFor[node]()))
}

func TestOneTypeHasOneLayout(t *testing.T) {
	require.Same(t, Of[metres](), Of[metres]())
	require.NotSame(t, Of[metres](), Of[float64]())
	require.True(t, Is[metres](Of[metres]()))
	require.False(t, Is[float64](Of[metres]()))
	require.Zero(t, testing.AllocsPerRun(10, func() { Of[particle]() }))
}

func TestSwappedFieldsGiveAnotherHash(t *testing.T) {
	type point struct{ X, Y int32 }
	first := Of[point]()
	{
		type point struct{ Y, X int32 }
		require.Equal(t, first.String(), Of[point]().String())
		require.NotEqual(t, first.Hash(), Of[point]().Hash())
	}
	made := New("element.point", "struct { X int32; Y int32 }", 8, kernel.NumberOf(first.GoType()))
	require.Equal(t, first.Hash(), made.Hash(), "a caller without Go types can describe the same element")
}

func TestWhatCannotTravelIsRefused(t *testing.T) {
	for _, l := range []*Layout{Of[*int](), Of[string](), Of[node](), Of[[1]struct{ S []byte }](), Of[any]()} {
		require.ErrorContains(t, l.Err(), "contains pointers", "%v", l)
	}
	require.NoError(t, Of[[MaxSize]byte]().Err())
	require.ErrorContains(t, Of[[MaxSize + 1]byte]().Err(), "the limit is 131072")
}

func TestOnlyNumbersHaveKernels(t *testing.T) {
	k, err := Of[metres]().Kernel(kernel.Sum)
	require.NoError(t, err)
	require.Equal(t, 8, k.ElemSize)
	_, err = Of[particle]().Kernel(kernel.Sum)
	require.ErrorContains(t, err, "element.particle")
}

func TestFloatsAreFoundAtAnyDepth(t *testing.T) {
	for _, l := range []*Layout{Of[metres](), Of[particle](), Of[[2]complex64](), Of[struct{ B half.BFloat16 }](), Of[struct{ H half.Float16 }]()} {
		require.True(t, l.HasFloats(), l.Fields())
	}
	for _, l := range []*Layout{Of[int](), Of[[2]bool](), Of[struct{ float32 int }]()} {
		require.False(t, l.HasFloats(), l.Fields())
	}
}

func TestAccumulatorsOnlyCombine(t *testing.T) {
	mean, err := Of[int32]().Kernel(kernel.Avg)
	require.NoError(t, err)
	l := Accumulators("Avg of int32", mean)
	k, err := l.Kernel(kernel.Avg)
	require.NoError(t, err)
	require.Equal(t, []int{8, 8, 8}, []int{l.Size(), k.ElemSize, k.AccSize})
	require.True(t, k.Widen == nil && k.Finish == nil && k.Pair == nil)
	sum := int64(1) << 40
	at := unsafe.Pointer(&sum)
	k.Combine(at, at, at, at, 1)
	require.EqualValues(t, int64(1)<<41, sum)
}
