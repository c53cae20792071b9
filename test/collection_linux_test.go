package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// TestCollectionsOnProcesses runs those of package collection's tests that suit any ranks.
func TestCollectionsOnProcesses(t *testing.T) {
	t.Parallel()
	const size, tests = 4, "-test.run=EachMessage|Twice|Inserted|FailedEpoch|Bits|Further|Removing|WrongReduction|KeepsEvery"
	binary := testBinary(t, "../collection")
	each(t, []launcher{tuttiRun, openMPI}, func(t *testing.T, l launcher) {
		hosts := `TUTTI_HOST=host$((OMPI_COMM_WORLD_RANK / 2)) exec "$0" "$1" -test.short`
		j := start(t, l, size, "sh", "-c", hosts, binary, tests)
		assert.Zero(t, j.wait(), "%s", j)
		assert.Equal(t, size, strings.Count(j.String(), "PASS"), "%s", j)
	})
}
