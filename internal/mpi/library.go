// Package mpi binds an MPI library at run time, without cgo or headers.
//
// It knows three ABIs: Open MPI's, MPICH's and the standard one of MPI 5. It
// covers start-up, non-blocking point-to-point calls on bytes, and the two
// collectives that joining and leaving a job need.
package mpi

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tutti/tutti/internal/ccall"
	"github.com/tutti/tutti/internal/dynlib"
)

// Library is a loaded MPI library.
//
// Its lock serialises all calls into MPI. Methods take it themselves unless
// they say that the caller holds it.
type Library struct {
	sync.Mutex
	// Path is the file that was loaded.
	Path string
	// Version is a name and a number, such as "Open MPI 4.1.4".
	Version string
	ABI     ABI

	constants
	object uintptr // from dlopen
	fn     functions

	world, nullComm, errorsReturn, nullRequest, byteType uintptr

	// These are scratch space for one call, guarded by the lock.
	args  [8]uintptr
	frame ccall.Frame
	// chain and watch are for calls that share a crossing into C.
	chain [2]ccall.Frame
	watch ccall.Frame
	out   [2]int32

	// finalize asks the thread that initialised MPI to finalise it. It is nil
	// if the program initialised MPI itself.
	finalize  chan chan error
	finalized atomic.Bool // by that thread, which may have unloaded the library
}

// functions holds the addresses of the calls that the binding makes.
type functions struct {
	getLibraryVersion, errorString                       uintptr
	initThread, initialized, queryThread, isThreadMain   uintptr
	finalize, finalized, abort                           uintptr
	commDup, commFree, commRank, commSize, setErrhandler uintptr
	isend, issend, irecv, iprobe, testsome, cancel       uintptr
	test, testCancelled, iallgather, ibarrier            uintptr
}

// Load opens the MPI library at path. A bare file name is left to the dynamic
// linker's search.
func Load(path string) (*Library, error) {
	defer dynlib.KeepSignalHandlers()()
	object, err := openObject(path)
	if err != nil {
		return nil, err
	}
	return bind(object)
}

// Linked returns the MPI library that the program links or has opened
// globally, or nil.
func Linked() *Library {
	if _, err := lookup(everyObject, "MPI_Initialized"); err != nil {
		return nil
	}
	l, err := bind(everyObject)
	if err != nil {
		return nil
	}
	return l
}

func bind(object uintptr) (*Library, error) {
	l := &Library{object: object}
	l.watch.Until = &l.out[0]
	for name, fn := range map[string]*uintptr{
		"MPI_Get_library_version": &l.fn.getLibraryVersion, "MPI_Error_string": &l.fn.errorString,
		"MPI_Init_thread": &l.fn.initThread, "MPI_Initialized": &l.fn.initialized, "MPI_Query_thread": &l.fn.queryThread,
		"MPI_Finalize": &l.fn.finalize, "MPI_Finalized": &l.fn.finalized, "MPI_Abort": &l.fn.abort,
		"MPI_Comm_dup": &l.fn.commDup, "MPI_Comm_free": &l.fn.commFree, "MPI_Comm_rank": &l.fn.commRank,
		"MPI_Comm_size": &l.fn.commSize, "MPI_Comm_set_errhandler": &l.fn.setErrhandler,
		"MPI_Isend": &l.fn.isend, "MPI_Issend": &l.fn.issend, "MPI_Irecv": &l.fn.irecv, "MPI_Iprobe": &l.fn.iprobe,
		"MPI_Test": &l.fn.test, "MPI_Test_cancelled": &l.fn.testCancelled, "MPI_Testsome": &l.fn.testsome, "MPI_Cancel": &l.fn.cancel,
		"MPI_Is_thread_main": &l.fn.isThreadMain,
		"MPI_Iallgather":     &l.fn.iallgather, "MPI_Ibarrier": &l.fn.ibarrier,
	} {
		var err error
		if *fn, err = l.Symbol(name); err != nil {
			return nil, fmt.Errorf("not a library of MPI 3 or later: %w", err)
		}
	}
	l.Path = fileOf(l.fn.initialized)
	if err := l.identify(); err != nil {
		return nil, err
	}
	for name, handle := range map[string]*uintptr{
		"MPI_COMM_WORLD": &l.world, "MPI_COMM_NULL": &l.nullComm, "MPI_ERRORS_RETURN": &l.errorsReturn,
		"MPI_REQUEST_NULL": &l.nullRequest, "MPI_BYTE": &l.byteType,
	} {
		var err error
		if *handle, err = l.Handle(name); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// Symbol returns the address of one of the library's functions or variables.
func (l *Library) Symbol(name string) (uintptr, error) {
	return lookup(l.object, name)
}

// call calls a C function that returns an int, without allocating. The caller
// holds the lock.
func (l *Library) call(fn uintptr, args ...uintptr) uintptr {
	if len(args) > len(l.frame.Arguments) {
		return callC(fn, l.args[:copy(l.args[:], args)])
	}
	l.frame.Function = fn
	copy(l.frame.Arguments[:], args)
	return uintptr(l.frame.Call())
}

// Check turns the return code of the named MPI call into an error. The caller
// holds the lock.
func (l *Library) Check(call string, code uintptr) error {
	if int32(code) == 0 {
		return nil
	}
	return l.explain(call, code)
}

func (l *Library) explain(call string, code uintptr) error {
	const maxErrorString = 1024
	text := make([]byte, maxErrorString)
	l.call(l.fn.errorString, code, address(&text[0]), address(&l.out[0]))
	return fmt.Errorf("%s failed with code %d: %s", call, int32(code), cString(text))
}

// query makes a call whose last argument receives an int.
func (l *Library) query(name string, fn uintptr, args ...uintptr) (int32, error) {
	l.Lock()
	defer l.Unlock()
	err := l.Check(name, l.call(fn, append(args, address(&l.out[0]))...))
	return l.out[0], err
}

// escape is always nil. The compiler cannot tell, so it moves to the heap
// whatever address is given: a stack may move while C holds a pointer into it.
var escape func(unsafe.Pointer)

// address returns p for use as a C argument. The caller keeps *p reachable for
// as long as C uses it.
func address[T any](p *T) uintptr {
	if escape != nil {
		escape(unsafe.Pointer(p))
	}
	return uintptr(unsafe.Pointer(p))
}

func cString(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(text)
}
