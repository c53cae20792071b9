package test

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	// The go command reruns cached tests when what they import changes.
	_ "github.com/tutti/tutti/collection"
)

var kills = flag.Int("kills", 4, "how many jobs are killed during a Save")

// Each job loads what the last one left, on its own number of ranks, and saves until one rank
// or every process is killed. The last job is there only to load.
func TestCheckpointSurvivesKills(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	how, saved, newer, interrupted := "new", 0, 0, 0
	for trial := range *kills + 1 {
		j := play(t, tuttiRun, 2+random.IntN(3), "checkpoint", dir, how)
		pids, loaded := j.pids(), number(t, j.await(`loaded (\d+)\n`, 1)[0][1])
		require.Contains(t, []int{saved, saved + 1}, loaded, "trial %d", trial)
		newer += loaded - saved

		const report = `saved (\d+) in (\S+)\n`
		takes, err := time.ParseDuration(j.await(report, 1)[0][2])
		require.NoError(t, err)
		time.Sleep(time.Duration(random.Float64() * 2 * float64(takes)))
		if victim := random.IntN(2 * j.size); victim < j.size {
			require.NoError(t, syscall.Kill(pids[victim], syscall.SIGKILL))
		} else {
			j.signalAll(syscall.SIGKILL)
		}
		require.NotZero(t, j.wait())
		require.Eventually(t, func() bool { return len(j.processes()) == 0 }, hangLimit, time.Millisecond)
		if trial == *kills {
			break
		}
		for _, match := range j.await(report, 1) {
			saved = max(saved, number(t, match[1]))
		}
		generations, err := filepath.Glob(filepath.Join(dir, "tutti-????????????????"))
		require.NoError(t, err)
		require.Contains(t, []int{1, 2}, len(generations), "trial %d", trial)
		how, interrupted = "load", interrupted+len(generations)-1
	}
	t.Logf("%d kills left two generations, and %d a checkpoint that no Save had reported", interrupted, newer)
}

func TestCheckpointSurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	needRoot(t)
	disk := t.TempDir()
	l := tuttiRun
	l.command = func(n int) []string {
		return append([]string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=4m none "$0" && exec "$@"`, disk}, tuttiRun.command(n)...)
	}
	out := play(t, l, 3, "full-disk", disk).succeeds()
	require.Regexp(t, `collection.Save: rank \d: write \S+/part-\d: no space left on device`, out)
	require.Regexp(t, `collection.Save: rank 0: write \S+/draft: no space left on device`, out)
}
