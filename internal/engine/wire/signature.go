package wire

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti/tutti/internal/element"
)

// Element is an element type, as ranks tell each other of it.
type Element struct {
	Name, Fields string `json:",omitempty"`
	Hash         uint64 `json:",omitempty"`
}

// ElementOf describes a layout.
func ElementOf(l *element.Layout) Element {
	return Element{Clip(l.String(), 512), Clip(l.Fields(), 2048), l.Hash()}
}

// Against names e so that it can be told from another type.
func (e Element) Against(other Element) string {
	if e.Name == other.Name && e.Hash != other.Hash {
		return e.Name + " = " + e.Fields
	}
	return e.Name
}

// Signature is what all ranks must agree on in a collective.
type Signature struct {
	Shape *Shape `json:",omitempty"` // nil if unknown
	Count int    `json:",omitempty"`
}

// Shape is a signature without its length. Frames carry its hash.
type Shape struct {
	Call string
	// Arguments stand for all that follows in a call of the library's own.
	Arguments string  `json:",omitempty"`
	Element   Element `json:",omitzero"`
	Op        string  `json:",omitempty"`
	Root      string  `json:",omitempty"`
	Algorithm string  `json:",omitempty"`
	Uneven    bool    `json:",omitempty"` // the call has no one length
	// Device is set for a call on a device, whose length the frames do not carry.
	Device uint64 `json:",omitempty"`
	Length int    `json:",omitempty"`
}

func (s Signature) length() int {
	if s.Shape.Device != 0 {
		return s.Shape.Length
	}
	if s.Shape.Uneven {
		return 0
	}
	return s.Count
}

func (s Signature) String() string { return s.Against(Signature{}) }

// Against spells s, with the fields of its element type if only those tell it from t's.
func (s Signature) Against(t Signature) string {
	if s.Shape == nil {
		return "something else"
	}
	elements := s.Shape.Element.Name
	if t.Shape != nil {
		elements = s.Shape.Element.Against(t.Shape.Element)
	}
	if elements != "" && !s.Shape.Uneven {
		elements = fmt.Sprintf("%d of %s", s.length(), elements)
	}
	if elements != "" && s.Shape.Device != 0 {
		elements += " on a GPU"
	}
	parts := []string{s.Shape.Arguments, elements, s.Shape.Op, s.Shape.Root, s.Shape.Algorithm}
	if parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" }); len(parts) == 0 {
		return s.Shape.Call
	}
	return s.Shape.Call + "(" + strings.Join(parts, ", ") + ")"
}

// Difference names the first field in which two signatures differ, if any.
func (s Signature) Difference(t Signature) (field string, differ bool) {
	switch a, b := s.Shape, t.Shape; {
	case a == nil || b == nil:
		return "call", true
	case a.Call != b.Call || a.Arguments != b.Arguments:
		return "collective", true
	case a.Element != b.Element:
		return "element type", true
	case s.length() != t.length():
		return "length", true
	case a.Op != b.Op:
		return "op", true
	case a.Root != b.Root:
		return "root", true
	case a.Algorithm != b.Algorithm:
		return "algorithm", true
	case a.Device != b.Device:
		return "device that holds the buffers", true
	default:
		return "steps of the schedule", false
	}
}
