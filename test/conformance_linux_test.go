package test

import (
	"os"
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

func TestConformanceOnOneToNineRanks(t *testing.T) {
	each(t, []launcher{tuttiRun, openMPI, mpich, openMPI.onlyMPI(), mpich.onlyMPI()}, func(t *testing.T, l launcher) {
		for size := 1; size <= 9; size++ {
			if !suite.Long() && size != 3 {
				continue
			}
			t.Run(strconv.Itoa(size), func(t *testing.T) { play(t, l, size, "conform").succeeds() })
		}
	})
}

func TestConformanceUnderEveryLibrary(t *testing.T) {
	loads := map[string]string{
		"openmpi4": "Open MPI 4", "openmpi5": "Open MPI 5", "mpich4": "MPICH 4", "mpich5": "MPICH 5",
		"intel": "Intel MPI", "abi": "standard ABI",
	}
	t.Run("loads", func(t *testing.T) {
		every(t, slices.Concat(debian, newer), func(t *testing.T, l launcher) {
			assert.Contains(t, play(t, l.with("TUTTI_LOG=debug"), 3, "sum").succeeds(), loads[l.library])
		})
	})
	each(t, slices.Concat(debian, newer), func(t *testing.T, l launcher) {
		play(t, l, 3, "transport").succeeds()
		play(t, l.onlyMPI(), 3, "conform").succeeds()
		play(t, l, suite.Pick(5, 3), "-hosts", "a,b,a,b,a", "conform").succeeds()
	})
}

func TestHosts(t *testing.T) {
	t.Parallel()
	bringUp(t, "hosts.sh")
	t.Run("layout", func(t *testing.T) {
		assert.Contains(t, play(t, onHosts("1,2,3"), 6, "hosts").succeeds(), "hosts [0 1 1 2 2 2]")
		if suite.Long() {
			assert.Contains(t, play(t, onHosts("1,2,3", "--map-by", "node"), 6, "hosts").succeeds(), "hosts [0 1 2 1 2 2]")
		}
	})
	t.Run("conformance", func(t *testing.T) {
		if suite.Long() {
			play(t, onHosts("1,2,3"), 6, "conform").succeeds()
			play(t, onHosts("1,2,3", "--map-by", "node"), 6, "conform").succeeds()
		}
		play(t, onHosts("1,1,1"), 3, "transport").succeeds()
	})
	t.Run("a wait on one host lets a send to another finish", func(t *testing.T) {
		play(t, onHosts("2,1"), 3, "triangle").succeeds()
	})
	for _, how := range suite.Pick([]string{"error", "exit", "kill"}, []string{"kill"}) {
		t.Run("a lone rank fails by "+how, func(t *testing.T) { failOneRank(t, onHosts("2,1,1"), how) })
	}
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	need(t, "Slurm, which scripts/install-mpi.sh installs", "sh", "-c", "command -v slurmd")
	bringUp(t, "slurm.sh")
	each(t, []launcher{srun("pmix", "openmpi4"), srun("pmi2", "mpich4")}, func(t *testing.T, l launcher) {
		play(t, l, 4, "-hosts", "a,a,a,b", suite.Pick("conform", "sum")).succeeds()
		for _, how := range suite.Pick([]string{"error", "ignored", "exit", "kill", "stuck", "early"}, []string{"error"}) {
			t.Run(how, func(t *testing.T) { failOneRank(t, l, how) })
		}
	})
	t.Run("none", func(t *testing.T) {
		play(t, srun("none", ""), 1, "sum").succeeds()
		assert.Contains(t, play(t, srun("none", "mpich4"), 2, "sum").fails(), "--mpi=pmix")
	})
}

// TestProgramThatInitialisedMPI covers Run more than once, on the world and on
// an adopted communicator, at the lowest and highest thread level.
func TestProgramThatInitialisedMPI(t *testing.T) {
	t.Parallel()
	compilers := map[string]string{"openmpi4": "mpicc.openmpi", "mpich4": "mpicc.mpich"}
	each(t, debian, func(t *testing.T, l launcher) {
		// The compiler's wrapper may be installed without the headers or the linker's library.
		const probe = `printf '#include <mpi.h>\nint main(void) { return MPI_Finalize(); }' | "$0" -x c -o "$1" -`
		need(t, "MPI's headers and a C compiler", "sh", "-c", probe, compilers[l.library], filepath.Join(t.TempDir(), "probe"))
		program := filepath.Join(t.TempDir(), "joined")
		build := exec.Command("go", "build", "-o", program, "./testdata/joined")
		show, err := exec.Command(compilers[l.library], "-show").Output()
		require.NoError(t, err)
		flags := func(kinds ...string) string {
			return strings.Join(slices.DeleteFunc(strings.Fields(string(show)), func(flag string) bool {
				return !slices.Contains(kinds, flag[:min(2, len(flag))])
			}), " ")
		}
		build.Env = append(os.Environ(), "CGO_ENABLED=1", "CGO_CFLAGS=-O2 "+flags("-I"), "CGO_LDFLAGS="+flags("-L", "-l"))
		out, err := build.CombinedOutput()
		require.NoError(t, err, "%s", out)

		for _, level := range suite.Pick([]string{"single", "multiple"}, []string{"single"}) {
			start(t, l, 4, program, level).succeeds()
			assert.Regexp(t, "refused: .*finalised", start(t, l.onlyMPI(), 4, program, level).succeeds())
		}
	})
}
