// Package nccl binds NCCL at run time. Calls that make or use a communicator
// need its GPU's context to be current.
package nccl

import (
	"sync"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/kernel"
)

// ID is how the ranks of a new communicator find each other.
type ID [128]byte

// Call is a collective on one run of memory.
type Call struct {
	// Collective is Allreduce, Reduce, ReduceScatter, Broadcast or Allgather.
	Collective schedule.Collective
	Dst, Src   cuda.Pointer
	// Count is the number of elements in the vector, or in one rank's block.
	Count int
	Type  kernel.Type
	Op    kernel.Op
	Root  int
}

// Library is a loaded NCCL.
type Library interface {
	// Version gives the release and the file.
	Version() string
	NewID() (ID, error)
	// Join waits for all ranks, and cannot be interrupted.
	Join(id ID, rank, size int) (Comm, error)
}

// Comm is a communicator. Its calls queue work on a stream, but may first wait
// for peers to connect.
type Comm interface {
	Collective(call Call, s cuda.Stream) error
	Send(src cuda.Pointer, bytes, peer int, s cuda.Stream) error
	Recv(dst cuda.Pointer, bytes, peer int, s cuda.Stream) error
	// Group launches the calls that f makes as one. They must be on one thread.
	Group(f func() error) error
	// Err returns the failure of work that was queued.
	Err() error
	// Abort ends the communicator and all its work, without waiting for peers.
	Abort() error
	// Destroy first sends what peers still need, and may wait for those of its host.
	Destroy() error
}

// Load returns the library that TUTTI_NCCL_LIB names, or else the installed one.
// Tests replace it.
var Load = sync.OnceValues(load)

var (
	types = map[kernel.Type]uintptr{
		kernel.Int8: 0, kernel.Uint8: 1, kernel.Int32: 2, kernel.Uint32: 3, kernel.Int64: 4, kernel.Uint64: 5,
		kernel.Float16: 6, kernel.Float32: 7, kernel.Float64: 8, kernel.BFloat16: 9,
	}
	ops = map[kernel.Op]uintptr{kernel.Sum: 0, kernel.Prod: 1, kernel.Max: 2, kernel.Min: 3, kernel.Avg: 4}
)

// Has reports whether NCCL reduces a type with an op, in its own arithmetic.
func Has(t kernel.Type, op kernel.Op) bool {
	_, hasType := types[t]
	_, hasOp := ops[op]
	return hasType && hasOp
}

// Alltoall queues the exchange of equal blocks, which older releases have no
// call for. dst and src must not overlap.
func Alltoall(c Comm, dst, src cuda.Pointer, blockBytes, size int, s cuda.Stream) error {
	return c.Group(func() error {
		for peer := range size {
			offset := cuda.Pointer(peer * blockBytes)
			if err := c.Send(src+offset, blockBytes, peer, s); err != nil {
				return err
			}
			if err := c.Recv(dst+offset, blockBytes, peer, s); err != nil {
				return err
			}
		}
		return nil
	})
}
