package mpi

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"testing/fstest"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/sharedheap"
)

// hooked returns an Exposer, and the ranges that it has had forgotten.
func hooked() (*Exposer, *[][2]uintptr) {
	told := new([][2]uintptr)
	return &Exposer{cache: hookedCache, forget: func(start, length uintptr) {
		*told = append(*told, [2]uintptr{start, start + length})
	}}, told
}

func TestExposeFollowsTheCache(t *testing.T) {
	b := make([]byte, 100)
	assert.True(t, (&Exposer{cache: noCache}).Expose(b))
	assert.False(t, (&Exposer{cache: unknownCache}).Expose(b))
}

func TestExposeTellsEachRangeOnce(t *testing.T) {
	e, told := hooked()
	page := os.Getpagesize()
	require.True(t, e.Expose(nil))
	b := make([]byte, 64*page)
	part := b[page+1 : 9*page+1]
	require.True(t, e.Expose(part))
	require.Len(t, *told, 1)
	first := address(&part[0]) &^ uintptr(page-1)
	assert.Equal(t, [2]uintptr{first, first + uintptr(9*page)}, (*told)[0])

	runtime.GC()
	assert.Zero(t, testing.AllocsPerRun(10, func() { e.Expose(part); e.Expose(part[5:page]) }))
	assert.Len(t, *told, 1)
	e.Expose(b[page : 9*page+1])
	assert.Len(t, *told, 2, "an earlier start")
	e.Expose(b[page+1 : 9*page+2])
	assert.Len(t, *told, 3, "a later end")
}

func TestExposeTellsOfNewObjectsAtOldAddresses(t *testing.T) {
	e, told := hooked()
	const rounds = 20
	addresses := map[uintptr]bool{}
	for range rounds {
		b := make([]byte, 1<<20)
		addresses[address(&b[0])] = true
		require.True(t, e.Expose(b))
		runtime.GC()
	}
	require.Less(t, len(addresses), rounds, "no address was used again")
	assert.Len(t, *told, rounds)
}

func TestExposeTellsOfPagesThatFreeReplaced(t *testing.T) {
	heap := sharedheap.New(sharedheap.NewFile, 0)
	b, err := heap.Alloc(1 << 16)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
	e, told := hooked()
	require.True(t, e.Expose(b))
	heap.Free(unsafe.Pointer(&b[0]))
	require.True(t, e.Expose(b))
	assert.Len(t, *told, 2)
}

var global [1 << 10]byte

func TestExposeRefusesForeignMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the arena is on Go's heap here")
	}
	e, told := hooked()
	foreign := Alloc(1 << 16)
	defer Free(foreign)
	assert.False(t, e.Expose(foreign))
	assert.Zero(t, testing.AllocsPerRun(10, func() { e.Expose(foreign) }))
	assert.False(t, e.Expose(foreign[1:]))
	assert.Empty(t, *told)
	assert.True(t, e.Expose(global[:]))
}

func TestPinningDevices(t *testing.T) {
	plain := fstest.MapFS{"dev/null": {}, "sys/class/infiniband": {Mode: os.ModeDir}}
	assert.False(t, hasPinningDevice(plain))
	assert.True(t, hasPinningDevice(fstest.MapFS{}), "no /dev to look at")
	for _, path := range []string{"dev/infiniband/uverbs0", "sys/class/infiniband/mlx5_0", "dev/cxi0", "dev/hfi1_0", "dev/xpmem"} {
		assert.True(t, hasPinningDevice(fstest.MapFS{"dev/null": {}, path: {}}), path)
	}
}

func TestPlainLibcIsNotOverwritten(t *testing.T) {
	mremap, err := lookup(everyObject, "mremap")
	if err != nil {
		t.Skip(err)
	}
	assert.False(t, overwritten(mremap))
}

func BenchmarkExposeAgain(b *testing.B) {
	e, _ := hooked()
	e.next = len(e.known) - 1 // the longest search
	buffer := make([]byte, 1<<20)
	for b.Loop() {
		e.Expose(buffer)
	}
}
