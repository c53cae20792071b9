package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// signature is what all ranks must agree on in a collective.
type signature struct {
	shape *shape // nil if unknown
	count int
}

// shape is a signature without its length. Frames carry its hash.
type shape struct {
	Call      string
	Element   string `json:",omitempty"`
	Op        string `json:",omitempty"`
	Root      string `json:",omitempty"`
	Algorithm string `json:",omitempty"`
	Uneven    bool   `json:",omitempty"` // the call has no one length
	// Layout tells apart element types of one name.
	Layout uint32 `json:",omitempty"`
	// Device is set for an Announcement, whose length the frames do not carry.
	Device uint64 `json:",omitempty"`
	Length int    `json:",omitempty"`
}

// name is a text that frames refer to by its hash.
type name struct {
	hash uint64
	text []byte
}

func hashOf(text []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(text)
	return h.Sum64()
}

func (s *shape) name() name {
	text, _ := json.Marshal(s) // strings and numbers always encode
	return name{hashOf(text), text}
}

func (s signature) length() int {
	if s.shape.Device != 0 {
		return s.shape.Length
	}
	return s.count
}

func (s signature) String() string {
	if s.shape == nil {
		return "something else"
	}
	var parts []string
	if s.shape.Uneven && s.shape.Element != "" {
		parts = append(parts, s.shape.Element)
	} else if s.shape.Element != "" {
		parts = append(parts, fmt.Sprintf("%d of %s", s.length(), s.shape.Element))
	}
	if s.shape.Device != 0 && len(parts) > 0 {
		parts[0] += " on a GPU"
	}
	for _, part := range []string{s.shape.Op, s.shape.Root, s.shape.Algorithm} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return s.shape.Call
	}
	return s.shape.Call + "(" + strings.Join(parts, ", ") + ")"
}

// difference names the first field in which two signatures differ.
func (s signature) difference(t signature) string {
	switch a, b := s.shape, t.shape; {
	case a == nil || b == nil:
		return "call"
	case a.Call != b.Call:
		return "collective"
	case a.Element != b.Element || a.Layout != b.Layout:
		return "element type"
	case s.length() != t.length():
		return "length"
	case a.Op != b.Op:
		return "op"
	case a.Root != b.Root:
		return "root"
	case a.Algorithm != b.Algorithm:
		return "algorithm"
	case a.Device != b.Device:
		return "device that holds the buffers"
	default:
		return ""
	}
}

func (c *Comm) mismatch(rank int, call uint32, theirs signature) *fault.Error {
	self, ranks := c.engine.Rank, []int{c.engine.Rank, rank}
	where := "communicator " + c.name
	if c.stream {
		where = c.name
	} else if c.team == nil {
		where = "a communicator"
	}
	if c.team == nil || !c.begun(call) {
		return fault.New(fault.ErrMismatch, "Run", ranks, "%s disagree on %s: rank %d called %v, which rank %d never did",
			fault.Ranks(ranks), where, rank, theirs, self)
	}
	own := c.recall(call)
	callName, difference := "Run", own.difference(theirs)
	if known := cmp.Or(own.shape, theirs.shape); known != nil {
		callName, _, _ = strings.Cut(known.Call, "(")
	}
	if difference == "" {
		difference = "steps of the schedule"
	}
	return fault.New(fault.ErrMismatch, callName, ranks, "%s disagree on the %s, on %s: rank %d called %v, rank %d called %v",
		fault.Ranks(ranks), difference, where, self, own, rank, theirs)
}

// dictionaryLimit is how many names a rank keeps for one peer.
const dictionaryLimit = 1024

// dictionary lets a rank explain the hashes in one peer's frames: the peer
// sends each name once, before the first frame that refers to it. Both ends
// start afresh at the same count.
type dictionary struct {
	given   map[uint64]struct{}
	learned map[uint64]string
	// edition rises when given is emptied.
	edition uint32
	// lastElement was among the given names in lastEdition.
	lastElement *element
	lastEdition uint32
}

// introduce reports whether the peer knows n, or else could be sent it.
func (p *peer) introduce(n name) bool {
	if _, ok := p.given[n.hash]; ok {
		return true
	}
	if p.given == nil || len(p.given) == dictionaryLimit {
		p.given = map[uint64]struct{}{}
		p.edition++
	}
	if !p.trySend(transport.Header{Kind: kindName, Shape: n.hash}, n.text) {
		return false
	}
	p.given[n.hash] = struct{}{}
	return true
}

func (d *dictionary) learn(hash uint64, text []byte) {
	if d.learned == nil || len(d.learned) == dictionaryLimit {
		d.learned = map[uint64]string{}
	}
	d.learned[hash] = string(text)
}

func (d *dictionary) signatureOf(f *transport.Frame) signature {
	s := new(shape)
	if json.Unmarshal([]byte(d.learned[f.Shape]), s) != nil {
		s = nil
	}
	return signature{s, int(f.Count)}
}
