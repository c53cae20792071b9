package launch

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ancestor is what Linux's /proc shows of a process that this one descends from.
type ancestor struct {
	pid      int
	program  string   // its path, or ""
	launcher Launcher // if the program is a launcher's
	environ  []string // as it was started; empty if it is another user's
	// hidden says that nothing shows of it, as where /proc is mounted with hidepid.
	hidden bool
	// interactive says that it is a shell with job control.
	interactive bool
}

// ancestors yields this process's ancestors, the parent first.
func ancestors(yield func(ancestor) bool) {
	for pid := os.Getppid(); pid > 0 && yield(examine(pid)); {
		_, pid = status(pid)
	}
}

func examine(pid int) ancestor {
	read := func(name string) string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		return strings.TrimSpace(string(text))
	}
	a, command := ancestor{pid: pid, environ: strings.Split(read("environ"), "\x00")}, read("comm")
	// Either name may be a link, and the path of another user's program is hidden.
	a.program, _ = os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	a.launcher = cmp.Or(launcherPrograms[filepath.Base(a.program)], launcherPrograms[command])
	a.hidden = command == ""

	// Job control makes a shell ignore SIGTSTP and SIGTTOU, which are 20 and 22.
	const jobControl = 1<<(20-1) | 1<<(22-1)
	var ignored uint64
	_, mask, _ := strings.Cut(read("status"), "SigIgn:")
	_, _ = fmt.Sscanf(mask, "%x", &ignored)
	a.interactive = ignored&jobControl == jobControl
	return a
}

func (a ancestor) getenv(name string) string {
	for _, entry := range a.environ {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// launcherProcess returns the nearest ancestor that is a program of the given
// launcher, and that program's path; or 0 and "".
func launcherProcess(launcher Launcher) (pid int, program string) {
	for a := range ancestors {
		if a.launcher != None && a.launcher == launcher {
			return a.pid, a.program
		}
	}
	return 0, ""
}

// slurmShell reports whether the step is an interactive shell, which starts
// programs without being their launcher.
func slurmShell(getenv func(string) string, ancestors iter.Seq[ancestor]) bool {
	const firstSpecialStep = 0xfffffff0
	step, _ := strconv.ParseUint(getenv("SLURM_STEP_ID"), 10, 32)
	switch {
	case step >= firstSpecialStep:
		return true
	case getenv("SLURM_PTY_PORT") == "" || cmp.Or(getenv("SLURM_PROCID"), "0") != "0":
		return false // only task 0 gets the terminal
	case getenv("SLURM_STEP_NUM_TASKS") == "1" && getenv("PMIX_RANK") == "" && getenv("PMI_RANK") == "":
		return true
	}
	// The task may be the program itself, and a step that such a shell starts
	// inherits SLURM_PTY_PORT.
	withinTask := true
	for a := range ancestors {
		if a.launcher == Slurm || a.hidden {
			return false
		} else if a.interactive {
			return true
		}
		withinTask = a.getenv("SLURM_STEP_ID") != ""
	}
	// Either a container hides Slurm, or the process has left the task, as under tmux.
	return !withinTask
}
