package launch

import (
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestADaemonThatIsStartingRanksIsNotCounted(t *testing.T) {
	// The subshell stands for a rank between fork and exec, such as one in Slurm's prolog.
	daemon := exec.Command("sh", "-c", `exec 3<&0; RANK=0 cat <&3 & (read line; RANK=1 exec cat) <&3 & wait`)
	input, err := daemon.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, daemon.Start())
	pid := daemon.Process.Pid
	defer func() {
		input.Close()
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
	}()
	eventually := func(condition func() bool) { require.Eventually(t, condition, time.Minute, time.Millisecond) }

	eventually(func() bool { return len(children(pid)) == 2 && atRest(pid) })
	require.Nil(t, childRanks(pid, "RANK"))
	eventually(func() bool {
		_, _ = input.Write([]byte("\n")) // either child may take it
		return len(childRanks(pid, "RANK")) == 2
	})
	require.NoError(t, daemon.Process.Signal(syscall.SIGSTOP))
	eventually(func() bool { return !atRest(pid) })
}
