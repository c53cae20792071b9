package launch

import (
	"os"
	"os/exec"
	"strconv"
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
