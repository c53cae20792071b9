// Package mpiloop times the loaded MPI library's own calls, from a loop in C
// where there is a compiler and from Go where there is none.
package mpiloop

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/mpi"
)

// Arg is an argument of an MPI function.
type Arg func(*Driver) (uintptr, error)

// Int is an integer argument.
func Int(n int) Arg { return func(*Driver) (uintptr, error) { return uintptr(n), nil } }

// Named is a predefined handle or constant, by its name in C.
func Named(name string) Arg { return func(d *Driver) (uintptr, error) { return d.lib.Handle(name) } }

// Buffer is the address of memory, which the loop keeps alive.
func Buffer(b []byte) Arg {
	return func(d *Driver) (uintptr, error) {
		if len(b) == 0 {
			// Libraries refuse two buffers at one address, even empty ones.
			d.spares = (d.spares + 1) % len(d.scratch)
			return uintptr(unsafe.Pointer(&d.scratch[d.spares])), nil
		}
		return uintptr(unsafe.Pointer(&b[0])), nil
	}
}

// Comm is the benchmark's own communicator of all ranks.
func Comm(d *Driver) (uintptr, error) { return d.comm, nil }

// Output is room for a status or a flag that nobody reads.
func Output(d *Driver) (uintptr, error) { return Buffer(nil)(d) }

// Step is one call of an MPI function, by name.
type Step struct {
	Name string
	Args []Arg
}

// call is a step with its addresses resolved.
type call struct {
	fn   uintptr
	args [12]uintptr
}

func (c *call) invoke() uintptr {
	code, _, _ := purego.SyscallN(c.fn, c.args[:]...)
	return code
}

// Driver times calls of one library. All ranks open and close it together.
type Driver struct {
	// Method says how the calls are timed.
	Method string

	lib               *mpi.Library
	comm              uintptr
	free              func() error
	gate              *race.Gate
	c                 *compiled
	barrier, progress call
	scratch           [4][8]int64
	spares            int
	vectors           map[vector]*uintptr
}

// Open prepares to time the library that started this job. Ranks meet at the
// gate, or in MPI_Barrier if that is nil.
func Open(ctx context.Context, gate *race.Gate) (*Driver, error) {
	lib := mpi.Active()
	if lib == nil {
		return nil, errors.New("--vs mpi times the library that started the job: run it under mpirun or srun")
	}
	comm, err := lib.Dup(lib.World())
	if err != nil {
		return nil, err
	}
	d := &Driver{lib: lib, comm: comm.Handle, free: comm.Free, gate: gate, Method: "timed in a C loop"}
	if d.c, err = compile(ctx); err != nil {
		d.Method = fmt.Sprintf("called from Go, less the cost of an empty call, which is unfair to it "+
			"where ranks outnumber cores; the C loop did not build (%v)", err)
	}
	if d.barrier, err = d.resolve(Step{"MPI_Barrier", []Arg{Comm}}); err != nil {
		return nil, err
	}
	d.progress, err = d.resolve(Step{"MPI_Iprobe", []Arg{Int(0), Int(1), Comm, Output, Output}})
	return d, err
}

// Version names the library.
func (d *Driver) Version() string { return d.lib.Version }

// Close frees the communicator and the types.
func (d *Driver) Close() error { return errors.Join(d.freeVectors(), d.free()) }

func (d *Driver) resolve(s Step) (c call, err error) {
	c.fn, err = d.lib.Symbol(s.Name)
	for i := 0; i < len(s.Args) && err == nil; i++ {
		c.args[i], err = s.Args[i](d)
	}
	return c, err
}

// job is struct job of c/loop.c.
type job struct {
	calls                      [3]call
	barrier, progress          call
	steps                      int
	input, tile                *byte
	inputBytes, tileBytes      int
	slots                      *race.Slot
	rank, size, lead, patience int

	// named keeps alive the memory that the calls hold only as addresses.
	named []Step
}

// Loop returns the loop that fills input with copies of tile, then times up to
// three steps as one call.
func (d *Driver) Loop(input, tile []byte, steps ...Step) (race.Loop, error) {
	j := &job{
		barrier: d.barrier, progress: d.progress, steps: len(steps), named: steps,
		input: unsafe.SliceData(input), inputBytes: len(input), tile: unsafe.SliceData(tile), tileBytes: len(tile),
	}
	for i, step := range steps {
		var err error
		if j.calls[i], err = d.resolve(step); err != nil {
			return nil, err
		}
	}
	if d.c == nil {
		return d.goLoop(j, func() error { race.Fill(input, tile); return nil })
	}
	if g := d.gate; g != nil {
		j.slots, j.rank, j.size, j.lead, j.patience = &g.Slots[0], g.Rank, len(g.Slots), int(g.Lead()), int(g.Patience())
	}
	return &cLoop{d, j}, nil
}

type cLoop struct {
	*Driver
	job *job
}

func (l *cLoop) Time(_ context.Context, batch int, ns []float64) error {
	l.lib.Lock()
	defer l.lib.Unlock()
	return l.check(l.run(&l.c.time, batch, ns))
}

func (l *cLoop) Idle(batch int, ns []float64) { l.run(&l.c.idle, batch, ns) }

func (l *cLoop) run(entry *dynlib.Function, batch int, ns []float64) uintptr {
	return entry.Call(uintptr(unsafe.Pointer(l.job)), uintptr(batch), uintptr(unsafe.Pointer(&ns[0])), uintptr(len(ns)))
}

func (d *Driver) check(code uintptr) error {
	if int32(code) == 0 {
		return nil
	}
	return d.lib.Check("the timed MPI call", code)
}

type goLoop struct {
	race.GoLoop
	lib *mpi.Library
}

func (d *Driver) goLoop(j *job, rewrite func() error) (race.Loop, error) {
	trivial, err := d.resolve(Step{"MPI_Initialized", []Arg{Output}})
	if err != nil {
		return nil, err
	}
	empty := []call{trivial, trivial, trivial}
	l := &goLoop{race.GoLoop{Meeter: d, Rewrite: rewrite, Call: d.caller(j.calls[:j.steps]), Empty: d.caller(empty[:j.steps])}, d.lib}
	if d.gate != nil {
		l.Meeter = d.gate
	}
	return l, nil
}

func (d *Driver) caller(calls []call) func() error {
	return func() error {
		for i := range calls {
			if err := d.check(calls[i].invoke()); err != nil {
				return err
			}
		}
		return nil
	}
}

// Meet implements [race.Meeter] for a caller that holds the library's lock.
func (d *Driver) Meet(context.Context) (int64, error) { return 0, d.check(d.barrier.invoke()) }

func (l *goLoop) Time(ctx context.Context, batch int, ns []float64) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	l.lib.Lock()
	defer l.lib.Unlock()
	return l.GoLoop.Time(ctx, batch, ns)
}
