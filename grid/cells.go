package grid

import (
	"slices"
	"unsafe"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/blocks"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/typed"
)

// cells is the memory of a box.
type cells[T any] struct {
	box  blocks.Box
	data []T
	view *datahandler.View[T]
}

// newCells uses the start of data, which is long enough.
func newCells[T any](data []T, box blocks.Box, layout datahandler.Layout) cells[T] {
	data = data[:box.Len()]
	view, err := datahandler.NewView(data, layout, box.Shape()...)
	if err != nil {
		panic(err) // New has checked the shape
	}
	return cells[T]{box, data, view}
}

// part returns the view of a box that lies within c's.
func (c *cells[T]) part(b blocks.Box) *datahandler.View[T] {
	view := c.view
	for axis, origin := range c.box.Lo {
		view = view.Sub(axis, b.Lo[axis]-origin, b.Hi[axis]-origin)
	}
	return view
}

// bytes returns the memory of the cells, which have no pointers.
func (c *cells[T]) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(c.data))), len(c.data)*int(unsafe.Sizeof(c.data[0])))
}

// longBox is the bytes from which a box gains more by travelling alone than a message costs.
// If it lies in one run, MPI can then send it from where it lies.
const longBox = 64 << 10

// messages presents boxes as few messages, which the engine packs straight into its frames.
// How they are grouped depends only on their sizes, so both ends agree.
func (c *cells[T]) messages(boxes []blocks.Box) (list []engine.Memory) {
	short, n := &chain{size: int(unsafe.Sizeof(c.data[0]))}, 0
	for _, b := range boxes {
		if m := typed.Memory[T](c.part(b)); m.Len*short.size >= longBox || len(boxes) == 1 {
			list = append(list, m)
		} else {
			n += m.Len
			short.parts, short.ends = append(short.parts, m), append(short.ends, n)
		}
	}
	if n > 0 {
		list = append(list, engine.Memory{Len: n, Scattered: short})
	}
	return list
}

// chain is containers one after the other. Unlike the parts of a datahandler.Concat they may
// overlap, as a face and an edge do that go to one peer.
type chain struct {
	parts []engine.Memory
	ends  []int // ends[i] is the number of elements in parts[:i+1]
	size  int   // of an element
}

// locate returns the part that holds element i, and the element's number there.
func (c *chain) locate(i int) (part *engine.Memory, within int) {
	k, _ := slices.BinarySearch(c.ends, i+1)
	return &c.parts[k], i - c.ends[k] + c.parts[k].Len
}

func (c *chain) Run(i int) (unsafe.Pointer, int) {
	part, within := c.locate(i)
	return part.Run(within, part.Len-within, c.size)
}

func (c *chain) Pack(dst unsafe.Pointer, i, n int) { c.each(dst, i, n, (*engine.Memory).Read) }

func (c *chain) Unpack(src unsafe.Pointer, i, n int) { c.each(src, i, n, (*engine.Memory).Write) }

func (c *chain) each(buf unsafe.Pointer, i, n int, move func(m *engine.Memory, buf unsafe.Pointer, i, n, size int, stream bool)) {
	for done := 0; done < n; {
		part, within := c.locate(i + done)
		length := min(n-done, part.Len-within)
		move(part, unsafe.Add(buf, done*c.size), within, length, c.size, false)
		done += length
	}
}
