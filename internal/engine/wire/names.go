package wire

import (
	"encoding/json"
	"hash/fnv"
	"slices"
)

// Text is a description that frames refer to by its hash.
type Text struct {
	Hash uint64
	JSON []byte
}

// Describe returns the text of a value that is made of numbers and strings.
func Describe(v any) Text {
	text := Text{JSON: Encode(v)}
	digest := fnv.New64a()
	_, _ = digest.Write(text.JSON)
	text.Hash = digest.Sum64()
	return text
}

// dictionaryLimit is how many texts make one edition of a Dictionary.
const dictionaryLimit = 1024

// Dictionary lets a rank explain the hashes in one peer's frames: the peer sends
// each text once, before the first frame that refers to it. Both ends start a new
// edition at the same count, and the reader keeps the one before.
type Dictionary struct {
	given            map[uint64]struct{}
	edition          uint32
	lately           [2]uint64 // of the given ones
	learned, earlier map[uint64][]byte
}

// Edition changes whenever texts must be given again. It is zero before the first.
func (d *Dictionary) Edition() uint32 { return d.edition }

// GaveLately is a quick test for one of the last two hashes that Give was asked about.
func (d *Dictionary) GaveLately(hash uint64) bool { return d.lately[0] == hash || d.lately[1] == hash }

// Give reports whether the peer must be sent a text, and takes it as sent.
func (d *Dictionary) Give(hash uint64) bool {
	d.lately = [2]uint64{hash, d.lately[0]}
	if _, ok := d.given[hash]; ok {
		return false
	}
	if d.given == nil || len(d.given) == dictionaryLimit {
		d.given, d.lately[1] = map[uint64]struct{}{}, hash
		d.edition++
	}
	d.given[hash] = struct{}{}
	return true
}

// Learn keeps a copy of a text from the peer.
func (d *Dictionary) Learn(hash uint64, text []byte) {
	if d.learned == nil || len(d.learned) == dictionaryLimit {
		d.learned, d.earlier = map[uint64][]byte{}, d.learned
	}
	d.learned[hash] = slices.Clone(text)
}

// LookUp returns what a hash from the peer stands for, or nil.
func LookUp[T any](d *Dictionary, hash uint64) *T {
	text, ok := d.learned[hash]
	if !ok {
		text = d.earlier[hash]
	}
	value := new(T)
	if json.Unmarshal(text, value) != nil {
		return nil
	}
	return value
}

// Origin says which of a parent's copies, or which of its children, a
// communicator is.
type Origin struct {
	Parent      uint64
	Copy, Child uint64 `json:",omitempty"`
}

// Lineage is a communicator's origin, its parent's, and so on.
type Lineage []Origin

// longestLineage is how many ancestors a Lineage names.
const longestLineage = 32

// Extend returns the lineage of a descendant.
func (l Lineage) Extend(o Origin) Lineage {
	return slices.Concat(Lineage{o}, l[:min(len(l), longestLineage-1)])
}
