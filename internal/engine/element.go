package engine

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// element is what the engine knows of an element type.
type element struct {
	typ  reflect.Type
	size int
	id   uint32
	name name // under id
}

func (e *Engine) element(t reflect.Type) (*element, error) {
	if el := e.elements[t]; el != nil {
		return el, nil
	}
	if kernel.HasPointers(t) {
		return nil, fmt.Errorf("element type %v contains pointers, which mean nothing on another rank", t)
	}
	if t.Size() > transport.MaxPayload {
		return nil, fmt.Errorf("element type %v has %d bytes: the limit is %d", t, t.Size(), transport.MaxPayload)
	}
	id := uint32(hashOf(fmt.Appendf(nil, "%s %v %v %d", t.PkgPath(), t, t.Kind(), t.Size())))
	el := &element{typ: t, size: int(t.Size()), id: id, name: name{uint64(id), []byte(clip(t.String(), 512))}}
	e.elements[t] = el
	return el, nil
}

// width is an element's size in a letter. One of size zero takes a byte, since the
// receiver counts elements by the letter's length.
func (el *element) width() int { return max(el.size, 1) }

// carried returns the memory that a letter's bytes come from or go to.
func (el *element) carried(m Memory) Memory {
	if el.size == 0 {
		m.Scattered = nowhere{}
	}
	return m
}

// nowhere reads as zero bytes, and drops what is written to it.
type nowhere struct{}

func (nowhere) Run(int) (unsafe.Pointer, int)     { return nil, 0 }
func (nowhere) Pack(dst unsafe.Pointer, _, n int) { clear(unsafe.Slice((*byte)(dst), n)) }
func (nowhere) Unpack(unsafe.Pointer, int, int)   {}

// Memory is a container of elements. The zero value is empty.
type Memory struct {
	Base unsafe.Pointer
	Len  int
	// Scattered, unless nil, stands in for Base.
	Scattered Scattered
}

// Overlap reports whether two runs of the given bytes share memory, and how many
// bytes dst begins after src.
func Overlap(dst, src unsafe.Pointer, dstBytes, srcBytes int) (gap int, overlap bool) {
	gap = int(uintptr(dst) - uintptr(src))
	return gap, gap < srcBytes && -gap < dstBytes && srcBytes > 0 && dstBytes > 0
}

// Scattered is a container whose elements do not lie in one run. Its methods
// are called with the rank's lock held, on any goroutine.
type Scattered interface {
	// Run returns the address of element i and how many lie there, or nil.
	Run(i int) (unsafe.Pointer, int)
	// Pack and Unpack copy n elements, from element i on, out and in.
	Pack(dst unsafe.Pointer, i, n int)
	Unpack(src unsafe.Pointer, i, n int)
}

// run returns where up to n elements from element i on lie, or nil and n.
func (m *Memory) run(i, n, size int) (unsafe.Pointer, int) {
	if m.Scattered == nil {
		return unsafe.Add(m.Base, i*size), n
	}
	if at, length := m.Scattered.Run(i); at != nil {
		return at, min(n, length)
	}
	return nil, n
}

// read copies n elements, from element i on, to dst.
func (m *Memory) read(dst unsafe.Pointer, i, n, size int, stream bool) {
	for done := 0; done < n; {
		at, length := m.run(i+done, n-done, size)
		if to := unsafe.Add(dst, done*size); at != nil {
			moveOrStream(to, at, length*size, stream)
		} else {
			m.Scattered.Pack(to, i+done, length)
		}
		done += length
	}
}

// write copies n elements from src over those from element i on.
func (m *Memory) write(src unsafe.Pointer, i, n, size int, stream bool) {
	for done := 0; done < n; {
		at, length := m.run(i+done, n-done, size)
		if from := unsafe.Add(src, done*size); at != nil {
			moveOrStream(at, from, length*size, stream)
		} else {
			m.Scattered.Unpack(from, i+done, length)
		}
		done += length
	}
}

// move copies between runs that are the same or disjoint.
func move(dst, src unsafe.Pointer, bytes int) {
	if dst != src {
		kernel.Copy(dst, src, bytes)
	}
}

// moveOrStream is move, which if stream is set writes past the caches.
func moveOrStream(dst, src unsafe.Pointer, bytes int, stream bool) {
	if !stream {
		move(dst, src, bytes)
		return
	}
	kernel.Stream(dst, src, bytes)
	kernel.Fence()
}

// Combiner is a program's own op.
type Combiner interface {
	// Combine has the contract of kernel.Combine.
	Combine(out, echo, left, right unsafe.Pointer, n int)
}
