// Package nccl binds NCCL at run time.
package nccl

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"structs"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/kernel"
)

const (
	// Variable names the library to load.
	Variable = "TUTTI_NCCL_LIB"
	// HostVariable is what NCCL takes for the host's name.
	HostVariable = "NCCL_HOSTID"
)

const (
	// oldestVersion is the first in which any thread may abort a communicator. Some before it
	// also corrupt data on H100s.
	oldestVersion = 21901
	configVersion = 21803
	// tidyVersion is the first that was seen to keep nothing of a finished call in the caller's thread.
	tidyVersion = 22800
)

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

// Reduces reports whether NCCL reduces a type with an op, in its own arithmetic.
func Reduces(t kernel.Type, op kernel.Op) bool {
	_, hasType := types[t]
	_, hasOp := ops[op]
	return hasType && hasOp
}

type library struct {
	path    string
	version int32

	getVersion, errorText, lastError, newID, join, abort, asyncError dynlib.Function
	allreduce, reduce, reduceScatter, broadcast, allgather           dynlib.Function
	send, recv, groupStart, groupEnd, finalize, destroy, count       dynlib.Function

	joinByValue func(comm *uintptr, size int32, id struct{ Words [16]uint64 }, rank int32, c *config) int32
}

// config is ncclConfig_t as of configVersion. Later releases give their other fields defaults.
type config struct {
	_                                       structs.HostLayout
	size                                    uintptr
	magic, version                          uint32
	blocking, clusterSize, minCTAs, maxCTAs int32
	network                                 uintptr
	splitShare                              int32
}

func load() (accel.Library, error) {
	defer dynlib.KeepSignalHandlers()()
	l := &library{path: cmp.Or(os.Getenv(Variable), "libnccl.so.2")}
	err := dynlib.Load(l.path, map[string]*dynlib.Function{
		"ncclGetVersion": &l.getVersion, "ncclGetErrorString": &l.errorText,
	})
	if err == nil {
		l.getVersion.Call(uintptr(unsafe.Pointer(&l.version))) // it fails only for a nil pointer
		if l.version < oldestVersion {
			return nil, fmt.Errorf("NCCL is %s, and 2.19.1 or later is needed: %w", l.Version(), accel.ErrUnsound)
		}
		err = dynlib.Load(l.path, map[string]*dynlib.Function{
			"ncclGetLastError": &l.lastError, "ncclGetUniqueId": &l.newID, "ncclCommInitRankConfig": &l.join,
			"ncclCommAbort": &l.abort, "ncclCommFinalize": &l.finalize, "ncclCommDestroy": &l.destroy,
			"ncclAllReduce": &l.allreduce, "ncclReduce": &l.reduce, "ncclReduceScatter": &l.reduceScatter,
			"ncclBroadcast": &l.broadcast, "ncclAllGather": &l.allgather, "ncclCommGetAsyncError": &l.asyncError,
			"ncclSend": &l.send, "ncclRecv": &l.recv, "ncclGroupStart": &l.groupStart, "ncclGroupEnd": &l.groupEnd,
			"ncclCommCount": &l.count,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("NCCL does not load (install 2.19.1 or later, or name it in %s): %w", Variable, err)
	}
	dynlib.Bind(&l.joinByValue, &l.join)
	return l, nil
}

const success, inProgress = 0, 7

// check turns a function's result into an error.
func (l *library) check(f *dynlib.Function, code int32) error {
	if code == success || code == inProgress {
		return nil
	}
	text := dynlib.Text(l.errorText.Call(uintptr(code)))
	if detail := dynlib.Text(l.lastError.Call(0)); detail != "" {
		text += ": " + detail
	}
	return fmt.Errorf("%s: %s", f.Name, text)
}

func (l *library) Version() string {
	major, rest := l.version/10000, l.version%10000
	if major == 0 { // up to 2.8, the minor number had one digit
		major, rest = l.version/1000, l.version%1000
	}
	return fmt.Sprintf("%d.%d.%d, %s", major, rest/100, rest%100, l.path)
}

func (*library) Reduces(t kernel.Type, op kernel.Op) bool { return Reduces(t, op) }

func (l *library) NewID() (id accel.ID, err error) {
	defer dynlib.KeepSignalHandlers()()
	err = l.check(&l.newID, int32(l.newID.Call(uintptr(unsafe.Pointer(&id)))))
	return id, err
}

func (l *library) Join(id accel.ID, rank, size int, blocking bool) (accel.Comm, error) {
	const magic, unset = 0xcafebeef, math.MinInt32
	var words struct{ Words [16]uint64 }
	*(*accel.ID)(unsafe.Pointer(&words)) = id
	options := &config{
		size: unsafe.Sizeof(config{}), magic: magic, version: configVersion,
		clusterSize: unset, minCTAs: unset, maxCTAs: unset, splitShare: unset,
	}
	// NCCL loads its network plugins while it joins, on a thread of its own.
	c := &comm{library: l, called: true, joined: sync.OnceFunc(dynlib.KeepSignalHandlers())}
	if blocking {
		options.blocking = 1
		defer c.joined()
	}
	if err := l.check(&l.join, l.joinByValue(&c.handle, int32(size), words, int32(rank), options)); err != nil {
		c.joined()
		return nil, err
	}
	return c, nil
}
