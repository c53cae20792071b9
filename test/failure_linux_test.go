package test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

var (
	trials     = flag.Int("trials", 0, "how many trials the fault campaign runs, instead of a quick number")
	firstTrial = flag.Int("first-trial", 0, "the number, and so the seed, of its first trial")
)

// failOneRank has rank 2 of 4 fail in one of the ways of the ranks program.
func failOneRank(t *testing.T, l launcher, how string) *job {
	if how == "stuck" || how == "linger" {
		l = l.with(shortGrace)
	}
	j := play(t, l, 4, "fail", how, "2")
	j.await("failing", 1)
	j.failsNaming(2)
	return j
}

func TestFailedRankEndsTheJob(t *testing.T) {
	t.Parallel()
	const planted = "planted failure"
	for how, says := range map[string]string{
		"error": planted, "panic": planted, "stuck": planted, "linger": planted, "ignored": planted,
		"exit": "exited", "kill": "killed", "return": "returned", "early": "exit",
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			each(t, common, func(t *testing.T, l launcher) { assert.Contains(t, failOneRank(t, l, how).String(), says) })
		})
	}
}

func TestFailedRankEndsTheJobUnderNewerLibraries(t *testing.T) {
	t.Parallel()
	each(t, newer[:3], func(t *testing.T, l launcher) {
		for _, how := range suite.Pick([]string{"error", "exit", "kill", "early", "ignored"}, []string{"kill"}) {
			t.Run(how, func(t *testing.T) { failOneRank(t, l, how) })
		}
	})
}

func TestARanksOwnStatusIsTheJobs(t *testing.T) {
	t.Parallel()
	each(t, append(common, newer[:3]...), func(t *testing.T, l launcher) {
		for _, rank := range []string{"0", "2"} { // the leader of the control links, and another
			j := play(t, l, 3, "fail", "exit100", rank)
			status := j.wait()
			// Hydra may reap the rank before its guard has read the status, which then is 1.
			hydra := strings.HasPrefix(l.library, "mpich") || l.library == "intel"
			for try := 1; hydra && status == 1 && try < 5; try++ {
				j = play(t, l, 3, "fail", "exit100", rank)
				status = j.wait()
			}
			assert.Equal(t, 100, status, "rank %s:\n%s", rank, j)
		}
	})
}

func TestEveryRankKilledLeavesNothing(t *testing.T) {
	t.Parallel()
	each(t, append(common, newer[:3]...), func(t *testing.T, l launcher) {
		j, _ := workload(t, l, 4, "error", 1)
		for _, pid := range j.pids() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // the launcher may be quicker
		}
		j.fails()
	})
}

func TestKilledLauncherTakesItsRanks(t *testing.T) {
	t.Parallel()
	// A script in between hides the ranks from the kernel's own clean-up.
	for name, wrapper := range map[string][]string{"directly": nil, "through a script": {"sh", "-c", `"$@"; true`, "sh"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := start(t, tuttiRun, 3, append(wrapper, ranks, "workload", "error", "1", "/no/such/file")...)
			j.pids()
			require.NoError(t, j.cmd.Process.Kill())
			j.fails()
		})
	}
	each(t, debian, func(t *testing.T, l launcher) {
		j, _ := workload(t, l, 3, "error", 1)
		j.pids()
		require.NoError(t, j.cmd.Process.Kill())
		// A killed mpirun leaves its own files.
		assert.Eventually(t, func() bool { return len(j.processes()) == 0 }, failureLimit, 10*time.Millisecond)
	})
}

var harms = []string{"kill", "stop", "error", "panic", "exit"}

func trialCount() int { return cmp.Or(*trials, suite.Pick(30, len(harms))) }

// TestFaultCampaign harms a random rank at a random moment of a mixed workload.
func TestFaultCampaign(t *testing.T) {
	t.Parallel()
	for trial := *firstTrial; trial < *firstTrial+trialCount(); trial++ {
		l, harm := common[trial%len(common)], harms[trial%len(harms)]
		t.Run(fmt.Sprintf("%d-%s-%s", trial, l.name, harm), func(t *testing.T) {
			t.Parallel()
			faultTrial(t, l, harm, trial)
		})
	}
}

func TestFaultCampaignOverTCP(t *testing.T) {
	bringUp(t, "hosts.sh")
	for trial := *firstTrial; trial < *firstTrial+trialCount()/3; trial++ {
		harm := harms[trial%len(harms)]
		t.Run(fmt.Sprintf("%d-%s", trial, harm), func(t *testing.T) {
			t.Parallel()
			layout := []string{"1,1,1", "2,1", "1,2"}[trial%3]
			harmOne(t, onHosts(layout), 3, harm, trial)
		})
	}
}

func faultTrial(t *testing.T, l launcher, harm string, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	size := 2 + random.IntN(4)
	var flags []string
	if l.library != "" {
		switch random.IntN(3) {
		case 0:
			l = l.onlyMPI()
		case 1:
			flags = []string{"-hosts", "a,b,a,b,b"}
		}
	}
	harmOne(t, l, size, harm, seed, flags...)
}

func harmOne(t *testing.T, l launcher, size int, harm string, seed int, flags ...string) {
	random := rand.New(rand.NewPCG(uint64(seed), 2))
	j, stop := workload(t, l, size, harm, seed, flags...)
	victim := random.IntN(size)
	pid := j.pids()[victim]
	signal := func(sig syscall.Signal, within time.Duration) {
		time.Sleep(time.Duration(random.Int64N(int64(within))))
		require.NoError(t, syscall.Kill(pid, sig), "%s", j)
	}
	const moment = 100 * time.Millisecond
	switch harm {
	case "stop":
		signal(syscall.SIGSTOP, moment)
		signal(syscall.SIGCONT, 5*moment)
		time.Sleep(moment / 2)
		stop()
		j.succeeds()
		return
	case "kill":
		signal(syscall.SIGKILL, moment)
	default:
		signal(syscall.SIGUSR2, moment)
	}
	j.failsNaming(victim)
}

// TestADeathIsReportedWithoutAWitness stops the other rank, which stands for one
// that UCX has aborted for reading the dead rank's memory.
func TestADeathIsReportedWithoutAWitness(t *testing.T) {
	t.Parallel()
	j, _ := workload(t, mpich.onlyMPI(), 2, "exit", 1)
	pids := j.pids()
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGSTOP))
	require.NoError(t, syscall.Kill(pids[1], syscall.SIGUSR2))
	j.failsNaming(1)
}

// TestALoneRanksDeathIsReported has no need of mpirun's own report, which is missing when Open MPI
// aborts a rank that has written to the dead one.
func TestALoneRanksDeathIsReported(t *testing.T) {
	suite.OnlyLong(t)
	bringUp(t, "hosts.sh")
	deaths := regexp.MustCompile(`tutti: rank \d+ exited or was killed`)
	for _, how := range []string{"kill", "exit100"} {
		out := play(t, onHosts("1,1,1"), 3, "fail", how, "2").fails()
		assert.Contains(t, out, "tutti: rank 2 exited or was killed")
		if !strings.Contains(out, "FATAL") { // those that mpirun kills go unnamed
			assert.Len(t, deaths.FindAllString(out, -1), 1, "%s", out)
		}
	}
}

func TestLongStopIsNoFailure(t *testing.T) {
	t.Parallel()
	j, stop := workload(t, tuttiRun, 3, "error", 1)
	pid := j.pids()[1]
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	time.Sleep(failureLimit + time.Second)
	require.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
	stop()
	j.succeeds()
}
