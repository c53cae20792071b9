package test

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

// simulated starts one process with a launcher's variables, and no launcher.
func simulated(library, variables string) launcher {
	return launcher{name: variables, library: library, env: strings.Fields(variables), command: func(int) []string { return nil }}
}

func TestLauncherThatCannotBeJoined(t *testing.T) {
	t.Parallel()
	each(t, []launcher{
		simulated("mpich4", "MV2_COMM_WORLD_SIZE=2 PMI_ID=0"),
		simulated("mpich4", "PALS_RANKID=0"),
		simulated("mpich4", "PALS_RANKID=1"),
	}, func(t *testing.T, l launcher) {
		l = l.with("TUTTI_MPI_LIB=libmpich.so.12", "UCX_TLS=self,sm")
		assert.Contains(t, play(t, l, 1, "sum").fails(), "does not match the launcher")
	})
}

// TestLauncherThatGivesNoSize uses prterun, which sets only PMIx's variables.
func TestLauncherThatGivesNoSize(t *testing.T) {
	t.Parallel()
	needRoot(t)
	mpich.prefix(t, 1)
	program := cmp.Or(os.Getenv("TUTTI_TEST_PREFIX"), "/opt/tutti") + "/openmpi5/bin/prterun"
	isolated := []string{"unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
	prterun := launcher{library: "openmpi5", command: func(int) []string {
		return slices.Concat(isolated, []string{program, "--allow-run-as-root", "--map-by", ":oversubscribe", "-n", "2"})
	}}
	j := play(t, prterun.with("TUTTI_MPI_LIB=libmpich.so.12", "UCX_TLS=self,sm"), 2, "sum")
	assert.NotZero(t, j.wait())
	assert.Contains(t, j.String(), "does not match the launcher")
	assert.NotContains(t, j.String(), "ok ")
}

func TestNestedLaunchers(t *testing.T) {
	t.Parallel()
	pairs := [][2]launcher{
		{tuttiRun, mpich}, {mpich, tuttiRun}, {openMPI, mpich},
		{tuttiRun, openMPI}, {openMPI, mpirun("mpich5")}, {openMPI, mpirun("intel")}, {mpich, openMPI},
	}
	for _, pair := range suite.Pick(pairs, pairs[:3]) {
		outer, inner := pair[0], pair[1]
		t.Run(inner.name+" in "+outer.name, func(t *testing.T) {
			t.Parallel()
			j := start(t, outer, 1, append(inner.prefix(t, 3), ranks, "child")...)
			j.size = 3
			j.succeeds()
		})
	}
}
