package nccl

import (
	"cmp"
	"fmt"
	"os"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/kernel"
)

// Variable names the library to load.
const Variable = "TUTTI_NCCL_LIB"

type library struct {
	path    string
	version int32

	getVersion, errorText, lastError, newID, join, abort, asyncError dynlib.Function
	allreduce, reduce, reduceScatter, broadcast, allgather           dynlib.Function
	send, recv, groupStart, groupEnd, destroy                        dynlib.Function

	joinByValue func(comm *uintptr, size int32, id struct{ Words [16]uint64 }, rank int32) int32
}

func load() (Library, error) {
	l := &library{path: cmp.Or(os.Getenv(Variable), "libnccl.so.2")}
	err := dynlib.Load(l.path, map[string]*dynlib.Function{
		"ncclGetVersion": &l.getVersion, "ncclGetErrorString": &l.errorText, "ncclGetLastError": &l.lastError,
		"ncclGetUniqueId": &l.newID, "ncclCommInitRank": &l.join,
		"ncclCommAbort": &l.abort, "ncclCommDestroy": &l.destroy, "ncclCommGetAsyncError": &l.asyncError,
		"ncclAllReduce": &l.allreduce, "ncclReduce": &l.reduce, "ncclReduceScatter": &l.reduceScatter,
		"ncclBroadcast": &l.broadcast, "ncclAllGather": &l.allgather,
		"ncclSend": &l.send, "ncclRecv": &l.recv, "ncclGroupStart": &l.groupStart, "ncclGroupEnd": &l.groupEnd,
	})
	if err != nil {
		return nil, fmt.Errorf("NCCL does not load (install 2.13 or later, or name it in %s): %w", Variable, err)
	}
	dynlib.Bind(&l.joinByValue, &l.join)
	if err := l.call(&l.getVersion, uintptr(unsafe.Pointer(&l.version))); err != nil {
		return nil, err
	}
	return l, nil
}

//go:uintptrescapes
func (l *library) call(f *dynlib.Function, args ...uintptr) error {
	return l.check(f, int32(f.Call(args...)))
}

// check turns a function's result into an error.
func (l *library) check(f *dynlib.Function, code int32) error {
	if code == 0 {
		return nil
	}
	text := dynlib.Text(l.errorText.Call(uintptr(code)))
	if detail := dynlib.Text(l.lastError.Call(0)); detail != "" {
		text += ": " + detail
	}
	return fmt.Errorf("%s: %s", f.Name, text)
}

func (l *library) Version() string {
	return fmt.Sprintf("%d.%d.%d, %s", l.version/10000, l.version/100%100, l.version%100, l.path)
}

func (l *library) NewID() (id ID, err error) {
	err = l.call(&l.newID, uintptr(unsafe.Pointer(&id)))
	return id, err
}

func (l *library) Join(id ID, rank, size int) (Comm, error) {
	var words struct{ Words [16]uint64 }
	*(*ID)(unsafe.Pointer(&words)) = id
	c := &comm{library: l}
	if err := l.check(&l.join, l.joinByValue(&c.handle, int32(size), words, int32(rank))); err != nil {
		return nil, err
	}
	return c, nil
}

type comm struct {
	*library
	handle uintptr
	state  int32 // where NCCL reports it
}

func (c *comm) quick(f *dynlib.Function, args ...uintptr) error {
	return c.check(f, int32(f.Quick(args...)))
}

func (c *comm) Collective(call Call, s cuda.Stream) error {
	src, dst, n, root, stream := uintptr(call.Src), uintptr(call.Dst), uintptr(call.Count), uintptr(call.Root), uintptr(s)
	t, op := types[call.Type], ops[call.Op]
	switch call.Collective {
	case schedule.Allreduce:
		return c.quick(&c.allreduce, src, dst, n, t, op, c.handle, stream)
	case schedule.Reduce:
		return c.quick(&c.reduce, src, dst, n, t, op, root, c.handle, stream)
	case schedule.ReduceScatter:
		return c.quick(&c.reduceScatter, src, dst, n, t, op, c.handle, stream)
	case schedule.Broadcast:
		return c.quick(&c.broadcast, dst, dst, n, t, root, c.handle, stream)
	case schedule.Allgather:
		return c.quick(&c.allgather, src, dst, n, t, c.handle, stream)
	}
	return fmt.Errorf("NCCL has no %v", call.Collective)
}

func (c *comm) Send(src cuda.Pointer, bytes, peer int, s cuda.Stream) error {
	return c.quick(&c.send, uintptr(src), uintptr(bytes), types[kernel.Uint8], uintptr(peer), c.handle, uintptr(s))
}

func (c *comm) Recv(dst cuda.Pointer, bytes, peer int, s cuda.Stream) error {
	return c.quick(&c.recv, uintptr(dst), uintptr(bytes), types[kernel.Uint8], uintptr(peer), c.handle, uintptr(s))
}

func (c *comm) Group(f func() error) error {
	if err := c.quick(&c.groupStart); err != nil {
		return err
	}
	return cmp.Or(f(), c.quick(&c.groupEnd))
}

func (c *comm) Err() error {
	if err := c.quick(&c.asyncError, c.handle, uintptr(unsafe.Pointer(&c.state))); err != nil {
		return err
	}
	return c.check(&c.asyncError, c.state)
}

func (c *comm) Abort() error { return c.quick(&c.abort, c.handle) }

func (c *comm) Destroy() error { return c.quick(&c.destroy, c.handle) }
