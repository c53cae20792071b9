package test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// failureLimit is how soon after a failure its job must be over.
	failureLimit = 5 * time.Second
	// hangLimit is when any wait counts as a hang.
	hangLimit = 60 * time.Second
)

// job is a launcher that has been started, with its ranks.
type job struct {
	t      *testing.T
	cmd    *exec.Cmd
	size   int
	marker string // in the environment of all its processes
	folder string // holds its own temporary folder and, for root, its own /dev/shm
	stdin  io.WriteCloser
	done   chan struct{}

	mu     sync.Mutex
	output bytes.Buffer // standard output and error
}

var canMount = sync.OnceValue(func() bool { return exec.Command("unshare", "--mount", "true").Run() == nil })

// start starts a command as each of size ranks.
func start(t *testing.T, l launcher, size int, command ...string) *job {
	t.Helper()
	command = slices.Concat(l.prefix(t, size), command)
	// Sockets go in this folder, and t.TempDir's names are too long for those.
	folder, err := os.MkdirTemp("", "job")
	require.NoError(t, err)
	j := &job{t: t, size: size, marker: "TUTTI_TEST_JOB=" + rand.Text(), folder: folder, done: make(chan struct{})}
	t.Cleanup(func() {
		j.signalAll(syscall.SIGKILL)
		os.RemoveAll(folder)
	})
	tmp, shm := filepath.Join(folder, "tmp"), filepath.Join(folder, "shm")
	require.NoError(t, os.Mkdir(tmp, 0o700))
	require.NoError(t, os.Mkdir(shm, 0o700))
	if canMount() {
		command = append([]string{"unshare", "--mount", "sh", "-c", `mount --bind "$0" /dev/shm && exec "$@"`, shm}, command...)
	}
	j.cmd = exec.Command(command[0], command[1:]...)
	j.cmd.Env = slices.Concat(os.Environ(), l.env, []string{j.marker, "TMPDIR=" + tmp})
	j.cmd.Stdout, j.cmd.Stderr, j.cmd.WaitDelay = j, j, time.Second
	j.stdin, err = j.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, j.cmd.Start())
	go func() {
		_ = j.cmd.Wait() // tests look at the status
		close(j.done)
	}()
	return j
}

// play starts the ranks program with these arguments.
func play(t *testing.T, l launcher, size int, args ...string) *job {
	t.Helper()
	return start(t, l, size, append([]string{ranks}, args...)...)
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.Write(p)
}

func (j *job) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.String()
}

// wait returns the launcher's exit status.
func (j *job) wait() int {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(hangLimit):
		j.signalAll(syscall.SIGQUIT) // Go prints its goroutines
		time.Sleep(time.Second)
		j.t.Fatalf("the job hangs:\n%s", j)
	}
	if !j.cmd.ProcessState.Exited() {
		j.t.Logf("the launcher ended with %s", j.cmd.ProcessState)
	}
	return j.cmd.ProcessState.ExitCode()
}

// succeeds returns the output of a job whose every rank must say "ok".
func (j *job) succeeds() string {
	j.t.Helper()
	require.Zero(j.t, j.wait(), "%s", j)
	for rank := range j.size {
		require.Contains(j.t, j.String(), fmt.Sprintf("ok %d of %d\n", rank, j.size))
	}
	j.leavesNothing()
	return j.String()
}

// fails returns the output of a job that must fail.
func (j *job) fails() string {
	j.t.Helper()
	require.NotZero(j.t, j.wait(), "%s", j)
	assert.NotContains(j.t, j.String(), "WRONG")
	j.leavesNothing()
	return j.String()
}

// failsNaming checks a job in which rank has just failed. Its output must name
// the rank, in tutti's words or a launcher's.
func (j *job) failsNaming(rank int) {
	j.t.Helper()
	failed := time.Now()
	j.wait()
	assert.Less(j.t, time.Since(failed), failureLimit, "%s", j)
	name := fmt.Sprintf(`\b(rank|task) %d\b|Process name: \[\[\d+,\d+\],%[1]d\]`, rank)
	assert.Regexp(j.t, name, j.fails())
}

// leavesNothing waits until none of the job's processes and files is left.
func (j *job) leavesNothing() {
	j.t.Helper()
	assert.EventuallyWithT(j.t, func(t *assert.CollectT) {
		assert.Empty(t, j.processes(), "processes are left")
		files, _ := filepath.Glob(filepath.Join(j.folder, "*", "*"))
		assert.Empty(t, files, "files are left")
	}, failureLimit, 10*time.Millisecond, "%s", j)
}

// await returns the matches of a pattern once the output has count of them.
func (j *job) await(pattern string, count int) [][]string {
	j.t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline, over := time.Now().Add(hangLimit), false; ; {
		if matches := re.FindAllStringSubmatch(j.String(), -1); len(matches) >= count {
			return matches
		}
		require.False(j.t, over || time.Now().After(deadline), "no %q in:\n%s", pattern, j)
		select {
		case <-j.done:
			over = true
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// pids returns each rank's process, once the workload scenario has printed them.
func (j *job) pids() []int {
	j.t.Helper()
	pids := make([]int, j.size)
	for _, match := range j.await(`pid (\d+) (\d+)\n`, j.size) {
		pids[number(j.t, match[1])] = number(j.t, match[2])
	}
	return pids
}

// processes returns the job's living processes.
func (j *job) processes() (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		if environ, _ := os.ReadFile(file); bytes.Contains(environ, []byte(j.marker)) {
			pid, _ := strconv.Atoi(strings.Split(file, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

func (j *job) signalAll(sig syscall.Signal) {
	for _, pid := range j.processes() {
		_ = syscall.Kill(pid, sig)
	}
}

// workload starts ranks that run checks at random until stop is called. On
// SIGUSR2 a rank fails in the given way: exit, panic or error.
func workload(t *testing.T, l launcher, size int, how string, seed int, flags ...string) (j *job, stop func()) {
	t.Helper()
	stopFile := filepath.Join(t.TempDir(), "stop")
	j = play(t, l, size, append(flags, "workload", how, strconv.Itoa(seed), stopFile)...)
	return j, func() { require.NoError(t, os.WriteFile(stopFile, nil, 0o600)) }
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}
