package test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

func testBinary(t *testing.T, pkg string) string {
	binary := filepath.Join(t.TempDir(), "suite.test")
	out, err := exec.Command("go", "test", "-c", "-race="+strconv.FormatBool(racing()), "-o", binary, pkg).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

// TestSuiteOfTests runs a test binary with a Run in each test, some of which fail
// as their tests expect.
func TestSuiteOfTests(t *testing.T) {
	t.Parallel()
	const size = 3
	binary := testBinary(t, "./testdata/suite")

	each(t, slices.Concat(debian, newer[:3]), func(t *testing.T, l launcher) {
		assert.Equal(t, size, strings.Count(start(t, l.onlyMPI(), size, binary).succeeds(), "PASS"))
		for fault, says := range map[string]string{
			"assertion": "planted assertion",
			"skip":      "rank 1 finished its tests without joining the Run that rank 0 started",
			"exit":      "rank 1|Process name",
		} {
			faulty := l.onlyMPI().with("SUITE_FAULT=" + fault)
			assert.Regexp(t, says, start(t, faulty, size, binary, "-test.run=First|Fault").fails())
		}
	})
	t.Run("shared memory", func(t *testing.T) {
		if suite.Long() {
			start(t, openMPI, size, binary).succeeds()
		}
		start(t, mpich, size, "sh", "-c", `TUTTI_HOST=host$((PMI_RANK / 2)) exec "$0"`, binary).succeeds()
	})
	t.Run("a rank's t.Fatal", func(t *testing.T) {
		out := start(t, openMPI.with("SUITE_FAULT=fatal"), size, binary, "-test.run=OneRankSkips").fails()
		assert.Contains(t, out, "rank 1: planted assertion")
		assert.NotContains(t, out, "PASS")
		assert.NotContains(t, out, "unexpected error")
	})
	t.Run("with a profile", func(t *testing.T) {
		profile := filepath.Join(t.TempDir(), "mutex")
		start(t, openMPI.onlyMPI(), size, binary, "-test.run=First|Fault", "-test.mutexprofile="+profile).succeeds()
		assert.FileExists(t, profile)
	})
}
