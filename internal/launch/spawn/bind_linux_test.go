package spawn

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The launcher as a whole is tested in test/.

func TestDivide(t *testing.T) {
	// Two sockets whose cores alternate, with two threads to a core.
	cpus := []int{0, 1, 2, 3, 4, 5, 6, 7}
	placeOf := func(cpu int) place { return place{socket: cpu % 2, firstThread: cpu % 4} }
	for ranks, want := range map[int][][]int{
		2: {{0, 4, 2, 6}, {1, 5, 3, 7}},
		3: {{0, 4}, {2, 6}, {1, 5, 3, 7}},
		8: {{0}, {4}, {2}, {6}, {1}, {5}, {3}, {7}},
		9: nil,
	} {
		assert.Equal(t, want, divide(cpus, placeOf, ranks))
	}
}
