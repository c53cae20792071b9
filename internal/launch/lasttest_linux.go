package launch

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runningTests reports whether this is a test binary that has begun its tests and
// not finished them. A TestMain that plays a rank by itself is not one.
func runningTests() bool {
	if flag.Lookup("test.run") == nil {
		return false
	}
	stacks := make([]byte, 1<<20)
	return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("\ntesting.(*M).Run("))
}

// afterLastTest has the testing package wait for f when its tests are over, or
// have timed out.
//
// Go has no exit handlers, but the testing package ends by writing the profiles
// that its flags name. One that nobody has asked for is pointed at a full pipe:
// opening that starts f, and the write waits until f has returned. Sampling stays
// off, since that is decided before the first test.
func afterLastTest(f func()) error {
	var profile *flag.Flag
	for _, name := range []string{"test.memprofile", "test.blockprofile", "test.mutexprofile"} {
		if candidate := flag.Lookup(name); candidate != nil && candidate.Value.String() == "" {
			profile = candidate
		}
	}
	if profile == nil {
		return errors.New("all of -memprofile, -blockprofile and -mutexprofile are in use")
	}
	pipe, err := fullPipe()
	if err != nil {
		return fmt.Errorf("making a pipe: %w", err)
	}
	path := fmt.Sprint("/proc/self/fd/", pipe)
	go func() {
		// This waits for a reader, and os.Create opens for reading too.
		if writer, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			writer.Close()
			f()
		}
		if reader, err := os.Open(path); err == nil {
			_, _ = io.Copy(io.Discard, reader) // until the process ends
		}
	}()
	return profile.Value.Set(path)
}

// fullPipe returns the writing end of a FIFO that has no name, no reader and no room.
func fullPipe() (int, error) {
	folder, err := os.MkdirTemp("", "tutti")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "pipe")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return 0, err
	}
	syscall.ForkLock.RLock() // a child would be a reader until it has called exec
	defer syscall.ForkLock.RUnlock()
	both, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(both)
	for page := make([]byte, os.Getpagesize()); err == nil; {
		_, err = unix.Write(both, page)
	}
	if !errors.Is(err, unix.EAGAIN) {
		return 0, err
	}
	return unix.Open(path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}
