package gate

import "github.com/tutti/tutti/internal/accel"

// Guard returns a context whose calls that may wait for all kernels pass the gate, unless that is nil.
func (g *Gate) Guard(c accel.Context) accel.Context {
	if g == nil {
		return c
	}
	return guarded{c, g}
}

type guarded struct {
	accel.Context
	gate *Gate
}

func (g guarded) Alloc(bytes int) (accel.Pointer, error) {
	defer g.gate.Pass()()
	return g.Context.Alloc(bytes)
}

func (g guarded) Free(p accel.Pointer) error {
	defer g.gate.Pass()()
	return g.Context.Free(p)
}

func (g guarded) AllocPinned(bytes int) ([]byte, error) {
	defer g.gate.Pass()()
	return g.Context.AllocPinned(bytes)
}

func (g guarded) FreePinned(memory []byte) error {
	defer g.gate.Pass()()
	return g.Context.FreePinned(memory)
}

func (g guarded) NewStream(urgent bool) (accel.Stream, error) {
	defer g.gate.Pass()()
	return g.Context.NewStream(urgent)
}

func (g guarded) Compile(source, name string) (accel.Function, error) {
	defer g.gate.Pass()()
	return g.Context.Compile(source, name)
}
