package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	// The go command reruns cached tests when what they import changes.
	_ "github.com/tutti/tutti/internal/preload"
	"github.com/tutti/tutti/internal/ranktest/suite"
)

var (
	everyMPI = slices.Concat(debian, newer)
	builds   sync.Map // of func() error, by the file's name
)

// aloneIfLong keeps the long set's tests apart: MPICH's ranks spin, and crawl when they share a core.
func aloneIfLong(t *testing.T) {
	if !suite.Long() {
		t.Parallel()
	}
}

// built returns a file beside the tutti command, which the first caller makes with the command.
func built(t *testing.T, name string, command func(file string) *exec.Cmd) string {
	t.Helper()
	file := filepath.Join(filepath.Dir(tutti), name)
	build, _ := builds.LoadOrStore(name, sync.OnceValue(func() error {
		if out, err := command(file).CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		return nil
	}))
	require.NoError(t, build.(func() error)())
	return file
}

func libtutti(t *testing.T) string {
	t.Helper()
	need(t, "a C compiler", "cc", "--version")
	return built(t, "libtutti.so", func(file string) *exec.Cmd { return buildLibrary(file) })
}

func buildLibrary(file string, env ...string) *exec.Cmd {
	cmd := exec.Command("go", "build", "-buildmode=c-shared", "-ldflags=-w", "-o", file, "../cmd/libtutti")
	cmd.Env = slices.Concat(os.Environ(), []string{"CGO_ENABLED=1"}, env)
	return cmd
}

// preloaded puts the library, and a profile, under a command.
func preloaded(t *testing.T, command ...string) []string {
	t.Helper()
	return append([]string{"env", "LD_PRELOAD=" + libtutti(t), "TUTTI_PROFILE=1", "OMPI_MCA_mpi_yield_when_idle=1"}, command...)
}

// compiled builds the files of testdata/preload that match a pattern, for the launcher's library.
func compiled(t *testing.T, l launcher, name, pattern string, flags ...string) string {
	t.Helper()
	l.prefix(t, 1) // needs the library
	return built(t, name+"-"+l.library, func(file string) *exec.Cmd {
		sources, _ := filepath.Glob(filepath.Join("testdata", "preload", pattern))
		return exec.Command(script("mpicc.sh"), slices.Concat([]string{l.library, "-o", file}, flags, sources)...)
	})
}

// inC returns the command that runs scenarios of the C program.
func inC(t *testing.T, l launcher, scenarios ...string) []string {
	t.Helper()
	need(t, "a C compiler", "cc", "--version")
	return append([]string{compiled(t, l, "c", "*.c", "-pthread")}, scenarios...)
}

// inFortran returns the Fortran program, with the binding HEADER, MODULE or F08.
func inFortran(t *testing.T, l launcher, binding string) string {
	t.Helper()
	need(t, "gfortran, which scripts/install-mpi.sh installs", "gfortran", "--version")
	return compiled(t, l, binding, "*.F90", "-D"+binding, "-fallow-argument-mismatch", "-w")
}

// eachMPI runs a subtest for each library in turn, or in the quick set for one. Open MPI
// can yield a core that it shares, so it stays quick on a busy machine.
func eachMPI(t *testing.T, libraries []launcher, test func(*testing.T, launcher)) {
	for _, l := range suite.Pick(libraries, []launcher{openMPI}) {
		t.Run(l.name, func(t *testing.T) { test(t, l) })
	}
}

// profiled returns how often the profile in a job's output counts a call, and how many of those tutti served.
func profiled(t *testing.T, output, call string) (calls, served int) {
	t.Helper()
	row := regexp.MustCompile(`(?m)^ *` + call + ` +(\d+) +[\d.]+ +(\d+)\b`).FindStringSubmatch(output)
	require.NotNil(t, row, "no row for %s in:\n%s", call, output)
	return number(t, row[1]), number(t, row[2])
}

func assertServed(t *testing.T, output string, calls ...string) {
	t.Helper()
	for _, call := range calls {
		_, served := profiled(t, output, call)
		assert.Positive(t, served, "%s always went to MPI:\n%s", call, output)
	}
}

