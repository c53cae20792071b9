package nccl

import (
	"cmp"
	"fmt"
	"time"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/kernel"
)

type comm struct {
	*library
	handle uintptr
	state  int32 // where NCCL reports it
	// called says that it has had a call since it was last Ready.
	called bool
	// joined reinstates the signal handlers, the first time that it is called.
	joined func()
}

func (c *comm) quick(f *dynlib.Function, args ...uintptr) error {
	return c.check(f, f.Quick(args...))
}

// queue is quick for a call that may go on in the background.
func (c *comm) queue(f *dynlib.Function, args ...uintptr) error {
	c.called = true
	return c.quick(f, args...)
}

func (c *comm) Collective(call accel.Call, s accel.Stream) error {
	src, dst, n, root, stream := uintptr(call.Src), uintptr(call.Dst), uintptr(call.Count), uintptr(call.Root), uintptr(s)
	t, op := types[call.Type], ops[call.Op]
	switch call.Collective {
	case schedule.Allreduce:
		return c.queue(&c.allreduce, src, dst, n, t, op, c.handle, stream)
	case schedule.Reduce:
		return c.queue(&c.reduce, src, dst, n, t, op, root, c.handle, stream)
	case schedule.ReduceScatter:
		return c.queue(&c.reduceScatter, src, dst, n, t, op, c.handle, stream)
	case schedule.Broadcast:
		return c.queue(&c.broadcast, dst, dst, n, t, root, c.handle, stream)
	case schedule.Allgather:
		return c.queue(&c.allgather, src, dst, n, t, c.handle, stream)
	}
	return fmt.Errorf("NCCL has no %v", call.Collective)
}

func (c *comm) Send(src accel.Pointer, bytes, peer int, s accel.Stream) error {
	return c.queue(&c.send, uintptr(src), uintptr(bytes), types[kernel.Uint8], uintptr(peer), c.handle, uintptr(s))
}

func (c *comm) Recv(dst accel.Pointer, bytes, peer int, s accel.Stream) error {
	return c.queue(&c.recv, uintptr(dst), uintptr(bytes), types[kernel.Uint8], uintptr(peer), c.handle, uintptr(s))
}

func (c *comm) Group(f func() error) error {
	if err := c.quick(&c.groupStart); err != nil {
		return err
	}
	return cmp.Or(f(), c.queue(&c.groupEnd))
}

func (c *comm) Ready() (bool, error) {
	err := c.quick(&c.asyncError, c.handle, uintptr(unsafe.Pointer(&c.state)))
	if err == nil && c.state == inProgress {
		return false, nil
	}
	c.joined()
	err = cmp.Or(err, c.check(&c.asyncError, c.state))
	// Older releases clear the thread's record of a call only when the communicator is next used.
	// Another communicator's call on that thread would overwrite it.
	if err == nil && c.called && c.version < tidyVersion {
		err = c.quick(&c.count, c.handle, uintptr(unsafe.Pointer(&c.state)))
	}
	c.called = false
	return err == nil, err
}

func (c *comm) Abort() error {
	defer c.joined()
	return c.quick(&c.abort, c.handle)
}

func (c *comm) Destroy() error {
	err := c.quick(&c.finalize, c.handle)
	for ready := false; err == nil && !ready; time.Sleep(time.Millisecond) {
		ready, err = c.Ready()
	}
	if err != nil {
		return cmp.Or(err, c.Abort())
	}
	return c.quick(&c.destroy, c.handle)
}
