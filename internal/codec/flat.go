package codec

import (
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"
)

const wordSize = 8

// layout is the encoding of a flat type: its pieces, one after the other.
type layout struct {
	pieces []piece
	size   int // of a value in memory
	least  int // of the encoding, when every slice and string is empty
	// shares says that there are several strings, and no slice or array piece.
	shares bool
}

type pieceKind uint8

const (
	bytesPiece  pieceKind = iota // count bytes, as they are
	refPiece                     // the ID
	stringPiece                  // a word with the length, then the bytes
	slicePiece                   // a word that is 0 for nil or else the length plus 1, then the elements
	arrayPiece                   // count elements
)

type piece struct {
	kind          pieceKind
	offset, count int
	elem          *layout
	typ           reflect.Type // of a slice
}

// sliceHeader has the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func memory(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

func (l *layout) raw() bool { return len(l.pieces) == 1 && l.pieces[0].kind == bytesPiece }

// elements returns the run that a slice or array piece, at p, holds.
func (c *piece) elements(p unsafe.Pointer) (first unsafe.Pointer, n int) {
	if c.kind == arrayPiece {
		return p, c.count
	}
	s := (*sliceHeader)(p)
	return s.data, s.len
}

func (l *layout) measure(p unsafe.Pointer) int {
	total := l.least
	for i := range l.pieces {
		c := &l.pieces[i]
		if c.kind == stringPiece {
			total += len(*(*string)(unsafe.Add(p, c.offset)))
		}
		if c.elem == nil {
			continue
		}
		first, n := c.elements(unsafe.Add(p, c.offset))
		if c.elem.raw() {
			total += n * c.elem.size
			continue
		}
		total -= c.count * c.elem.least // an array's are in l.least already
		for j := range n {
			total += c.elem.measure(unsafe.Add(first, j*c.elem.size))
		}
	}
	return total
}

func (l *layout) append(buf []byte, p unsafe.Pointer) []byte {
	start, n := len(buf), l.measure(p)
	buf = slices.Grow(buf, n)[:start+n]
	l.encode(buf[start:], p)
	return buf
}

// encode returns the part of dst that it did not fill.
func (l *layout) encode(dst []byte, p unsafe.Pointer) []byte {
	for i := range l.pieces {
		c := &l.pieces[i]
		field := unsafe.Add(p, c.offset)
		switch c.kind {
		case bytesPiece:
			dst = putBytes(dst, field, c.count)
		case refPiece:
			dst = putWord(dst, (*Ref)(field).ID)
		case stringPiece:
			s := *(*string)(field)
			dst = putWord(dst, uint64(len(s)))
			dst = dst[copy(dst, s):]
		case slicePiece:
			s := (*sliceHeader)(field)
			if s.data == nil {
				dst = putWord(dst, 0)
			} else {
				dst = c.elem.encodeRun(putWord(dst, uint64(s.len)+1), s.data, s.len)
			}
		case arrayPiece:
			dst = c.elem.encodeRun(dst, field, c.count)
		}
	}
	return dst
}

func (l *layout) encodeRun(dst []byte, first unsafe.Pointer, n int) []byte {
	if l.raw() {
		return putBytes(dst, first, n*l.size)
	}
	for i := range n {
		dst = l.encode(dst, unsafe.Add(first, i*l.size))
	}
	return dst
}

func putBytes(dst []byte, p unsafe.Pointer, n int) []byte {
	copy(dst, memory(p, n))
	return dst[n:]
}

func putWord(dst []byte, word uint64) []byte {
	binary.NativeEndian.PutUint64(dst, word)
	return dst[wordSize:]
}

// flatReader decodes flat values. Each layout's least bytes are set aside before
// it is read, so reads stay within data, and no two slices claim the same input.
type flatReader struct {
	data  []byte
	spare int // bytes of data not yet set aside
	bind  Binder
	text  []byte // memory for the next strings
}

