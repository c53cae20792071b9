package launch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// This file reads Linux's /proc. Elsewhere it finds nothing, which callers allow for.

// statFields returns the fields of a process's stat from the third on, which is its state.
func statFields(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The command's name, in parentheses, may hold anything.
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// status returns a process's state letter and its parent, or "" and 0.
func status(pid int) (state string, parent int) {
	_, _ = fmt.Sscan(strings.Join(statFields(pid), " "), &state, &parent)
	return state, parent
}

// Stopped returns the processes that a signal has stopped, each with its process group.
func Stopped() map[int]int {
	const state, group = 0, 2
	groups := map[int]int{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		if fields := statFields(pid); len(fields) > group && fields[state] == "T" {
			groups[pid], _ = strconv.Atoi(fields[group])
		}
	}
	return groups
}

// processorTicks returns the processor time that a process has used, in hundredths of a second.
func processorTicks(pid int) int {
	const user, system = 11, 12
	fields := statFields(pid)
	if len(fields) <= system {
		return 0
	}
	inUser, _ := strconv.Atoi(fields[user])
	inSystem, _ := strconv.Atoi(fields[system])
	return inUser + inSystem
}

// awaitReaping waits for a process that is exiting to be reaped. Its sockets close
// before that, and a rank that fails on hearing of it could give the launcher its
// own status first. The limit is for a parent that does not look.
func awaitReaping(pid int) {
	const period, limit = 5 * time.Millisecond, 500 * time.Millisecond
	for range limit / period {
		_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)) // which goes first
		if state, _ := status(pid); state == "" || !errors.Is(err, os.ErrNotExist) {
			return
		}
		time.Sleep(period)
	}
}

// mpiProgram returns the path of the launcher if it is part of an MPI, or "".
func mpiProgram(launcher Launcher) string {
	if _, program := launcherProcess(launcher); launcher != Slurm {
		return program
	}
	return ""
}

// unlinkMPIMemory removes the names of some processes' MPI shared memory, which a
// job that is killed would leave behind: MPICH 5 keeps them until MPI_Finalize,
// and Intel MPI throughout MPI_Init. It is called once every rank has mapped that
// memory, or never will. The processes are given by their folders in /proc.
func unlinkMPIMemory(processes ...string) {
	name := regexp.MustCompile(`(?m)/dev/shm/(mpich|Intel_MPI)_\w+$`)
	for _, folder := range processes {
		maps, _ := os.ReadFile(filepath.Join(folder, "maps"))
		for _, path := range name.FindAll(maps, -1) {
			os.Remove(string(path))
		}
	}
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
