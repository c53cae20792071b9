package test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shortGrace is for jobs that are meant to outlast it.
const shortGrace = "TUTTI_GRACE=1s"

// saver starts the save scenario on three ranks. Rank 0 saves until finish is called.
func saver(t *testing.T, l launcher, words ...string) (j *job, finish func()) {
	file := filepath.Join(t.TempDir(), "saved")
	j = play(t, l, 3, append([]string{"save", file}, words...)...)
	return j, func() { require.NoError(t, os.WriteFile(file, nil, 0o600)) }
}

// savesAfterAFailure has rank 0 save for the given time, and returns the job's status.
func savesAfterAFailure(t *testing.T, l launcher, takes time.Duration, words ...string) int {
	j, finish := saver(t, l, words...)
	j.await("saving", 1)
	j.await("tutti: rank 1 failed: planted failure", 1)
	time.Sleep(takes)
	if l.library != "" {
		assert.NotContains(t, j.String(), "returned")
	}
	finish()
	j.failsNaming(1)
	assert.Contains(t, j.String(), "saved\n")
	return j.wait()
}

// savesInAShutdown sends SIGTERM to some ranks, has rank 0 save for much longer than the
// grace, and returns the job's status.
func savesInAShutdown(t *testing.T, l launcher, signalled []int, words ...string) int {
	j, finish := saver(t, l.with("TUTTI_GRACE=1ms"), append(words, "term")...)
	pids := j.pids()
	for _, rank := range signalled {
		require.NoError(t, syscall.Kill(pids[rank], syscall.SIGTERM))
	}
	if signalled == nil {
		require.NoError(t, j.cmd.Process.Signal(syscall.SIGTERM))
	}
	j.await("saving", 1)
	time.Sleep(200 * time.Millisecond)
	finish()
	status := j.wait()
	assert.Contains(t, j.String(), "saved\n")
	assert.NotContains(t, j.String(), "error on")
	j.leavesNothing()
	return status
}

func TestRanksSaveAfterAFailure(t *testing.T) {
	t.Parallel()
	const moment = 100 * time.Millisecond
	each(t, slices.Concat(debian, newer[:3]), func(t *testing.T, l launcher) { assert.Equal(t, 42, savesAfterAFailure(t, l, moment)) })
	t.Run("for seconds", func(t *testing.T) {
		t.Parallel()
		assert.Equal(t, 42, savesAfterAFailure(t, tuttiRun, 3*time.Second, "after"))
	})
	for word, launchers := range map[string][]launcher{"second": {openMPI}, "flood": {tuttiRun, openMPI.onlyMPI(), mpich}} {
		t.Run(word, func(t *testing.T) {
			t.Parallel()
			each(t, launchers, func(t *testing.T, l launcher) { assert.Equal(t, 42, savesAfterAFailure(t, l, moment, word)) })
		})
	}
}

func TestGraceEndsARankThatKeepsSaving(t *testing.T) {
	t.Parallel()
	each(t, common, func(t *testing.T, l launcher) {
		j, _ := saver(t, l, "option")
		j.await("saving", 1)
		j.failsNaming(1)
		assert.Regexp(t, "rank 0 .*after the grace of 1s", j.String())
		assert.Equal(t, 42, j.wait(), "%s", j)
	})
}

func TestShutdownHasNoDeadline(t *testing.T) {
	t.Parallel()
	each(t, slices.Concat(common, newer[:3], []launcher{mpich.onlyMPI()}), func(t *testing.T, l launcher) {
		assert.Zero(t, savesInAShutdown(t, l, []int{2}))
	})
	t.Run("through tutti run", func(t *testing.T) {
		t.Parallel()
		assert.Zero(t, savesInAShutdown(t, tuttiRun, nil))
		assert.Equal(t, 3, savesInAShutdown(t, tuttiRun, []int{1}, "three", "after"))
	})
}

func TestRanksSaveUnderSlurm(t *testing.T) {
	need(t, "Slurm", "sh", "-c", "command -v slurmd")
	bringUp(t, "slurm.sh")
	each(t, []launcher{srun("pmix", "openmpi4"), srun("pmi2", "mpich4")}, func(t *testing.T, l launcher) {
		assert.Equal(t, 1, savesAfterAFailure(t, l.with("SLURM_KILL_BAD_EXIT=1"), 100*time.Millisecond))
		assert.Zero(t, savesInAShutdown(t, l, []int{2}))
	})
}

func TestRunRefusesABadGrace(t *testing.T) {
	t.Parallel()
	assert.Contains(t, start(t, tuttiRun.with("TUTTI_GRACE=30"), 1, "true").fails(), `TUTTI_GRACE is "30"`)
}