var servedCalls = []string{
	"MPI_Allreduce", "MPI_Reduce", "MPI_Reduce_scatter_block", "MPI_Reduce_scatter", "MPI_Scan", "MPI_Exscan",
	"MPI_Bcast", "MPI_Allgather", "MPI_Gather", "MPI_Scatter", "MPI_Alltoall",
}

// assertAllServed expects of barriers that only Open MPI keeps its own.
func assertAllServed(t *testing.T, output string) {
	t.Helper()
	assertServed(t, output, servedCalls...)
	_, served := profiled(t, output, "MPI_Barrier")
	assert.Equal(t, strings.Contains(output, "on Open MPI"), served == 0, "%s", output)
}

func TestPreloadedCAgreesWithPlainLoops(t *testing.T) {
	aloneIfLong(t)
	eachMPI(t, everyMPI, func(t *testing.T, l launcher) {
		command := inC(t, l, "collectives", "repeats", "subsets", "ops", "mixed", "unserved", "inter", "attributes", "pending", "threads", "churn")
		out := start(t, l.with(fmt.Sprint("ROUNDS=", suite.Pick(2200, 200))), 2, preloaded(t, command...)...).succeeds()
		assertAllServed(t, out)
	})
}

func TestPreloadedOnMoreRanks(t *testing.T) {
	aloneIfLong(t)
	l := openMPI.with("ROUNDS=100")
	command := preloaded(t, inC(t, l, "collectives", "subsets", "ops", "mixed", "inter", "pending", "threads", "churn")...)
	assertServed(t, start(t, l, 3, command...).succeeds(), "MPI_Allreduce")
}

func TestPreloadedFortranAgreesWithPlainLoops(t *testing.T) {
	aloneIfLong(t)
	// The standard ABI has no Fortran bindings.
	libraries := slices.DeleteFunc(slices.Clone(everyMPI), func(l launcher) bool { return l.library == "abi" })
	eachMPI(t, libraries, func(t *testing.T, l launcher) {
		for _, binding := range suite.Pick([]string{"HEADER", "MODULE"}, []string{"MODULE"}) {
			out := start(t, l, 2, preloaded(t, inFortran(t, l, binding))...).succeeds()
			assertAllServed(t, out)
			calls, _ := profiled(t, out, "MPI_Scan")
			assert.Equal(t, 2, calls, "%s", out)
		}
	})
}

func TestPreloadLeavesTheProcessAsItWas(t *testing.T) {
	aloneIfLong(t)
	state := regexp.MustCompile(`state: .*`)
	eachMPI(t, everyMPI, func(t *testing.T, l launcher) {
		run := func(command []string) string {
			j := start(t, l, 2, command...)
			require.Equal(t, 7, j.wait(), "%s", j)
			return j.String()
		}
		command := inC(t, l, "state", "errors", "signals", "exit7")
		plain, ours := run(command), run(preloaded(t, command...))
		require.Contains(t, plain, "state: signal 11")
		assert.Equal(t, state.FindAllString(plain, -1), state.FindAllString(ours, -1))
		assertServed(t, ours, "MPI_Allreduce")
	})
}

func TestPreloadTakesNoBlockedSignal(t *testing.T) {
	aloneIfLong(t)
	const sigchld, sigprof, sigrtmin = 17, 27, 34
	for _, signal := range suite.Pick([]int{sigchld, sigprof, sigrtmin}, []int{sigchld}) {
		out := start(t, openMPI.with(fmt.Sprint("BLOCKED=", signal)), 2, preloaded(t, inC(t, openMPI, "blocked")...)...).succeeds()
		assertServed(t, out, "MPI_Allreduce")
	}
}

func TestPreloadSurvivesABrokenStandardError(t *testing.T) {
	aloneIfLong(t)
	start(t, openMPI, 2, preloaded(t, inC(t, openMPI, "unheard")...)...).succeeds()
}

func TestPreloadStaysOutUnderTightLimits(t *testing.T) {
	aloneIfLong(t)
	limits := []string{"ulimit -d 100000", "ulimit -v 1000000", "ulimit -v 17000000 && ulimit -s 2000000", "ulimit -n 64"}
	for _, limit := range suite.Pick(limits, limits[:1]) {
		command := preloaded(t, byRank("[ $rank = 0 ] || { "+limit+"; }", inC(t, openMPI, "once")...)...)
		out := start(t, openMPI, 2, command...).succeeds()
		assert.Contains(t, out, "some ranks lack the library", limit)
		assert.Contains(t, out, "tight ulimit", limit)
	}
}

