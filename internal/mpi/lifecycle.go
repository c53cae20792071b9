package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/internal/ccall"
	"github.com/tutti/tutti/internal/dynlib"
)

var active atomic.Pointer[Library]

// Active returns the library that this process's job runs on, or nil if it
// runs on none or has finalised it.
func Active() *Library { return active.Load() }

var singleThread atomic.Bool

// RequestSingleThread makes a later Start ask for MPI_THREAD_SINGLE, at which
// Open MPI does without atomic instructions. It is for racing a library at its
// best. Calls still come from several threads, one at a time, which the
// libraries tested allow and the standard does not. It is ignored where that is
// known to corrupt data.
func RequestSingleThread() { singleThread.Store(true) }

// Initialized reports whether anyone has initialised MPI, finalised since or not.
func (l *Library) Initialized() bool {
	flag, err := l.query("MPI_Initialized", l.fn.initialized)
	return err == nil && flag != 0
}

// Finalized reports whether anyone has finalised MPI.
func (l *Library) Finalized() bool {
	if l.finalized.Load() {
		return true
	}
	flag, err := l.query("MPI_Finalized", l.fn.finalized)
	return err == nil && flag != 0
}

// Owned reports whether Start initialised MPI, rather than the program.
func (l *Library) Owned() bool { return l.finalize != nil }

// Start initialises MPI, unless the program has, and makes l the active
// library. If ctx ends first, the library is unusable.
func (l *Library) Start(ctx context.Context) error {
	if l.Finalized() {
		return errors.New("MPI has been finalised, and cannot start again in this process")
	}
	if !l.Initialized() {
		l.finalize = make(chan chan error)
		started := make(chan error, 1)
		go l.mainThread(started)
		select {
		case err := <-started:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return fmt.Errorf("waiting in MPI_Init for the other ranks: %w", context.Cause(ctx))
		}
	}
	active.Store(l)
	return nil
}

// mainThread initialises MPI and later finalises it, which the standard wants
// done on one thread.
func (l *Library) mainThread(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := l.initialize()
	started <- err
	if err != nil {
		return
	}
	done := <-l.finalize
	done <- l.shutDown()
}

func (l *Library) shutDown() error {
	l.Lock()
	defer l.Unlock()
	defer dynlib.KeepSignalHandlers()()
	err := l.Check("MPI_Finalize", l.call(l.fn.finalize))
	l.finalized.Store(true)
	// MPICH says goodbye to its launcher from an atexit handler, or the launcher
	// takes the exit for a crash. Go runs no such handlers, but unloading does.
	if l.ABI != OpenMPI && !strings.HasPrefix(l.Version, "Intel") && l.object != everyObject {
		err = errors.Join(err, closeObject(l.object))
	}
	return err
}

func (l *Library) initialize() error {
	defer dynlib.KeepSignalHandlers()()
	want := l.levelToRequest(os.Getenv("OMPI_MCA_pml"), hasPinningDevice(os.DirFS("/")), singleThread.Load())
	level, err := l.query("MPI_Init_thread", l.fn.initThread, 0, 0, uintptr(want))
	if err == nil && level < want {
		name := map[int32]string{l.threadSerialized: "SERIALIZED", l.threadMultiple: "MULTIPLE"}[want]
		err = fmt.Errorf("%s does not provide MPI_THREAD_%s", l.Path, name)
	}
	return err
}

// Finalize finalises MPI if Start initialised it and nobody has finalised it.
// It is collective. Afterwards only Finalized and Finalize may be called.
func (l *Library) Finalize() error {
	if !l.Owned() || l.Finalized() {
		return nil
	}
	active.Store(nil)
	done := make(chan error)
	l.finalize <- done
	return <-done
}

// Abort asks the launcher to end the whole job with the given status. It
// returns only if MPI is not running. A call that is stuck inside MPI delays it
// by a fraction of a second.
func (l *Library) Abort(status int) {
	if Active() != l {
		return
	}
	for range 200 {
		if l.TryLock() {
			defer l.Unlock()
			break
		}
		time.Sleep(time.Millisecond)
	}
	// The scratch space may still be in use, so these calls bring their own.
	finalized := new(int32)
	callC(l.fn.finalized, []uintptr{address(finalized)})
	if *finalized == 0 {
		callC(l.fn.abort, []uintptr{l.world, uintptr(status)})
	}
}

// Access says from which threads tutti may call MPI.
type Access struct {
	lib    *Library
	thread uintptr // the only thread allowed, or 0 for any
}

// Access returns the rule for a Run on the calling goroutine, which has locked
// its thread. A program that initialised MPI below MPI_THREAD_MULTIPLE calls it
// without our lock, so only that thread, being inside tutti, is known to be safe.
func (l *Library) Access() (Access, error) {
	if err := l.CheckThread(); err != nil {
		return Access{}, err
	}
	level, err := l.query("MPI_Query_thread", l.fn.queryThread)
	if l.Owned() || level >= l.threadMultiple {
		return Access{lib: l}, err
	}
	return Access{lib: l, thread: ccall.Thread()}, err
}

// Enter takes the library's lock if it is free and this thread may call MPI.
func (a Access) Enter() bool {
	return a.OnThread() && a.lib.TryLock()
}

// OnThread reports whether this thread may call MPI.
func (a Access) OnThread() bool { return a.thread == 0 || a.thread == ccall.Thread() }

// Leave follows a successful Enter.
func (a Access) Leave() { a.lib.Unlock() }

// OneThread reports whether only the thread that asked for a may call MPI.
func (a Access) OneThread() bool { return a.thread != 0 }
