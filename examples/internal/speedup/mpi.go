package main

import (
	"context"
	"errors"
	goruntime "runtime"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/runtime"
)

// mpiSums calls MPI_Allreduce of the library that started the job, over all ranks.
type mpiSums struct {
	comm                                   *mpi.Comm
	allreduce, inPlace, sum, float, double uintptr
	args                                   [6]uintptr // here, so that a call does not allocate
	calls                                  int
}

func openMPI() (*mpiSums, error) {
	lib := mpi.Active()
	if lib == nil {
		return nil, errors.New("the competitor is the MPI library that started the job: run this under mpirun or srun")
	}
	m := new(mpiSums)
	var errs [6]error
	m.comm, errs[0] = lib.Dup(lib.World())
	m.allreduce, errs[1] = lib.Symbol("MPI_Allreduce")
	m.inPlace, errs[2] = lib.Handle("MPI_IN_PLACE")
	m.sum, errs[3] = lib.Handle("MPI_SUM")
	m.float, errs[4] = lib.Handle("MPI_FLOAT")
	m.double, errs[5] = lib.Handle("MPI_DOUBLE")
	return m, errors.Join(errs[:]...)
}

// float64s is a poisson.Sum.
func (m *mpiSums) float64s(_ context.Context, _ *runtime.Comm, x []float64) error {
	return sumInPlace(m, x, m.double)
}

// float32s is a network.Sum that is complete when it returns.
func (m *mpiSums) float32s(_ context.Context, _ *runtime.Comm, bucket []float32) (wait func() error) {
	return done(sumInPlace(m, bucket, m.float))
}

// sumInPlace needs x to be on the heap, as whatever reaches it through a function
// value is.
func sumInPlace[T any](m *mpiSums, x []T, datatype uintptr) error {
	defer goruntime.KeepAlive(x)
	m.calls++
	m.args = [6]uintptr{m.inPlace, uintptr(unsafe.Pointer(unsafe.SliceData(x))), uintptr(len(x)), datatype, m.sum, m.comm.Handle}
	return m.call(m.allreduce)
}

func (m *mpiSums) call(function uintptr) error {
	lib := m.comm.Library
	lib.Lock()
	defer lib.Unlock()
	code, _, _ := purego.SyscallN(function, m.args[:]...)
	return lib.Check("MPI_Allreduce", code)
}

// costOfCalling returns the seconds that a call from Go takes and one from C would
// not: the time to call a function that only sets a flag.
func (m *mpiSums) costOfCalling() (float64, error) {
	const batches, batch = 21, 1000
	trivial, err := m.comm.Library.Symbol("MPI_Finalized")
	if err != nil {
		return 0, err
	}
	// The function takes one pointer. It writes the flag over an argument that it ignores.
	m.args = [6]uintptr{uintptr(unsafe.Pointer(&m.args[1]))}
	seconds := make([]float64, batches)
	for i := range seconds {
		began := time.Now()
		for range batch {
			if err := m.call(trivial); err != nil {
				return 0, err
			}
		}
		seconds[i] = time.Since(began).Seconds() / batch
	}
	return median(seconds), nil
}
