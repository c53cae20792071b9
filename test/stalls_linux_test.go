package test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADeadlockOfProcessesIsAnError(t *testing.T) {
	t.Parallel()
	each(t, []launcher{tuttiRun, openMPI.onlyMPI(), mpich}, func(t *testing.T, l launcher) {
		out := play(t, l.with("TUTTI_WARN_AFTER=200ms"), 2, "deadlock").fails()
		assert.Regexp(t, `deadlock of ranks 0, 1: rank 0 waits in Recv on world for rank 1 with tag 6 at ranks/stalls.go:\d+ `+
			`\(unreceived: tag 5 from rank 1\); rank 1 waits in Barrier on world for rank 0 at ranks/stalls.go:\d+`, out)
		assert.Equal(t, 2, strings.Count(out, "deadlocked: true"), out)
	})
}

func TestAProcessThatHasReturnedMayStillSend(t *testing.T) {
	t.Parallel()
	each(t, []launcher{tuttiRun, openMPI.onlyMPI()}, func(t *testing.T, l launcher) {
		play(t, l.with("TUTTI_WARN_AFTER=50ms"), 2, "late").succeeds()
	})
}

func TestStatusNamesTheRankThatHoldsTheOthersUp(t *testing.T) {
	t.Parallel()
	each(t, []launcher{tuttiRun, openMPI}, func(t *testing.T, l launcher) {
		j := play(t, l, 3, "straggler")
		args := []string{"status"}
		for _, match := range j.await(`pid (\d+)\n`, 3) {
			args = append(args, "--pid", match[1])
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			out, err := exec.Command(tutti, args...).CombinedOutput()
			assert.NoError(t, err)
			assert.Regexp(t, `^"ranks": 3 of 3 ranks\nRANK +PID +FOR +STATE\n0 +\d+ +\S+s +runs at ranks/stalls.go:\d+\n`+
				`([12] +\d+ +\S+s +waits in Barrier on world for rank 0 at ranks/stalls.go:\d+\n){2}held up by rank 0\n$`, string(out))
		}, hangLimit, 100*time.Millisecond)
		if os.Geteuid() == 0 {
			requireRefusesOthers(t, args[2])
		}
		require.NoError(t, j.stdin.Close())
		j.succeeds()
		out, err := exec.Command(tutti, args...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "no process of yours")
	})
}

// requireRefusesOthers reads a rank's socket as its own user, and as another.
func requireRefusesOthers(t *testing.T, pid string) {
	need(t, "perl", "perl", "-e", "1")
	const read = `use Socket; open T, "/proc/net/unix"; ($name) = join("", <T>) =~ m{@(tutti/status/0/$ARGV[0]/\w+)};
socket S, AF_UNIX, SOCK_STREAM, 0; connect S, pack_sockaddr_un("\0$name") or die $!; print <S>`
	for user, answered := range map[uint32]bool{0: true, 65534: false} {
		cmd := exec.Command("perl", "-e", read, pid)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		out, err := cmd.Output()
		require.NoError(t, err)
		require.Equal(t, answered, len(out) > 0, "user %d", user)
	}
}
