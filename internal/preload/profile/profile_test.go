package profile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/preload/rules"
)

func TestTheTableCountsCallsAndReasons(t *testing.T) {
	var p Profile
	p.Note(rules.Barrier, rules.Served, time.Microsecond)
	for _, why := range []rules.Reason{rules.Served, rules.Op, rules.Datatype, rules.Op} {
		p.Note(rules.Allreduce, why, time.Second/2)
	}
	assert.Equal(t, `call           count  seconds   served  to MPI  why
MPI_Allreduce  4      2.000000  1       3       datatype: 1, op: 2
MPI_Barrier    1      0.000001  1       0       -
`, p.String())
}
