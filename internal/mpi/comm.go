package mpi

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
)

// Comm is a private communicator, on which errors are returned.
type Comm struct {
	Library    *Library
	Handle     uintptr
	Rank, Size int
}

// World returns the handle of MPI_COMM_WORLD.
func (l *Library) World() uintptr { return l.world }

// Dup duplicates the communicator with the given handle. It is collective.
func (l *Library) Dup(parent uintptr) (*Comm, error) {
	if parent == 0 || parent == l.nullComm {
		return nil, errors.New("the MPI communicator is null")
	}
	c := &Comm{Library: l}
	l.Lock()
	// A 32-bit handle lands in the low half of the zeroed word.
	err := l.Check("MPI_Comm_dup", l.call(l.fn.commDup, parent, address(&c.Handle)))
	if err == nil {
		err = l.Check("MPI_Comm_set_errhandler", l.call(l.fn.setErrhandler, c.Handle, l.errorsReturn))
	}
	l.Unlock()
	if err != nil {
		return nil, err
	}
	rank, rankErr := l.query("MPI_Comm_rank", l.fn.commRank, c.Handle)
	size, sizeErr := l.query("MPI_Comm_size", l.fn.commSize, c.Handle)
	c.Rank, c.Size = int(rank), int(size)
	return c, errors.Join(rankErr, sizeErr)
}

// Free releases the communicator. It is collective.
func (c *Comm) Free() error {
	l := c.Library
	l.Lock()
	defer l.Unlock()
	return l.Check("MPI_Comm_free", l.call(l.fn.commFree, address(&c.Handle)))
}

// Allgather returns every rank's block, in rank order. All blocks have the same
// length, which is not zero. Unlike MPI's own waits it gives up the processor,
// which matters with more ranks than cores.
func (c *Comm) Allgather(ctx context.Context, block []byte) ([]byte, error) {
	return c.AllgatherWhile(ctx, block, func() {})
}

// AllgatherWhile is Allgather that keeps calling meanwhile, without the library's lock.
func (c *Comm) AllgatherWhile(ctx context.Context, block []byte, meanwhile func()) ([]byte, error) {
	l, size := c.Library, uintptr(len(block))
	all := Alloc(len(block) * c.Size) // abandoned with the request, if that does not complete
	copy(all[c.Rank*len(block):], block)
	requests := NewRequests[struct{}](c)

	l.Lock()
	err := l.Check("MPI_Iallgather", l.call(l.fn.iallgather,
		l.inPlace, size, l.byteType, address(&all[0]), size, l.byteType, c.Handle, uintptr(requests.request(requests.add(all, struct{}{})))))
	l.Unlock()

	for turn := 0; err == nil && requests.Len() > 0; turn++ {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("waiting for the other ranks: %w", context.Cause(ctx))
		}
		Pause(turn)
		meanwhile()
		l.Lock()
		_, err = requests.Test()
		l.Unlock()
	}
	if err != nil {
		return nil, err
	}
	requests.Close()
	defer Free(all)
	return slices.Clone(all), nil
}

// Pause is the delay before the given turn of a loop that polls MPI while a job
// starts or ends.
func Pause(turn int) {
	switch {
	case turn < 32:
		runtime.Gosched()
	case turn < 256:
		time.Sleep(20 * time.Microsecond)
	default:
		time.Sleep(time.Millisecond)
	}
}
