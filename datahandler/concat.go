package datahandler

import (
	"fmt"
	"slices"
	"sync"
)

// Concat presents many handlers as one, so that a single collective reduces a
// whole bucket of gradients. Parts must keep their length and their memory.
type Concat[T any] struct {
	parts []Handler[T] // none is empty, and none a Concat
	ends  []int        // ends[i] is the number of elements in parts[:i+1]
	// footprint is computed once, since every collective checks for overlap.
	footprint func() footprint
}

// NewConcat returns the elements of all the parts, in order. Parts may not share memory.
func NewConcat[T any](parts ...Handler[T]) (*Concat[T], error) {
	var flat []Handler[T]
	var given []int // the argument that each of flat came from
	for i, part := range parts {
		if part == nil {
			return nil, fmt.Errorf("datahandler: part %d of the concatenation is nil", i)
		}
		if c, ok := part.(*Concat[T]); ok {
			flat = append(flat, c.parts...)
		} else if part.Len() > 0 {
			flat = append(flat, part)
		}
		for len(given) < len(flat) {
			given = append(given, i)
		}
	}
	c := newConcat(flat)
	if a, b, shared := c.sharing(); shared {
		return nil, fmt.Errorf("datahandler: parts %d and %d of the concatenation share memory",
			given[min(a, b)], given[max(a, b)])
	}
	return c, nil
}

// ConcatSlices is [NewConcat] for plain slices.
func ConcatSlices[T any](parts ...[]T) (*Concat[T], error) {
	handlers := make([]Handler[T], len(parts))
	for i, part := range parts {
		handlers[i] = Slice[T](part)
	}
	return NewConcat(handlers...)
}

func newConcat[T any](parts []Handler[T]) *Concat[T] {
	c := &Concat[T]{parts: parts, ends: make([]int, len(parts))}
	n := 0
	for i, part := range parts {
		n += part.Len()
		c.ends[i] = n
	}
	c.footprint = sync.OnceValue(func() footprint { return trace(parts...) })
	return c
}

// sharing finds two parts that have an element in common.
func (c *Concat[T]) sharing() (a, b int, shared bool) {
	if i, j, found := c.footprint().repeat(); found {
		a, _ = c.locate(i)
		b, _ = c.locate(j)
		return a, b, true
	}
	seen := map[Handler[T]]int{}
	for b, part := range c.parts {
		if !isComparable(part) {
			continue
		}
		if a, found := seen[part]; found {
			return a, b, true
		}
		seen[part] = b
	}
	return 0, 0, false
}

// Parts returns the parts, leaving out empty ones and opening up any that were
// themselves concatenations. The caller must not modify the slice.
func (c *Concat[T]) Parts() []Handler[T] { return slices.Clip(c.parts) }

// Len returns the number of elements.
func (c *Concat[T]) Len() int { return c.startOf(len(c.parts)) }

func (c *Concat[T]) startOf(part int) int {
	if part == 0 {
		return 0
	}
	return c.ends[part-1]
}

// locate returns the part that holds element i, and the element's number there.
func (c *Concat[T]) locate(i int) (part, within int) {
	checkRange(i, i+1, c.Len())
	part, _ = slices.BinarySearch(c.ends, i+1)
	return part, i - c.startOf(part)
}

// At returns element i.
func (c *Concat[T]) At(i int) T {
	part, within := c.locate(i)
	return c.parts[part].At(within)
}

// Set replaces element i.
func (c *Concat[T]) Set(i int, v T) {
	part, within := c.locate(i)
	c.parts[part].Set(within, v)
}

// Split returns elements start to end-1 as a *Concat.
func (c *Concat[T]) Split(start, end int) Handler[T] {
	var parts []Handler[T]
	c.each(start, end, func(part Handler[T], from, to int) {
		if to-from < part.Len() {
			part = part.Split(from, to)
		}
		parts = append(parts, part)
	})
	return newConcat(parts)
}

// each visits, in order, the range of each part that lies between start and end.
func (c *Concat[T]) each(start, end int, visit func(part Handler[T], from, to int)) {
	checkRange(start, end, c.Len())
	if start == end {
		return
	}
	for part, from := c.locate(start); start < end; part, from = part+1, 0 {
		n := min(c.ends[part], end) - start
		visit(c.parts[part], from, from+n)
		start += n
	}
}

// Run returns the memory from element i to the end of its run within its part, or
// nil if the part has none or is one of several and short.
func (c *Concat[T]) Run(i int) []T {
	if i == c.Len() {
		return nil
	}
	part, within := c.locate(i)
	if len(c.parts) > 1 && (c.ends[part]-c.startOf(part))*sizeOf[T]() < longRun {
		return nil
	}
	return runOf(c.parts[part], within)
}

// Pack copies len(dst) elements, from element start on, into dst.
func (c *Concat[T]) Pack(dst []T, start int) { c.transfer(dst, start, false) }

// Unpack copies src over the elements from start on.
func (c *Concat[T]) Unpack(start int, src []T) { c.transfer(src, start, true) }

func (c *Concat[T]) transfer(buf []T, start int, unpack bool) {
	c.each(start, start+len(buf), func(part Handler[T], from, to int) {
		transfer(part, buf[:to-from], from, unpack)
		buf = buf[to-from:]
	})
}

func runOf[T any](h Handler[T], i int) []T {
	if runs, ok := h.(Runs[T]); ok {
		return runs.Run(i)
	}
	return nil
}

// transfer copies between buf and h's elements from i on, by the best means h has.
func transfer[T any](h Handler[T], buf []T, i int, unpack bool) {
	// A bucket may have thousands of slices, and asking for an interface is slow.
	if s, ok := h.(Slice[T]); ok {
		if unpack {
			copy(s[i:], buf)
		} else {
			copy(buf, s[i:])
		}
		return
	}
	packer, packs := h.(Packer[T])
	switch {
	case packs && unpack:
		packer.Unpack(i, buf)
		return
	case packs:
		packer.Pack(buf, i)
		return
	}
	for len(buf) > 0 {
		n := 1
		switch run := runOf(h, i); {
		case len(run) > 0 && unpack:
			n = copy(run, buf)
		case len(run) > 0:
			n = copy(buf, run)
		case unpack:
			h.Set(i, buf[0])
		default:
			buf[0] = h.At(i)
		}
		buf, i = buf[n:], i+n
	}
}
