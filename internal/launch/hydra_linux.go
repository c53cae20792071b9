package launch

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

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
// once, and does not say which rank died. So during a Run a neighbour holds them
// open, until it has said so.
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

// abortAtExit makes Hydra fail the job even if the program drops Run's error and
// every rank exits with 0. Go has no exit handlers, so a shell waits for this
// process to end and then sends the PMI command behind MPI_Abort.
func abortAtExit() {
	files := lifelines()
	if files == nil {
		return
	}
	defer control.CloseFiles(files)
	shell := exec.Command("/bin/sh", "-c", `trap "" PIPE; read _; echo "cmd=abort exitcode=1" >&3 2>/dev/null`)
	shell.Stdout, shell.ExtraFiles = files[0], files[2:]
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Hydra kills the rank's group
	if _, err := shell.StdinPipe(); err == nil && shell.Start() == nil {
		go func() { _ = shell.Wait() }() // which keeps the pipe from being collected
	}
}
