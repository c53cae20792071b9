package launch

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/launch/control"
)

// pmiSocket identifies the socket to Hydra, whose descriptor MPI_Finalize closes
// and the program may then reuse.
var pmiSocket = pmiIdentity()

func pmiIdentity() string {
	if origin.Launcher != Hydra {
		return ""
	}
	identity, _ := os.Readlink("/proc/self/fd/" + os.Getenv("PMI_FD"))
	return identity
}

// lifelines returns copies of standard output, standard error and the PMI
// socket, or nil unless that is open and leads to Hydra.
//
// Hydra learns of a process's death by their closing. It then kills the job at
// once, and does not say which rank died. So during a Run the rank's guard holds
// them open, until it has said so.
func lifelines() (files []*os.File) {
	pmi, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err != nil || pmiSocket == "" || pmiSocket != pmiIdentity() {
		return nil
	}
	for _, fd := range []int{1, 2, pmi} {
		twin, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			control.CloseFiles(files)
			return nil
		}
		files = append(files, os.NewFile(uintptr(twin), "lifeline"))
	}
	return files
}

// holdLifelines keeps Hydra from noticing this process's end for the given time, or
// until it ends the job and closes the PMI socket. It reports whether it could.
func holdLifelines(limit time.Duration) bool {
	files := lifelines()
	if files == nil {
		return false
	}
	defer control.CloseFiles(files)
	holder := exec.Command("timeout", "--foreground", strconv.Itoa(int(limit/time.Second)+1), "cat")
	holder.Stdin, holder.ExtraFiles = files[2], files[:2]
	return holder.Start() == nil
}

// guardScript reads verdicts until one is "well" or the process ends. The last counts.
// It then sends the PMI command behind MPI_Abort, with the process's status if that
// is known and is not 0. The status is the last field of stat until Hydra reaps the
// process, which it does when it next has something to read.
//
// MPICH's Hydra takes the status of the first such command, and Intel's that of the
// last. So a bystander's guard waits for the culprit's, and sends none if its rank
// fails the job anyway; nor does that of a rank that got SIGKILL, perhaps from Hydra,
// unless it had failed before.
const guardScript = `trap "" PIPE; verdict=; while read line; do [ "$line" = well ] && exit; verdict=$line; done
read -r stat 2>/dev/null </proc/$PPID/stat; stat=${stat##* }; stat=${stat:-0}
status=$((stat & 127 ? 128 + (stat & 127) : stat >> 8))
[ "$verdict" ] || { echo "tutti: rank $0 exited or was killed in the middle of Run" >&2; sleep 0.1; }
[ "$verdict" = bystander ] && { sleep 0.5; [ $status = 0 ] || exit; }
[ "$stat" = 9 ] && [ "$verdict" != failed ] || echo "cmd=abort exitcode=$((status ? status : 1))" >&3 2>/dev/null`

// startGuard makes Hydra fail the job when this process ends, even if every rank
// exits with 0. Go has no exit handlers, so the guard is a shell. It returns the way
// to give it a verdict, or nil.
func startGuard(rank int) io.Writer {
	files := lifelines()
	if files == nil {
		return nil
	}
	defer control.CloseFiles(files)
	shell := exec.Command("/bin/sh", "-c", guardScript, strconv.Itoa(rank))
	shell.Stdout, shell.Stderr, shell.ExtraFiles = files[0], files[1], files[2:]
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Hydra kills the rank's group
	verdicts, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return nil
	}
	go func() { _ = shell.Wait() }() // which keeps the pipe from being collected
	return verdicts
}