func TestPreloadedMismatchReachesTheErrorHandler(t *testing.T) {
	aloneIfLong(t)
	eachMPI(t, everyMPI, func(t *testing.T, l launcher) {
		out := start(t, l, 2, preloaded(t, inC(t, l, "mismatch", "fatal")...)...).failsInMPI()
		assertHandledMismatches(t, out, 2)
		assert.Contains(t, out, "disagree on the op, on communicator MPI_COMM_WORLD")
	})
}

func TestPreloadedRankIsNotLeftWaitingForOneInMPI(t *testing.T) {
	aloneIfLong(t)
	run := func(t *testing.T, l launcher, ranks int, parting, call string, wrap func(...string) []string) {
		out := start(t, l.with("PARTING="+parting), ranks, wrap(preloaded(t, inC(t, l, "once", "parted")...)...)...).failsInMPI()
		assert.Regexp(t, fmt.Sprintf(`MPI_COMM_WORLD.*: tutti served a call of one .* rank %d had [^,]* go to MPI \(last %s\)`, ranks-1, call), out)
	}
	oneHost := func(command ...string) []string { return command }
	eachMPI(t, everyMPI, func(t *testing.T, l launcher) { run(t, l, 2, "op", "MPI_Allreduce", oneHost) })
	if suite.Long() {
		run(t, openMPI, 2, "reduce", "MPI_Reduce", oneHost)
		run(t, openMPI, 2, "barrier", "MPI_Barrier", oneHost)
		run(t, openMPI, 5, "datatype", "MPI_Allreduce", oneHost)
		run(t, openMPI, 4, "op", "MPI_Allreduce", inPairs)
	}
}

func TestPreloadedRanksThatAreAllInMPIStillSayWhy(t *testing.T) {
	suite.OnlyLong(t)
	l := openMPI.with("PARTING=reduce, then barrier")
	j := start(t, l, 2, preloaded(t, inC(t, l, "parted")...)...)
	j.await("tutti served a call of one where the other's went to MPI", 1)
	require.NoError(t, j.cmd.Process.Signal(os.Interrupt))
	j.failsInMPI()
}

func assertHandledMismatches(t *testing.T, output string, ranks int) {
	t.Helper()
	for rank := range ranks {
		for _, kind := range []string{"op", "count", "length", "collective"} {
			assert.Regexp(t, fmt.Sprintf(`rank %d handled %s: .*tutti: .*rank`, rank, kind), output)
		}
	}
	assert.NotContains(t, output, " got ")
}

// failsInMPI returns the output of a job that MPI aborts, which may leave MPI's files behind.
func (j *job) failsInMPI() string {
	j.t.Helper()
	require.NotZero(j.t, j.wait(), "%s", j)
	require.NotContains(j.t, j.String(), "WRONG")
	return j.String()
}

func TestPreloadProfileCountsWhatWentToMPI(t *testing.T) {
	aloneIfLong(t)
	command := preloaded(t, inC(t, openMPI, "once", "unserved")...)
	out := start(t, openMPI, 2, command...).succeeds()
	calls, served := profiled(t, out, "MPI_Allreduce")
	assert.Equal(t, []int{3, 1}, []int{calls, served}, "%s", out)

	quiet := slices.DeleteFunc(command, func(word string) bool { return word == "TUTTI_PROFILE=1" })
	assert.NotContains(t, start(t, openMPI, 2, quiet...).succeeds(), "MPI_")
}

func TestPreloadGoesUnnoticedWithoutMPI(t *testing.T) {
	aloneIfLong(t)
	const look = `grep -E '^(Threads|Sig(Blk|Ign|Cgt))' /proc/self/status; ls /proc/self/fd
		(echo forked) | cat; yes | head -1; echo "${PIPESTATUS[@]}"; env | grep -v LD_PRELOAD | cksum; exit 3`
	run := func(library string) string {
		cmd := exec.Command("bash", "-c", look)
		cmd.Env = append(os.Environ(), "TUTTI_PROFILE=1", "LD_PRELOAD="+library)
		out, err := cmd.CombinedOutput()
		require.EqualError(t, err, "exit status 3", "%s", out)
		return string(out)
	}
	assert.Equal(t, run(""), run(libtutti(t)))
}

