package fused

import (
	"cmp"
	"math"
	"slices"

	"github.com/tutti/tutti/internal/accel"
)

// Span is a run of device memory. It is never empty.
type Span struct {
	At    accel.Pointer
	Bytes int
}

func (s Span) end() accel.Pointer { return s.At + accel.Pointer(s.Bytes) }

// Vector is spans that are taken one after another.
type Vector []Span

// Run returns the vector of one span.
func Run(at accel.Pointer, bytes int) Vector {
	if bytes == 0 {
		return nil
	}
	return Vector{{at, bytes}}
}

// Wide returns the vector of the float32 partial results at an even address, for the given
// bytes of 16-bit floats. It has half their address and length, so that it is cut and walked
// as those floats are. The kernel doubles them again.
func Wide(at accel.Pointer, bytes int) Vector { return Run(at/2, bytes) }

// Bytes returns the length of v.
func (v Vector) Bytes() (n int) {
	for _, s := range v {
		n += s.Bytes
	}
	return n
}

// Cut returns the part of v that begins at an offset, up to the given length.
func (v Vector) Cut(offset, bytes int) (part Vector) {
	if offset == 0 && bytes >= v.Bytes() {
		return v
	}
	for _, s := range v {
		if n := min(s.Bytes-offset, bytes); n > 0 {
			part, bytes = append(part, Span{s.At + accel.Pointer(offset), n}), bytes-n
		}
		if offset = max(offset-s.Bytes, 0); bytes == 0 {
			break
		}
	}
	return part
}

// Same reports whether vectors of one length are the same memory, however cut.
func Same(a, b Vector) bool {
	if slices.Equal(a, b) {
		return true
	}
	same := true
	new(Zipper).Zip([]Vector{a, b}, func(at []accel.Pointer, _ int) { same = same && at[0] == at[1] })
	return same
}

// Overlap reports whether any two spans of the vectors share memory.
func Overlap(a, b Vector) bool {
	var few [4]Span
	spans := append(append(few[:0], a...), b...)
	slices.SortFunc(spans, func(s, t Span) int { return cmp.Compare(s.At, t.At) })
	for i := 1; i < len(spans); i++ {
		if spans[i].At < spans[i-1].end() {
			return true
		}
	}
	return false
}

// Zipper walks vectors side by side. It keeps its memory for the next walk.
type Zipper struct {
	at      []accel.Pointer
	cursors []cursor
}

type cursor struct{ span, offset int }

// Zip visits the stretches in which each vector is one run, up to the end of the
// shortest.
func (z *Zipper) Zip(vectors []Vector, visit func(at []accel.Pointer, bytes int)) {
	z.at = append(z.at[:0], make([]accel.Pointer, len(vectors))...)
	z.cursors = append(z.cursors[:0], make([]cursor, len(vectors))...)
	for {
		n := math.MaxInt
		for i, c := range z.cursors {
			if c.span == len(vectors[i]) {
				return
			}
			s := vectors[i][c.span]
			z.at[i], n = s.At+accel.Pointer(c.offset), min(n, s.Bytes-c.offset)
		}
		visit(z.at, n)
		for i := range z.cursors {
			c := &z.cursors[i]
			if c.offset += n; c.offset == vectors[i][c.span].Bytes {
				*c = cursor{c.span + 1, 0}
			}
		}
	}
}
