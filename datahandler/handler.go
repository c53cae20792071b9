// Package datahandler presents containers and element types to collectives.
package datahandler

// Handler presents a container of T. The library reads and writes it through At
// and Set, unless it also implements [Runs] or [Packer]. At must return exactly
// what Set stored: the library may read a destination back and pass it on.
type Handler[T any] interface {
	Len() int
	At(i int) T
	Set(i int, v T)
	// Split returns a view of elements start to end-1, of the same kind.
	Split(start, end int) Handler[T]
}

// Runs is a handler whose elements lie in memory in contiguous runs, on which
// the library then works in place. A contiguous container is one run.
type Runs[T any] interface {
	Handler[T]
	// Run returns the container's own memory from element i to the end of that
	// element's run, or nil if that element has no address.
	Run(i int) []T
}

// Packer is a handler that copies many elements faster than At and Set do.
type Packer[T any] interface {
	Handler[T]
	// Pack copies len(dst) elements, from element start on, into dst.
	Pack(dst []T, start int)
	// Unpack copies src over the elements from start on.
	Unpack(start int, src []T)
}

// Slice is the handler of a plain slice.
type Slice[T any] []T

// Len returns the number of elements.
func (s Slice[T]) Len() int { return len(s) }

// At returns element i.
func (s Slice[T]) At(i int) T { return s[i] }

// Set replaces element i.
func (s Slice[T]) Set(i int, v T) { s[i] = v }

// Split returns s[start:end].
func (s Slice[T]) Split(start, end int) Handler[T] { return s[start:end] }

// Run returns s[i:].
func (s Slice[T]) Run(i int) []T { return s[i:] }