func TestPreloadStartsOnArm64(t *testing.T) {
	suite.OnlyLong(t)
	const cc = "aarch64-linux-gnu-gcc"
	need(t, cc+" and qemu-user, which scripts/install-mpi.sh installs", "sh", "-c", "command -v "+cc+" && command -v qemu-aarch64")
	library := built(t, "libtutti-arm64.so", func(file string) *exec.Cmd { return buildLibrary(file, "GOARCH=arm64", "CC="+cc) })
	source := filepath.Join("testdata", "preload", "serial", "serial.c")
	serial := built(t, "libserial.so", func(file string) *exec.Cmd { return exec.Command(cc, "-shared", "-fPIC", "-o", file, source) })
	program := built(t, "serial", func(file string) *exec.Cmd { return exec.Command(cc, "-DMAIN", "-o", file, source, serial) })

	out, err := exec.Command("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", "LD_PRELOAD="+library, "-E", "TUTTI_PROFILE=1", program).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `^tutti: all calls go to MPI: not a library of MPI 3.*\nbarrier on 42\n$`, string(out))
}

func TestPreloadedMPI4Py(t *testing.T) {
	aloneIfLong(t)
	need(t, "mpi4py, which scripts/install-mpi.sh installs", python, "-c", "import mpi4py, numpy")
	out := start(t, openMPI, 2, preloaded(t, python, filepath.Join("testdata", "preload", "collectives.py"))...).succeeds()
	assertServed(t, out, "MPI_Allreduce", "MPI_Alltoall")
}

func TestPreloadedHPCChallengePassesItsChecks(t *testing.T) {
	suite.OnlyLong(t)
	need(t, "hpcc, which scripts/install-mpi.sh installs", "sh", "-c", "command -v hpcc")
	input, err := os.ReadFile(filepath.Join("testdata", "preload", "hpccinf.txt"))
	require.NoError(t, err)
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "hpccinf.txt"), input, 0o600))

	j := start(t, openMPI, 2, append([]string{"env", "-C", folder}, preloaded(t, "hpcc")...)...)
	require.Zero(t, j.wait(), "%s", j)
	assertServed(t, j.String(), "MPI_Allreduce", "MPI_Alltoall")
	report, err := os.ReadFile(filepath.Join(folder, "hpccoutf.txt"))
	require.NoError(t, err)
	assert.Subset(t, strings.Fields(string(report)), []string{"Success=1", "PTRANS_residual=0", "MPIRandomAccess_Errors=0", "PASSED"})
	assert.NotContains(t, string(report), "FAILED")
	assert.Regexp(t, `MPIFFT_maxErr=[\d.]+e-1\d`, string(report))
}

func TestPreloadCommand(t *testing.T) {
	aloneIfLong(t)
	run := func(command string, args ...string) (string, error) {
		cmd := exec.Command(command, append([]string{"preload", "--"}, args...)...)
		cmd.Env = append(os.Environ(), "LD_PRELOAD=libm.so.6")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	library := libtutti(t)
	link := filepath.Join(t.TempDir(), "tutti")
	require.NoError(t, os.Symlink(tutti, link))
	out, err := run(link, "sh", "-c", `echo "$LD_PRELOAD"; exit 3`)
	require.EqualError(t, err, "exit status 3")
	assert.Equal(t, "libm.so.6:"+library+"\n", out)

	out, err = run(tutti, "no-such-program")
	require.Error(t, err)
	assert.Contains(t, out, "no-such-program")

	// The loader splits LD_PRELOAD at spaces, and would run the program without the library.
	moved := filepath.Join(filepath.Dir(tutti), "two words")
	require.NoError(t, os.Mkdir(moved, 0o700))
	defer os.RemoveAll(moved)
	require.NoError(t, os.Link(tutti, filepath.Join(moved, "tutti")))
	out, err = run(filepath.Join(moved, "tutti"), "true")
	require.Error(t, err)
	assert.Contains(t, out, "go build -buildmode=c-shared")
	require.NoError(t, os.Link(library, filepath.Join(moved, "libtutti.so")))
	out, err = run(filepath.Join(moved, "tutti"), "true")
	require.Error(t, err)
	assert.Contains(t, out, "space")
}
