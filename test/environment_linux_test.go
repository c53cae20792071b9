package test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestScenarios runs the scenarios that only need to succeed. The ranks program
// describes each.
func TestScenarios(t *testing.T) {
	t.Parallel()
	everyWay := []launcher{tuttiRun, openMPI, mpich, openMPI.onlyMPI(), mpich.onlyMPI()}
	for _, s := range []struct {
		name      string
		size      int
		launchers []launcher
	}{
		{"recover", 2, slices.Concat(debian, newer)},
		{"background", 2, everyWay},
		{"child", 2, common},
		{"confined", 3, common},
		{"tags", 2, []launcher{openMPI.onlyMPI(), mpich.onlyMPI()}},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			each(t, s.launchers, func(t *testing.T, l launcher) { play(t, l, s.size, s.name).succeeds() })
		})
	}
	t.Run("triangle", func(t *testing.T) {
		each(t, debian, func(t *testing.T, l launcher) { play(t, l, 3, "-hosts", "a,a,b", "triangle").succeeds() })
	})
}

func TestSecondRun(t *testing.T) {
	t.Parallel()
	each(t, append(common, mpirun("mpich5")), func(t *testing.T, l launcher) {
		assert.NotContains(t, play(t, l, 3, "again").succeeds(), "refused")
		if l.library != "" {
			assert.Regexp(t, "refused: .*MPI has been finalised", play(t, l.onlyMPI(), 3, "again").succeeds())
		}
	})
}

func TestWrongLibrary(t *testing.T) {
	t.Parallel()
	for l, other := range map[*launcher]string{&openMPI: "libmpich.so.12", &mpich: "libmpi.so.40"} {
		t.Run(l.name, func(t *testing.T) {
			openMPI.prefix(t, 1)
			mpich.prefix(t, 1)
			out := play(t, l.with("TUTTI_MPI_LIB="+other), 2, "sum").fails()
			assert.Contains(t, out, "does not match the launcher")
			assert.NotContains(t, out, "ok ")
		})
	}
	t.Run("no MPI at all", func(t *testing.T) {
		assert.Contains(t, play(t, mpich.with("TUTTI_MPI_LIB=/no/such.so"), 2, "sum").fails(), "TUTTI_MPI_LIB=/no/such.so")
		assert.Contains(t, play(t, mpich.with("TUTTI_MPI_LIB=libm.so.6"), 2, "sum").fails(), "not a library of MPI")
	})
}

func TestRanksThatDisagree(t *testing.T) {
	t.Parallel()
	each(t, common, func(t *testing.T, l launcher) {
		for setting, want := range map[string]string{
			"TUTTI_TRANSPORT=mpi": `TUTTI_TRANSPORT is unset on rank 0 and "mpi" on rank 1`,
			"TUTTI_ALGO=ring":     `TUTTI_ALGO is unset on rank 0 and "ring" on rank 1`,
			"TUTTI_TRANSPORT=tcp": `rank 1: unknown TUTTI_TRANSPORT "tcp"; the valid values are auto and mpi`,
		} {
			assert.Contains(t, play(t, l, 3, "-env", "1:"+setting, "sum").fails(), want)
		}
		assert.Contains(t, play(t, l, 2, "protocol").fails(), "rank 0 speaks protocol version 1.0 and rank 1 speaks 1.1")
	})
}

func TestHostNames(t *testing.T) {
	t.Parallel()
	assert.Contains(t, play(t, tuttiRun, 2, "-hosts", "a,b", "sum").fails(), "two hosts need MPI")
	assert.Contains(t, play(t, tuttiRun.onlyMPI(), 2, "sum").fails(), "TUTTI_TRANSPORT=mpi needs MPI")
	each(t, debian, func(t *testing.T, l launcher) {
		out := play(t, l, 5, "-hosts", "x,y,z,y,x", "hosts").succeeds()
		assert.Contains(t, out, "hosts [0 1 2 1 0]")
		assert.Equal(t, 4, strings.Count(out, "memory of"), "%s", out)
		out = play(t, l.onlyMPI(), 3, "hosts").succeeds()
		assert.Contains(t, out, "hosts [0 1 2]")
		assert.NotContains(t, out, "memory of")
	})
}

func TestSharedMemoryIsPrivate(t *testing.T) {
	t.Parallel()
	each(t, common, func(t *testing.T, l launcher) {
		assert.Equal(t, 2, strings.Count(play(t, l, 2, "hosts").succeeds(), "has mode 600 and 0 names"))
	})
}

func TestAnotherUserCannotJoin(t *testing.T) {
	needRoot(t)
	j := start(t, tuttiRun, 1, "sh", "-c", `echo "job $TUTTI_JOB"; read line; exec "$0" sum`, ranks)
	stranger := exec.Command(ranks, "sum")
	stranger.Env = []string{"TUTTI_JOB=" + j.await(`job (\S+)\n`, 1)[0][1], "TUTTI_RANK=0", "TUTTI_SIZE=1"}
	stranger.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, err := stranger.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "the job belongs to user 0")
	j.stdin.Close()
	j.succeeds()
}

func TestJobsSideBySide(t *testing.T) {
	each(t, common, func(t *testing.T, l launcher) {
		first, stopFirst := workload(t, l, 3, "error", 1)
		first.pids()
		play(t, l, 3, "conform").succeeds()
		stopFirst()
		first.succeeds()
	})
}

func TestWithoutDevShm(t *testing.T) {
	t.Parallel()
	needRoot(t)
	// Open MPI is kept from wanting /dev/shm for itself.
	each(t, []launcher{tuttiRun, openMPI.with("OMPI_MCA_btl=self,tcp")}, func(t *testing.T, l launcher) {
		for _, options := range []string{"size=1m", "ro"} {
			mount := fmt.Sprintf(`mount -t tmpfs -o %s none /dev/shm && exec "$0" hosts`, options)
			assert.Contains(t, start(t, l, 3, "unshare", "--mount", "sh", "-c", mount, ranks).succeeds(), "hosts [0 0 0]")
		}
	})
}

// TestRanksThatCannotShareMemory gives rank 1 a network namespace of its own, as
// a container would. MPICH still reaches it, through its own shared memory.
func TestRanksThatCannotShareMemory(t *testing.T) {
	needRoot(t)
	isolate := `[ "$PMI_RANK" != 1 ] || exec unshare --net "$0" hosts; exec "$0" hosts`
	assert.Contains(t, start(t, mpich, 3, "sh", "-c", isolate, ranks).succeeds(), "hosts [0 1 0]")
}
