//go:build linux && amd64

package bench_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench"
	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/bench/internal/sweep"
	"github.com/tutti/tutti/internal/ranktest/suite"
)

const (
	mpirun = "../scripts/mpirun.sh"
	// role makes the test binary a rank: of the commands, or of everySubject.
	role = "BENCH_TEST_ROLE"
)

func TestMain(m *testing.M) {
	switch os.Getenv(role) {
	case "commands":
		bench.Main()
	case "subjects":
		if err := everySubject(os.Args[1]); err != nil {
			panic(err)
		}
	default:
		m.Run()
	}
}

type silent struct{}

func (silent) Begin(*result.File, int) error          { return nil }
func (silent) Row(*result.File, []result.Point) error { return nil }

// everySubject has MPI run all subjects in one launch, since launches are slow.
func everySubject(path string) error {
	int64s, _ := subject.FindType("int64")
	mpi, _ := subject.FindWay("rival", "mpi", subject.Rivals)
	cfg := &sweep.Config{
		Subjects: subject.Specs, Sizes: []int{24_000}, Types: []*subject.Type{int64s}, Ops: subject.Ops[:1], Root: 1, Ranks: 1,
		Rules: race.Rules{Iterations: 1, Batch: 1, Over: race.Slowest}, Checks: 1,
		Field: func(*subject.Spec, int, int) []sweep.Contender {
			return []sweep.Contender{{Way: &subject.Way{Name: "first", Prepare: mpi.Prepare}}}
		},
	}
	file, err := sweep.Run(context.Background(), cfg, silent{})
	if file == nil || err != nil {
		return err
	}
	return file.SaveJSON(path)
}

func underMPI(t *testing.T, library, ranks string, env []string, args ...string) *result.File {
	if exec.Command(mpirun, library, "--installed").Run() != nil && os.Getenv("CI") != "true" {
		t.Skip(library, "is not installed")
	}
	path := filepath.Join(t.TempDir(), "result.json")
	job := exec.CommandContext(t.Context(), mpirun, append(append([]string{library, "-n", ranks, os.Args[0]}, args...), path)...)
	job.Env = append(os.Environ(), env...)
	out, err := job.CombinedOutput()
	require.NoError(t, err, "%s", out)
	f, err := result.Load(path)
	require.NoError(t, err)
	return f
}

func TestMPIIsCalledRightly(t *testing.T) {
	cases := []struct{ library, ranks, env, method string }{
		{"mpich4", "2", "CC=cc", "timed in a C loop"},
		{"openmpi4", "2", "CC=false", "called from Go"},
		{"openmpi4", "2", "TUTTI_TRANSPORT=mpi", "own barrier"},
		{"openmpi4", "3", "CC=cc", "timed in a C loop"},
	}
	for _, c := range suite.Pick(cases, cases[:3]) {
		t.Run(c.library+","+c.env, func(t *testing.T) {
			if _, err := exec.LookPath("cc"); err != nil && c.env == "CC=cc" && os.Getenv("CI") != "true" {
				t.Skip("there is no C compiler")
			}
			f := underMPI(t, c.library, c.ranks, []string{role + "=subjects", c.env})
			assert.Contains(t, strings.Join(f.Notes, "\n"), c.method)
			assert.Len(t, result.Group(f.Points, func(p result.Point) string { return p.Subject }), len(subject.Specs))
			for _, p := range f.Points {
				if p.Subject != "barrier" {
					assert.Zero(t, p.Wrong, "%v", p.Case)
				}
			}
		})
	}
}

func TestMPISitsOutWhatItLacks(t *testing.T) {
	args := strings.Fields("bench allreduce --vs mpi -d float,bfloat16 -o sum,avg --sizes 64 --place out" + once + " --json")
	f := underMPI(t, "openmpi4", "2", []string{role + "=commands"}, args...)
	assert.Subset(t, f.Notes, []string{"mpi is not timed: MPI has no bfloat16", "mpi is not timed: MPI has no avg"})
	assert.Contains(t, f.Versions["mpi"], "Open MPI")
	require.Len(t, f.Points, 5)
	assert.Equal(t, "mpi", f.Points[1].Contender)
	assert.InEpsilon(t, f.Points[1].Micros/f.Points[0].Micros, f.Points[0].Speedup["mpi"], 1e-3)
}

func TestAKilledSweepLeavesItsResults(t *testing.T) {
	path := filepath.Join(t.TempDir(), "result.json")
	job := exec.CommandContext(t.Context(), os.Args[0], "bench", "allreduce", "-e", "1M", "--time", "20ms", "--json", path)
	job.Env = append(os.Environ(), role+"=commands")
	out, err := job.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, job.Start())
	for lines, printed := bufio.NewScanner(out), 0; printed < 2 && lines.Scan(); {
		printed += len(rows(lines.Text()))
	}
	require.NoError(t, job.Process.Signal(syscall.SIGKILL))
	require.Error(t, job.Wait())
	f, err := result.Load(path)
	require.NoError(t, err)
	assert.False(t, f.Complete)
	assert.NotEmpty(t, f.Points)
}
