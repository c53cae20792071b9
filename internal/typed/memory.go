package typed

import (
	"context"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/memory"
)

// Contiguous returns a handler's own memory, if that is one run. A nil handler is
// an empty one.
func Contiguous[T any](h datahandler.Handler[T]) (run []T, ok bool) {
	switch h := h.(type) {
	case nil:
		return nil, true
	case datahandler.Slice[T]:
		return h, true
	case *datahandler.View[T]: // which is found sooner than an interface
		run = h.Run(0)
		return run[:min(len(run), h.Len())], len(run) >= h.Len()
	case datahandler.Runs[T]:
		if n := h.Len(); n == 0 {
			return nil, true
		} else if run = h.Run(0); len(run) >= n {
			return run[:n], true
		}
	}
	return nil, false
}

// Memory presents a handler to the engine, as plain memory if it is contiguous.
func Memory[T any](h datahandler.Handler[T]) engine.Memory {
	if run, ok := Contiguous(h); ok {
		return memory.Of(run)
	}
	n := h.Len()
	if n == 0 {
		return engine.Memory{}
	}
	runs, _ := h.(datahandler.Runs[T])
	if r, ok := h.(resident); ok {
		return engine.Memory{Len: n, Scattered: r.resident()}
	}
	packer, _ := h.(datahandler.Packer[T])
	var s memory.Scattered = &scattered[T]{h, runs, packer}
	if extents := extentsOf(h); extents != nil {
		s = &engine.Resident{Scattered: s, Extents: extents}
	}
	return engine.Memory{Len: n, Scattered: s}
}

// Resident is embedded by a handler that lies in device memory.
type Resident struct{ held engine.Resident }

type resident interface{ resident() *engine.Resident }

func (r *Resident) resident() *engine.Resident { return &r.held }

// Reside returns what h embeds, if it is the given extent.
func Reside[T any](h datahandler.Packer[T], extent engine.Extent) Resident {
	return Resident{engine.Resident{Scattered: &scattered[T]{handler: h, packer: h}, Extents: []engine.Extent{extent}}}
}

// extentsOf returns nil unless h is a concatenation that lies wholly in device memory.
func extentsOf[T any](h datahandler.Handler[T]) (extents []engine.Extent) {
	c, ok := h.(*datahandler.Concat[T])
	if !ok {
		return nil
	}
	for _, part := range c.Parts() {
		r, ok := part.(resident)
		if !ok {
			return nil
		}
		extents = append(extents, r.resident().Extents...)
	}
	return extents
}

// Offload returns the function that runs a call on device memory. It returns nil
// for a call on host memory, and for one that is, or that it finds, invalid.
func Offload(call *engine.Call, c *engine.Comm) (run func(context.Context, *engine.Comm) error) {
	if device := engine.DeviceOf(&call.Dst, &call.Src); device != nil && call.Invalid == nil && c != nil {
		run, call.Invalid = device.Prepare(c, *call)
	}
	return run
}

// scattered reaches a handler's elements by the fastest way that it offers.
type scattered[T any] struct {
	handler datahandler.Handler[T]
	runs    datahandler.Runs[T]
	packer  datahandler.Packer[T]
}

func (s *scattered[T]) Run(i int) (unsafe.Pointer, int) {
	if s.runs != nil {
		if run := s.runs.Run(i); len(run) > 0 {
			return unsafe.Pointer(&run[0]), len(run)
		}
	}
	return nil, 0
}

func (s *scattered[T]) Pack(dst unsafe.Pointer, start, n int) {
	elements := slice[T](dst, n)
	if s.packer != nil {
		s.packer.Pack(elements, start)
		return
	}
	for i := range elements {
		elements[i] = s.handler.At(start + i)
	}
}

func (s *scattered[T]) Unpack(src unsafe.Pointer, start, n int) {
	elements := slice[T](src, n)
	if s.packer != nil {
		s.packer.Unpack(start, elements)
		return
	}
	for i, element := range elements {
		s.handler.Set(start+i, element)
	}
}

// Joined presents slices to the engine as one source. Unlike a concatenation's parts they
// may overlap, so it must only be read. None may be empty.
func Joined[T any](parts [][]T) engine.Memory {
	j, total := &joined[T]{parts, make([]int, len(parts))}, 0
	for i, part := range parts {
		total += len(part)
		j.ends[i] = total
	}
	return engine.Memory{Len: total, Scattered: j}
}

type joined[T any] struct {
	parts [][]T
	ends  []int
}

func (j *joined[T]) run(i int) []T {
	k, _ := slices.BinarySearch(j.ends, i+1)
	return j.parts[k][len(j.parts[k])-(j.ends[k]-i):]
}

func (j *joined[T]) Run(i int) (unsafe.Pointer, int) {
	run := j.run(i)
	return unsafe.Pointer(&run[0]), len(run)
}

func (j *joined[T]) Pack(dst unsafe.Pointer, start, n int) {
	for done := 0; done < n; {
		done += copy(slice[T](dst, n)[done:], j.run(start+done))
	}
}

func (*joined[T]) Unpack(unsafe.Pointer, int, int) { panic("tutti: a write to a source") }