// claim sets aside count times least bytes, if the input has them. Without it, a few
// bytes could ask for many large elements.
func (r *flatReader) claim(count uint64, least int) (ok bool) {
	overflow, total := bits.Mul64(count, uint64(least))
	if count > math.MaxInt || overflow != 0 || total > uint64(r.spare) {
		return false
	}
	r.spare -= int(total)
	return true
}

func (r *flatReader) take(n int) []byte {
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *flatReader) word() uint64 { return binary.NativeEndian.Uint64(r.take(wordSize)) }

// bytes reads a length, whose word has been set aside, and that many bytes.
func (r *flatReader) bytes() (data []byte, ok bool) {
	n := r.word()
	if n > uint64(r.spare) {
		return nil, false
	}
	r.spare -= int(n)
	return r.take(int(n)), true
}

// sharedText is the most bytes of a struct's strings that share one allocation, all of
// which a program holds on to if it keeps one of them.
const sharedText = 256

// shareText allocates the strings of the next value at once, if they are short.
func (r *flatReader) shareText(l *layout) {
	at, total := 0, 0
	for i := range l.pieces {
		c := &l.pieces[i]
		if c.kind == bytesPiece {
			at += c.count
			continue
		}
		if c.kind == stringPiece {
			n := binary.NativeEndian.Uint64(r.data[at+total:])
			if n > uint64(min(sharedText, r.spare)-total) {
				return
			}
			total += int(n)
		}
		at += wordSize
	}
	r.text = make([]byte, total)
}

func (r *flatReader) string(s *string) (ok bool) {
	data, ok := r.bytes()
	if n := len(data); n > 0 && n <= len(r.text) {
		*s, r.text = unsafe.String(&r.text[0], copy(r.text, data)), r.text[n:]
	} else {
		*s = string(data)
	}
	return ok
}

func (r *flatReader) value(l *layout, p unsafe.Pointer) (ok bool) {
	if l.shares {
		r.shareText(l)
	}
	for i := range l.pieces {
		c := &l.pieces[i]
		field := unsafe.Add(p, c.offset)
		switch c.kind {
		case bytesPiece:
			copy(memory(field, c.count), r.take(c.count))
		case refPiece:
			ref := Ref{ID: r.word()}
			if stored, ok := r.bind.(Renumberer); ok {
				ref.ID = stored.Renumber(ref.ID)
			}
			if r.bind != nil {
				ref.Target = r.bind.Bind(ref.ID)
			}
			*(*Ref)(field) = ref
		case stringPiece:
			if !r.string((*string)(field)) {
				return false
			}
		case slicePiece:
			if !r.slice(c, (*sliceHeader)(field)) {
				return false
			}
		case arrayPiece:
			if !r.run(c.elem, field, c.count) {
				return false
			}
		}
	}
	return true
}

func (r *flatReader) run(elem *layout, first unsafe.Pointer, n int) (ok bool) {
	for i := range n {
		if !r.value(elem, unsafe.Add(first, i*elem.size)) {
			return false
		}
	}
	return true
}

func (r *flatReader) slice(c *piece, s *sliceHeader) (ok bool) {
	word := r.word()
	if word == 0 {
		*s = sliceHeader{}
		return true
	}
	if !r.claim(word-1, c.elem.least) {
		return false
	}
	n := int(word - 1)
	if !c.elem.raw() {
		*s = sliceHeader{reflect.MakeSlice(c.typ, n, n).UnsafePointer(), n, n}
		return r.run(c.elem, s.data, n)
	}
	var stock *Stock
	size := n * c.elem.size
	if size >= SmallestStocked {
		if stocked, ok := r.bind.(interface{ Stock() *Stock }); ok {
			stock = stocked.Stock()
		}
	}
	*s = sliceHeader{unsafe.Pointer(unsafe.SliceData(stock.clone(r.take(size)))), n, n}
	return true
}
