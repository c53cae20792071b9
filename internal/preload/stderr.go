package preload

import "syscall"

// stderr stands in for os.Stderr, which on a broken pipe would kill a program that ignores SIGPIPE.
type stderr struct{}

func (stderr) Write(text []byte) (written int, err error) {
	for written < len(text) && err == nil {
		var n int
		n, err = syscall.Write(syscall.Stderr, text[written:])
		written += max(n, 0)
	}
	return written, err
}
