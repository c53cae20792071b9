package rollcall

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/mpi/mpitest"
)

func TestAllWhoAnswerKnowWhetherAllHave(t *testing.T) {
	for size := 1; size <= 8; size++ {
		for absent := range 1 << size {
			signedIn := func(rank int) bool { return absent>>rank&1 == 0 }
			mpitest.Run(size, func(rank int, post mpi.Messenger) {
				if signedIn(rank) {
					complete, err := Complete(post, rank, size, signedIn)
					assert.NoError(t, err)
					assert.Equal(t, absent == 0, complete, "rank %d of %d, with %b absent", rank, size, absent)
				}
			})
		}
	}
}
