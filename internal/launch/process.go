package launch

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// This file reads Linux's /proc. Elsewhere it finds nothing, which callers allow for.

// parentOf returns the parent of a process, or 0.
func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The command's name, in parentheses, may hold anything.
	var state string
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return parent
}

// launcherProcess returns the nearest ancestor that is a program of the given
// launcher, and that program's path; or 0 and "".
func launcherProcess(launcher Launcher) (pid int, program string) {
	for pid := os.Getppid(); pid > 0; pid = parentOf(pid) {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		if kind, ok := launcherPrograms[filepath.Base(program)]; ok && kind == launcher {
			return pid, program
		}
	}
	return 0, ""
}

func launcherProgram(launcher Launcher) string {
	_, program := launcherProcess(launcher)
	return program
}

// machineID is the same for processes under one kernel, in containers too.
func machineID() string {
	if id, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		return strings.TrimSpace(string(id))
	}
	name, _ := os.Hostname()
	return name
}

// reachID is the same for the processes of one machine that can reach each
// other's control sockets.
func reachID() string {
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return fmt.Sprint(namespace, os.Geteuid())
}
