package accel

import (
	"errors"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
)

// ErrUnsound is wrapped by the error of loading a library whose release is known to corrupt data or hang.
var ErrUnsound = errors.New("that release can corrupt data or hang")

// ID is how the ranks of a new communicator find each other.
type ID [128]byte

// Call is a collective on one run of memory.
type Call struct {
	// Collective is Allreduce, Reduce, ReduceScatter, Broadcast or Allgather.
	Collective schedule.Collective
	Dst, Src   Pointer
	// Count is the number of elements in the vector, or in one rank's block.
	Count int
	Type  kernel.Type
	Op    kernel.Op
	Root  int
}

// Library runs collectives between GPUs. Calls that make or use a communicator need its
// GPU's context to be current.
type Library interface {
	// Version gives the release and the file.
	Version() string
	// Reduces reports whether it has an op for a type, in its own arithmetic.
	Reduces(t kernel.Type, op kernel.Op) bool
	NewID() (ID, error)
	// Join begins a communicator. Unless that is blocking, this call and the communicator's
	// own return without waiting for peers, and are over once it is Ready.
	Join(id ID, rank, size int, blocking bool) (Comm, error)
}

// Comm is a communicator, whose calls queue work on a stream. It is not safe for
// concurrent use. Until it is Ready, only Ready and Abort may be called, and nothing
// may be queued behind the latest call.
type Comm interface {
	Collective(call Call, s Stream) error
	Send(src Pointer, bytes, peer int, s Stream) error
	Recv(dst Pointer, bytes, peer int, s Stream) error
	// Group launches the calls that f makes as one. They must be on one thread.
	Group(f func() error) error
	// Ready also returns the failure of work that was queued.
	Ready() (bool, error)
	// Abort ends the communicator and all its work, without waiting for peers.
	Abort() error
	// Destroy first sends what peers still need, and may wait for those of its host.
	Destroy() error
}

// Message is one end of a transfer between two ranks of a communicator.
type Message struct {
	Outgoing    bool
	At          Pointer
	Bytes, Peer int
}

// Exchange queues messages as one group.
func Exchange(c Comm, messages []Message, s Stream) error {
	return c.Group(func() error {
		for _, m := range messages {
			queue := c.Recv
			if m.Outgoing {
				queue = c.Send
			}
			if err := queue(m.At, m.Bytes, m.Peer, s); err != nil {
				return err
			}
		}
		return nil
	})
}

// Alltoall appends the messages that exchange equal blocks. dst and src must not overlap.
func Alltoall(messages []Message, dst, src Pointer, blockBytes, size int) []Message {
	for peer := range size {
		offset := Pointer(peer * blockBytes)
		messages = append(messages, Message{true, src + offset, blockBytes, peer}, Message{false, dst + offset, blockBytes, peer})
	}
	return messages
}
