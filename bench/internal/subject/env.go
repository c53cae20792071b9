package subject

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti/tutti/bench/internal/hostmem"
	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// ErrUnsupported is wrapped, on all ranks alike, by the error of a contender
// that cannot run a case.
var ErrUnsupported = errors.New("not timed")

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// Env is what the contenders of one rank share during a sweep.
type Env struct {
	Ctx  context.Context
	Comm *runtime.Comm
	// Gate is nil where the ranks share no memory.
	Gate *race.Gate
	// MaxBytes is the size of the sweep's largest case.
	MaxBytes int
	// Versions and Notes go into the result, for contenders to add to.
	Versions map[string]string
	Notes    []string

	resources map[string]any
	closers   []func() error
}

// Resource returns what open made when the name was first asked for. Close
// calls open's release, which may be nil.
func Resource[T any](e *Env, name string, open func() (value T, release func() error, err error)) (T, error) {
	if value, ok := e.resources[name]; ok {
		return value.(T), nil
	}
	value, release, err := open()
	if err != nil {
		return value, err
	}
	if e.resources == nil {
		e.resources = map[string]any{}
	}
	e.resources[name] = value
	if release != nil {
		e.closers = append(e.closers, release)
	}
	return value, nil
}

// Region returns memory that all ranks see, or [hostmem.ErrApart].
func (e *Env) Region(name string, size int) (*hostmem.Region, error) {
	return Resource(e, name, func() (*hostmem.Region, func() error, error) {
		region, err := hostmem.Share(e.Ctx, e.Comm, size)
		return region, region.Close, err
	})
}

// Close releases the resources. All ranks call it together.
func (e *Env) Close() (err error) {
	for _, release := range slices.Backward(e.closers) {
		err = errors.Join(err, release())
	}
	return err
}

// Note adds a remark to the result, once.
func (e *Env) Note(note string) {
	if !slices.Contains(e.Notes, note) {
		e.Notes = append(e.Notes, note)
	}
}

// Meet implements [race.Meeter] with the library's barrier.
func (e *Env) Meet(ctx context.Context) (int64, error) { return 0, collective.Barrier(ctx, e.Comm) }

// Loop returns the loop that times a call from Go.
func (e *Env) Loop(rewrite, call func() error) *race.GoLoop {
	if e.Gate == nil {
		return &race.GoLoop{Meeter: e, Rewrite: rewrite, Call: call}
	}
	return &race.GoLoop{Meeter: e.Gate, Rewrite: rewrite, Call: call}
}

// Buffers returns ordinary memory. All contenders use the same, so that none
// is luckier in its pages.
func (e *Env) Buffers() Buffers {
	b, _ := Resource(e, "buffers", func() (Buffers, func() error, error) { return newBuffers(e.MaxBytes), nil, nil })
	return b
}

func newBuffers(size int) Buffers {
	// From this size on, Go's allocator aligns to pages.
	const large = 64 << 10
	return Buffers{make([]byte, max(size, large)), make([]byte, max(size, large))}
}

// Trial is one contender, ready to run one case.
type Trial struct {
	race.Runner
	// Poison spoils the output before a checked call.
	Poison func() error
	// Wrong counts the wrong elements that the last call left on this rank. It
	// and Poison are nil where there is no output.
	Wrong func() (int, error)
	// Algorithm, if set, names what the last call ran.
	Algorithm func() string
}

// HostTrial returns the trial of a call from Go that reads src and writes dst.
func (e *Env) HostTrial(c *Case, dst, src []byte, call func() error) *Trial {
	return checked(c, dst, e.Loop(func() error { race.Fill(src, c.Tile); return nil }, call))
}

func checked(c *Case, dst []byte, loop race.Loop) *Trial {
	t := &Trial{Runner: race.Runner{Loop: loop, Per: 1}}
	if c.src == oneOnPair {
		t.Per = 2
	}
	if c.dst != none {
		t.Poison = func() error { Poison(dst); return nil }
		t.Wrong = func() (int, error) { return c.Wrong(dst), nil }
	}
	return t
}

// StagedTrial is HostTrial for a call on other containers. Outside the timed
// part, load copies a span of b into them and store copies one back.
func (e *Env) StagedTrial(c *Case, b Buffers, load, store func(Span) error, call func() error) *Trial {
	dst, src := b.Views(c)
	dstSpan, srcSpan := c.Spans()
	t := checked(c, dst, e.Loop(func() error { race.Fill(src, c.Tile); return load(srcSpan) }, call))
	t.Poison = func() error { Poison(dst); return load(dstSpan) }
	t.Wrong = func() (int, error) {
		err := store(dstSpan)
		return c.Wrong(dst), err
	}
	return t
}

// Way is a kind of contender: a way to call this library, or a rival to it.
type Way struct {
	Name, Summary string
	// Prepare is collective. The options, which name any algorithm, are empty for rivals.
	Prepare func(e *Env, c *Case, opts []collective.Option) (*Trial, error)
}

// Vias lists the values of --via, the default first, and Rivals those of --vs.
// A file that brings another appends it in an init function.
var (
	Vias = []*Way{
		{Name: "slice", Summary: "blocking calls on ordinary slices", Prepare: onSlices},
		{Name: "shared", Summary: "slices from runtime.Alloc", Prepare: onShared},
		{Name: "handler", Summary: "the Data calls on a contiguous handler", Prepare: onHandler},
		{Name: "strided", Summary: "the Data calls on every other element of an array", Prepare: onStrided},
		{Name: "counted", Summary: "the uneven collectives, with the option Counts", Prepare: withCounts},
		{Name: "objgroup", Summary: "an object group's allreduce, from the call to the handler", Prepare: onObjects},
	}
	Rivals = []*Way{
		{Name: "mpi", Summary: "the MPI library that started the job, on contiguous memory", Prepare: byMPI},
		{Name: "mpi-packing", Summary: "that library on every other element of an array, which it packs", Prepare: byPackingMPI},
		{Name: "memcpy", Summary: "one rank copies the bytes once", Prepare: byMemcpy},
		{Name: "link", Summary: "each rank copies the bytes that the previous rank has just written", Prepare: byLink},
		{Name: "bare", Summary: "each rank copies its output straight from the inputs, which lie in shared memory", Prepare: byBareCopies},
		{Name: "float-sum", Summary: "this library, on as many bytes of float with sum", Prepare: byFloatSum},
	}
)

// FindWay returns the way of a name.
func FindWay(what, name string, ways []*Way) (*Way, error) {
	return Pick(what, name, ways, func(w *Way) []string { return []string{w.Name} })
}
