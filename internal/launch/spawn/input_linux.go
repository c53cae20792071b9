package spawn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// inputPeriod is how often a typed line that nobody has asked for is offered again.
const inputPeriod = 50 * time.Millisecond

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

// startOnTerminal starts a rank whose input is typed. That goes through a pipe,
// since only the terminal's foreground group may read it.
func startOnTerminal(cmd *exec.Cmd, terminal *os.File) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	cmd.Stdin = r
	info, err := r.Stat()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		w.Close()
		return err
	}
	go forwardTerminal(w, terminal, input{info}, strconv.Itoa(cmd.Process.Pid))
	return nil
}

// forwardTerminal copies what is typed, but only when the process asks for it, so
// that a command typed ahead is left for the shell. It reads only while this
// process is in the foreground, since reading in the background would stop it.
func forwardTerminal(to, terminal *os.File, in input, pid string) {
	defer to.Close()
	line, fd := make([]byte, 4<<10), int(terminal.Fd())
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		if background := err == nil && int(group) != unix.Getpgrp(); background || !in.wantedBy(pid) {
			time.Sleep(inputPeriod)
			continue
		}
		n, err := terminal.Read(line)
		if _, writeErr := to.Write(line[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

// input is the pipe that a rank reads. Its methods look in /proc for a reader,
// and where the system hides the answer they assume that there is one.
type input struct{ pipe os.FileInfo }

// wantedBy reports whether a process or one of its descendants may be waiting for input.
func (in input) wantedBy(pid string) bool {
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*")
	return slices.ContainsFunc(threads, func(thread string) bool {
		call, callErr := os.ReadFile(thread + "/syscall")
		children, childrenErr := os.ReadFile(thread + "/children")
		if callErr != nil || childrenErr != nil {
			_, gone := os.Stat(thread + "/fd/0") // as it is once the thread has exited
			return !errors.Is(gone, os.ErrNotExist)
		}
		return in.awaitedIn(thread, string(call)) || slices.ContainsFunc(strings.Fields(string(children)), in.wantedBy)
	})
}

// awaitedIn reports whether a thread, which is in the given system call, may be waiting for input.
func (in input) awaitedIn(thread, call string) bool {
	// An event loop makes its input non-blocking, and reads only once there is some.
	var position, flags int
	info, _ := os.ReadFile(thread + "/fdinfo/0")
	_, _ = fmt.Sscanf(string(info), "pos: %d\nflags: %o", &position, &flags)
	if flags&unix.O_NONBLOCK != 0 && in.is(thread, 0) {
		return true
	}
	var number int
	var first, second uint64
	if _, err := fmt.Sscanf(call, "%d %v %v", &number, &first, &second); err != nil {
		return false // it is running
	}
	const amd64Poll, amd64Select, amd64EpollWait = 7, 23, 232 // newer architectures lack them
	switch amd64 := runtime.GOARCH == "amd64"; {
	case number == unix.SYS_READ, number == unix.SYS_READV, number == unix.SYS_SPLICE:
		return in.is(thread, first)
	case number == unix.SYS_EPOLL_PWAIT, number == unix.SYS_EPOLL_PWAIT2, amd64 && number == amd64EpollWait:
		return in.watchedBy(thread, first)
	case number == unix.SYS_PPOLL, amd64 && number == amd64Poll:
		return in.polledBy(thread, first, second)
	case number == unix.SYS_PSELECT6, amd64 && number == amd64Select:
		return second != 0 && in.selectedBy(thread, second, first)
	}
	return false
}

// maxDescriptors is the most that are read from the arguments of poll or select.
const maxDescriptors = 1 << 16

// polledBy reports whether the pipe is in a thread's array of struct pollfd.
func (in input) polledBy(thread string, address, count uint64) bool {
	const size = 8
	entries, err := readMemory(thread, address, size*min(count, maxDescriptors))
	for entry := range slices.Chunk(entries, size) {
		if in.is(thread, uint64(binary.NativeEndian.Uint32(entry))) {
			return true
		}
	}
	return err != nil
}

// selectedBy reports whether the pipe is among the first count bits of a thread's fd_set.
func (in input) selectedBy(thread string, address, count uint64) bool {
	count = min(count, maxDescriptors)
	words, err := readMemory(thread, address, (count+63)/64*8)
	for fd := uint64(0); err == nil && fd < count; fd++ {
		if binary.NativeEndian.Uint64(words[fd/64*8:])>>(fd%64)&1 != 0 && in.is(thread, fd) {
			return true
		}
	}
	return err != nil
}

func readMemory(thread string, address, size uint64) ([]byte, error) {
	memory, err := os.Open(thread + "/mem")
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	data := make([]byte, size)
	if _, err := memory.ReadAt(data, int64(address)); err != nil {
		return nil, err
	}
	return data, nil
}

// is reports whether a thread's descriptor is the pipe.
func (in input) is(thread string, fd uint64) bool {
	info, err := os.Stat(fmt.Sprintf("%s/fd/%d", thread, fd))
	return err == nil && os.SameFile(info, in.pipe)
}

// watchedBy reports whether the pipe is in a thread's epoll set.
func (in input) watchedBy(thread string, epoll uint64) bool {
	info, _ := os.ReadFile(fmt.Sprintf("%s/fdinfo/%d", thread, epoll))
	for line := range strings.Lines(string(info)) {
		var fd uint64
		if _, err := fmt.Sscanf(line, "tfd: %d", &fd); err == nil && in.is(thread, fd) {
			return true
		}
	}
	return false
}
