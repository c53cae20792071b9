package preload

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/mpi"
)

func TestLayouts(t *testing.T) {
	l := newLayout([]int{7, 3, 7, 3, 7}, 3)
	assert.Equal(t, [][]int{{0, 2, 4}, {1, 3}}, l.hosts)
	assert.Equal(t, []int{1, 1}, []int{l.host, l.place})
	assert.False(t, l.even)

	assert.True(t, newLayout([]int{7, 7, 3, 3}, 0).shape(false).Regular)
	assert.False(t, newLayout([]int{7, 3, 7, 3}, 0).shape(false).Regular, "out of order")
	assert.False(t, newLayout([]int{7, 7, 3}, 0).shape(false).Regular, "uneven")
}

func TestTagsRunOutAndComeBack(t *testing.T) {
	var pool tags
	for want := int32(mpi.FirstTag); want <= mpi.LastTag; want++ {
		assert.Equal(t, want, pool.take())
	}
	pool.give(pool.take())
	pool.give(9)
	assert.Equal(t, []int32{9, 0}, []int32{pool.take(), pool.take()})
}
