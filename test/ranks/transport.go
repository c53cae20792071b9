//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/launch"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/transport"
	mpitransport "github.com/tutti/tutti/internal/transport/mpi"
	"github.com/tutti/tutti/internal/transport/transporttest"
)

// transportSuite runs the transports' conformance suite on MPI, twice on one
// communicator, with a transport between that is closed full of frames.
func transportSuite([]string) error {
	goruntime.LockOSThread()
	job, err := launch.Join(context.Background(), launch.Config{})
	if err != nil {
		return err
	}
	lib := mpi.Active()
	comm, err := lib.Dup(lib.World())
	if err != nil {
		return err
	}
	suite := func(t transport.Transport) error { return transporttest.Run(t, job.Rank, job.Size) }
	for _, use := range []func(transport.Transport) error{
		suite,
		func(t transport.Transport) error { return errors.Join(allocations(t, job), abandon(t, job)) },
		suite,
	} {
		t, err := mpitransport.New(comm)
		if err == nil {
			err = use(t)
		}
		if err != nil {
			return err
		}
	}
	return lib.Finalize()
}

// allocations checks that a warm exchange between ranks 0 and 1 makes none.
func allocations(t transport.Transport, job *launch.Job) error {
	// The race detector makes the sync.Pool within purego drop what it is given.
	if job.Rank > 1 || racing {
		return nil
	}
	peer := job.Rank ^ 1
	exchange := func() {
		for _, size := range []int{8, transport.MaxPayload} {
			for _, ok := t.Port(peer).Reserve(size); !ok; _, ok = t.Port(peer).Reserve(size) {
				yield()
			}
			t.Port(peer).Send(transport.Header{}, false)
			for t.Port(peer).Peek() == nil {
				yield()
			}
			t.Port(peer).Release()
		}
	}
	if perRun := testing.AllocsPerRun(200, exchange); perRun > 0 {
		return fmt.Errorf("%v allocations per exchange", perRun)
	}
	return nil
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// abandon fills every window with frames that nobody takes, and closes.
func abandon(t transport.Transport, job *launch.Job) error {
	for peer := range job.Size {
		for n := 0; peer != job.Rank; n++ {
			if _, ok := t.Port(peer).Reserve(n % 2 * transport.MaxPayload); !ok {
				break
			}
			t.Port(peer).Send(transport.Header{}, true)
		}
	}
	return t.Close()
}

// ownProtocol joins with the rank's number as its protocol version.
func ownProtocol([]string) error {
	goruntime.LockOSThread()
	_, err := launch.Join(context.Background(), launch.Config{Protocol: uint32(own)})
	return err
}
