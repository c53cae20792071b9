package lease

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// process is a number in /proc, and the namespace in which it has that meaning.
type process struct{ id, namespace uint64 }

// self is zero where there is no /proc.
func self() (p process) {
	id, _ := os.Readlink("/proc/self")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	if _, err := fmt.Sscanf(id+" "+namespace, "%d pid:[%d]", &p.id, &p.namespace); err != nil {
		return process{}
	}
	return p
}

// endedFor reports whether an observer can tell that p's last thread is gone, and with it
// all its work on the GPU.
func (p process) endedFor(observer process) bool {
	if p == observer || p.namespace != observer.namespace {
		return false
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.id))
	return errors.Is(err, fs.ErrNotExist) || bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}
