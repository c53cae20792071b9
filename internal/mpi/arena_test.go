package mpi

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestArenaReusesOnlyWhatWasFreed(t *testing.T) {
	first, second := Alloc(100_000), Alloc(100_000)
	require.Len(t, first, 100_000)
	assert.NotSame(t, &first[0], &second[0])
	Free(first[:0])
	again := Alloc(100_001)
	require.Len(t, again, 100_001)
	assert.Same(t, &first[0], &again[0])
	assert.NotSame(t, &first[0], &Alloc(100_000)[0])
}

func TestArenaCapacities(t *testing.T) {
	page := os.Getpagesize()
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(0, 1<<30).Draw(t, "size")
		capacity := capacityFor(size)
		require.GreaterOrEqual(t, capacity, max(size, 1))
		require.LessOrEqual(t, capacity, size+max(page, size/4))
		require.Zero(t, capacity%page)
	})
}
