package test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/launch"
)

// shell runs a script as each rank of tutti run.
func shell(t *testing.T, size int, script string, flags ...string) *job {
	t.Helper()
	return start(t, tuttiRun, size, append(flags, "sh", "-c", script, ranks)...)
}

func firstCPU(t *testing.T) string {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	return string(regexp.MustCompile(`Cpus_allowed_list:\s*(\d+)`).FindSubmatch(status)[1])
}

func TestRunKeepsLinesWholeAndTagsThem(t *testing.T) {
	j := shell(t, 4, `for i in 1 2 3; do printf "a$TUTTI_RANK"; sleep 0.02; echo "b$TUTTI_RANK"; done; printf end`, "--tag")
	require.Zero(t, j.wait())
	var want []string
	for rank := range 4 {
		line := fmt.Sprintf("[%d] a%[1]db%[1]d", rank)
		want = append(want, line, line, line, fmt.Sprintf("[%d] end", rank))
	}
	assert.ElementsMatch(t, want, strings.Split(j.String(), "\n"))
}

func TestRunGivesInputToRankZeroAndLeavesBytesAlone(t *testing.T) {
	data := bytes.Repeat([]byte{0, 0xff, '\r'}, 1<<20)
	cmd := exec.Command(tutti, "run", "-n", "3", "cat")
	cmd.Stdin = bytes.NewReader(data)
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, out), "%d bytes came out of %d", len(out), len(data))
}

func TestRunForwardsSignals(t *testing.T) {
	t.Parallel()
	j := shell(t, 3, `trap "echo usr1" USR1; trap "echo term" TERM; echo ready; while :; do sleep 0.05; done 2>/dev/null`)
	j.await("ready", 3)
	for sig, word := range map[syscall.Signal]string{syscall.SIGUSR1: "usr1", syscall.SIGTERM: "term"} {
		require.NoError(t, j.cmd.Process.Signal(sig))
		j.await(word, 3)
	}
	time.Sleep(launch.SignalEcho)
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGTERM))
	assert.Contains(t, j.fails(), "interrupted twice")
}

func TestRunLetsRanksFinishAfterASignalAndItsEcho(t *testing.T) {
	j := shell(t, 2, `trap "sleep 0.5; echo saved; exit" INT TERM; echo ready; while :; do sleep 0.05; done 2>/dev/null`)
	j.await("ready", 2)
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGINT)) // two kinds, which the kernel cannot merge
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGTERM))
	j.await("saved", 2)
	j.wait()
	assert.NotContains(t, j.String(), "interrupted twice")
}

func TestRunExitsWithTheFirstFailure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script, says string
		status       int
	}{
		"exit":           {`[ $TUTTI_RANK != 1 ] || exit 7; sleep 1; exit 9`, "rank 1 exited with status 7", 7},
		"signal":         {`[ $TUTTI_RANK != 1 ] || kill -KILL $$; sleep 100 & wait`, "rank 1 was killed by SIGKILL", 137},
		"after the rest": {`exec "$0" fail status 2`, "rank 2 failed", 42},
		"hidden by a script": {
			`"$0" fail kill 2; sleep 100`, "rank 2 exited or was killed in the middle of Run", 1,
		},
		"second program": {`"$0" sum && "$0" sum`, "a job runs one program", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := start(t, tuttiRun.with("TUTTI_GRACE=2s"), 3, "sh", "-c", c.script, ranks)
			assert.Contains(t, j.fails(), c.says)
			assert.Equal(t, c.status, j.wait())
		})
	}
}

func TestRunRefusesBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"run true":               `"ranks" not set`,
		"run -n 0 true":          "from 1 to 1024",
		"run -n 100000 true":     "from 1 to 1024",
		"run -n 2":               "no program to run",
		"run -n 2 /no/such/file": "/no/such/file",
		"run -n 2 --nope true":   "--nope",
	} {
		out, err := exec.Command(tutti, strings.Fields(args)...).CombinedOutput()
		require.Error(t, err, args)
		assert.Contains(t, string(out), want)
	}
}

func TestRunBindsRanksIfThereAreEnoughCores(t *testing.T) {
	cpus := runtime.NumCPU()
	distinct := func(size int, flags ...string) int {
		j := shell(t, size, "grep Cpus_allowed_list /proc/self/status", flags...)
		require.Zero(t, j.wait())
		sets := map[string]bool{}
		for line := range strings.Lines(j.String()) {
			sets[line] = true
		}
		return len(sets)
	}
	assert.Equal(t, cpus, distinct(cpus))
	assert.Equal(t, 1, distinct(cpus+1))
	assert.Equal(t, 1, distinct(cpus, "--bind=false"))
}

func TestRunOpensOnlyUnixSockets(t *testing.T) {
	j, stop := workload(t, tuttiRun, 2, "error", 1)
	j.pids()
	unixSockets, err := os.ReadFile("/proc/net/unix")
	require.NoError(t, err)
	sockets := 0
	for _, pid := range j.processes() {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, file := range files {
			name, _ := os.Readlink(file)
			if inode, ok := strings.CutPrefix(name, "socket:["); ok {
				sockets++
				assert.Regexp(t, `\s`+strings.TrimSuffix(inode, "]")+`\s`, string(unixSockets))
			}
		}
	}
	assert.NotZero(t, sockets)
	stop()
	j.succeeds()
}

func TestInfo(t *testing.T) {
	t.Parallel()
	bare := exec.Command(tutti, "info")
	bare.Env = []string{"TUTTI_MPI_LIB=/no/such.so"}
	out, err := bare.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `(?s)launcher +none.*/no/such.so does not load.*SIMD +\w`, string(out))

	for l, library := range map[*launcher]string{&tuttiRun: "not used", &openMPI: "Open MPI 4", &mpich: "MPICH 4"} {
		t.Run(l.name, func(t *testing.T) {
			j := start(t, *l, 3, tutti, "info")
			require.Zero(t, j.wait(), "%s", j)
			assert.Regexp(t, `(?s)world size 3\nMPI +`+library+`.*host 0: ranks 0, 1, 2`, j.String())
		})
	}
}
