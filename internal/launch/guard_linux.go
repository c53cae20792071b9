package launch

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/tutti/tutti/internal/launch/control"
)

// A guard outlives its rank, and says that it has died. Go has no exit handlers, so it is a shell.

const (
	// awaitEnd reads verdicts until one is "well" or the process ends. The last counts.
	awaitEnd = `trap "" PIPE USR1 USR2; verdict=; while read line; do [ "$line" = well ] && exit; verdict=$line; done
`
	reportDeath = `echo "tutti: rank $0 exited or was killed in the middle of Run" >&2`
)

// hydraScript then sends the PMI command behind MPI_Abort, with the process's status if that
// is known and is not 0. The status is the last field of stat until Hydra reaps the
// process, which it does when it next has something to read.
//
// MPICH's Hydra takes the status of the first such command, and Intel's that of the
// last. So a bystander's guard waits for the culprit's, and sends none if its rank
// fails the job anyway; nor does that of a rank that got SIGKILL, perhaps from Hydra,
// unless it had failed before.
const hydraScript = awaitEnd + `read -r stat 2>/dev/null </proc/$PPID/stat; stat=${stat##* }; stat=${stat:-0}
status=$((stat & 127 ? 128 + (stat & 127) : stat >> 8))
[ "$verdict" ] || { ` + reportDeath + `; sleep 0.1; }
[ "$verdict" = bystander ] && { sleep 0.5; [ $status = 0 ] || exit; }
[ "$stat" = 9 ] && [ "$verdict" != failed ] || echo "cmd=abort exitcode=$((status ? status : 1))" >&3 2>/dev/null`

// startHydraGuard makes Hydra fail the job when this process ends, even if every rank
// exits with 0. It returns the way to give the guard a verdict, or nil.
func startHydraGuard(rank int) io.Writer {
	files := lifelines()
	if files == nil {
		return nil
	}
	defer control.CloseFiles(files)
	shell := exec.Command("/bin/sh", "-c", hydraScript, strconv.Itoa(rank))
	shell.Stdout, shell.Stderr, shell.ExtraFiles = files[0], files[1], files[2:]
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Hydra kills the rank's group
	return startGuard(shell)
}

// startLoneGuard is for a rank of Open MPI that no other rank watches. That library may abort a
// rank which writes to a dead one, and its mpirun then names neither. The guard stays in the
// rank's process group, so that it is silent when mpirun kills that.
func startLoneGuard(rank int) io.Writer {
	shell := exec.Command("/bin/sh", "-c", awaitEnd+`[ "$verdict" ] || `+reportDeath, strconv.Itoa(rank))
	shell.Stderr = os.Stderr
	return startGuard(shell)
}

func startGuard(shell *exec.Cmd) io.Writer {
	verdicts, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return nil
	}
	go func() { _ = shell.Wait() }() // which keeps the pipe from being collected
	return verdicts
}
