package mpi

import (
	"fmt"
	"slices"
	"strings"
)

// threadSingle is MPI_THREAD_SINGLE in every ABI.
const threadSingle = 0

// misleadsUCX reports whether a version of a library tells UCX that there is one
// thread at every level below MPI_THREAD_MULTIPLE. UCX then does not flush one
// thread's stores to the device before the next thread's, which corrupts data.
// Open MPI mended that in 4.1.7 and 5.0.4.
func misleadsUCX(version string) bool {
	v := make([]int, 3)
	if _, err := fmt.Sscanf(version, "Open MPI %d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
		return false
	}
	mended := []int{4, 1, 7}
	if v[0] >= 5 {
		mended = []int{5, 0, 4}
	}
	return slices.Compare(v, mended) < 0
}

// levelToRequest returns the cheapest thread level at which any thread may call
// MPI, one at a time. Before MPI_Init, whether Open MPI will use UCX can be told
// only from layers, the value of OMPI_MCA_pml, and from there being a device.
func (l *Library) levelToRequest(layers string, device, single bool) int32 {
	list, negated := strings.CutPrefix(layers, "^")
	listed := slices.Contains(strings.Split(list, ","), "ucx")
	allowed := layers == "" || listed != negated
	switch {
	case misleadsUCX(l.Version) && allowed && (device || listed && !single):
		return l.threadMultiple
	case single:
		return threadSingle
	}
	return l.threadSerialized
}

// CheckThread returns an error if the program has initialised MPI in such a way
// that calls from this thread may corrupt data.
func (l *Library) CheckThread() error {
	if l.Owned() || !misleadsUCX(l.Version) || !l.usesUCX() {
		return nil
	}
	level, err := l.query("MPI_Query_thread", l.fn.queryThread)
	if err != nil || level >= l.threadMultiple {
		return err
	}
	isMain, err := l.query("MPI_Is_thread_main", l.fn.isThreadMain)
	if err != nil || isMain != 0 {
		return err
	}
	return fmt.Errorf("%s with UCX may corrupt data unless it is called from the thread that initialised it: "+
		"call runtime.LockOSThread before MPI_Init and Run on the same goroutine, "+
		"or ask for MPI_THREAD_MULTIPLE, or use Open MPI 4.1.7, 5.0.4 or later", l.Version)
}
