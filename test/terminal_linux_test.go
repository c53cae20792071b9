package test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// onTerminal starts a command on a terminal of its own. answer waits for a
// prompt, and types some keys.
func onTerminal(t *testing.T, command ...string) (cmd *exec.Cmd, answer func(prompt, keys string)) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	index, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", index), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer terminal.Close()

	cmd = exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, cmd.Start())
	hang := time.AfterFunc(hangLimit, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() { hang.Stop() })

	return cmd, func(prompt, keys string) {
		for screen, b := "", []byte{0}; !strings.HasSuffix(screen, prompt); screen += string(b) {
			_, err := keyboard.Read(b)
			require.NoError(t, err, "no %q in %q", prompt, screen)
		}
		_, err := keyboard.WriteString(keys)
		require.NoError(t, err)
	}
}

func TestRunOnATerminal(t *testing.T) {
	for name, read := range map[string]string{
		"read": "read name", "a child": "name=$(head -n 1)", "select": "read -t 100 name",
	} {
		t.Run(name, func(t *testing.T) {
			// The greeting comes from cat, since bash may catch a signal and then lose it by exec.
			cmd, answer := onTerminal(t, tutti, "run", "-n", "1", "bash", "-c", `printf "name? "; `+read+`; exec cat <(echo "hello $name") -`)
			answer("name? ", "world\n")
			answer("hello world", "\x03")
			require.Error(t, cmd.Wait())
			assert.Equal(t, 128+int(syscall.SIGINT), cmd.ProcessState.ExitCode())
		})
	}
}

func TestRunLeavesTheShellWhatIsTypedAhead(t *testing.T) {
	t.Parallel()
	cmd, answer := onTerminal(t, "sh", "-c", `"$@"; read next; echo "shell got $next"`, "sh",
		tutti, "run", "-n", "1", "sh", "-c", `echo ready; read line; echo "rank got $line"; "$0" sum; sleep 0.3`, ranks)
	answer("ready", "first\nsecond\n")
	answer("rank got first", "")
	answer("shell got second", "")
	require.NoError(t, cmd.Wait())
}

func TestRunOffersInputOnlyToAPollThatWantsIt(t *testing.T) {
	t.Parallel()
	cmd, answer := onTerminal(t, "sh", "-c", `"$@"; read next; echo "shell got $next"`, "sh", tutti, "run", "-n", "1", ranks, "poll")
	answer("ready", "first\nsecond\n")
	answer("rank got first", "")
	answer("shell got second", "")
	require.NoError(t, cmd.Wait())
}

func TestRunReportsAStoppedChild(t *testing.T) {
	t.Parallel()
	j := shell(t, 1, `sh -c 'kill -STOP $$'; true`)
	j.await(`process \d+ of rank 0 was stopped`, 1)
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGTERM))
	j.fails()
}

func TestRunShowsProgressThroughAPipe(t *testing.T) {
	t.Parallel()
	shell(t, 1, `printf '\rstep 1'; read line`).await("step 1", 1)
	shell(t, 1, `while :; do printf '\rstep'; sleep 0.05; done`).await("step", 1)
}

func TestRunReportsAStopAndStillEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script, signal string
		status         int
	}{
		"stops itself":       {`kill -STOP $$; exec sleep 100`, "SIGSTOP", 128 + int(syscall.SIGTERM)},
		"reads the terminal": {`read line </dev/tty`, "SIGTTIN", 128 + int(syscall.SIGTERM)},
		"insists on it":      {`trap "" TERM; read line </dev/tty`, "SIGTTIN", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd, answer := onTerminal(t, "env", shortGrace, tutti, "run", "-n", "1", "sh", "-c", c.script)
			answer("rank 0 was stopped by "+c.signal, "")
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			require.Error(t, cmd.Wait())
			assert.Equal(t, c.status, cmd.ProcessState.ExitCode())
		})
	}
}
