package subject

import (
	"bytes"
	"math/rand/v2"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
)

// TileBytes is the period of every input. It is 251, a prime, times the widest
// element, so a block that lands a power of two astray is wrong; and it is below
// the size at which Go and C start to copy by different instructions.
const TileBytes = 251 * 8

// Case is one subject at one size, as one rank sees it.
type Case struct {
	*Spec
	Type *Type
	// Op is the sum where the subject reduces nothing.
	Op         *Op
	Root       int
	InPlace    bool
	Rank, Size int
	// Count is the number of elements in the vector, or in one rank's block.
	Count int

	// Tile, repeated, is this rank's input. Seed rewrites it.
	Tile []byte
	seed uint64
}

// Bytes returns the size of the larger buffer.
func (c *Case) Bytes() int { return c.Blocks(c.Size) * c.blockBytes() }

// Describe returns the case as results name it.
func (c *Case) Describe() result.Case {
	d := result.Case{Subject: c.Name, Type: c.Type.Names[0], Op: result.NoOp, Root: -1, InPlace: c.InPlace}
	if c.Reduces {
		d.Op = c.Op.Name
	}
	if c.Rooted {
		d.Root = c.Root
	}
	return d
}

// Point returns an unchecked point for a time and its quartiles, in nanoseconds.
func (c *Case) Point(low, median, high float64) result.Point {
	bandwidth := float64(c.Bytes()) / median
	return result.Point{
		Case: c.Describe(), Bytes: c.Bytes(), Count: c.Count, Wrong: result.Unchecked,
		Micros: result.Round(median / 1e3), Low: result.Round(low / 1e3), High: result.Round(high / 1e3),
		AlgBW: result.Round(bandwidth), BusBW: result.Round(bandwidth * c.BusFactor(c.Size)),
	}
}

func (c *Case) blockBytes() int { return c.Count * c.Type.Size }
func (c *Case) next() int       { return (c.Rank + 1) % c.Size }
func (c *Case) previous() int   { return (c.Rank + c.Size - 1) % c.Size }

// blocks returns the number of blocks that an extent comes to on this rank.
func (c *Case) blocks(e extent) int {
	switch isRoot := c.Rank == c.Root; {
	case e == each, e == eachOnRoot && isRoot:
		return c.Size
	case e == one, e == oneOnRoot && isRoot, e == oneOnPair && c.Rank < 2:
		return 1
	}
	return 0
}

// Span is a range of elements in one of two arrays. In place, only the first is used.
type Span struct{ Array, Start, End int }

// Spans returns where the output and the input lie.
func (c *Case) Spans() (dst, src Span) {
	dst, src = Span{1, 0, c.blocks(c.dst) * c.Count}, Span{0, 0, c.blocks(c.src) * c.Count}
	if !c.InPlace {
		return dst, src
	}
	own := Span{0, c.Rank * c.Count, (c.Rank + 1) * c.Count}
	switch dst.Array = 0; {
	case 0 < dst.End && dst.End < src.End:
		dst = own
	case 0 < src.End && src.End < dst.End:
		src = own
	}
	return dst, src
}

// Buffers are two arrays, each as large as the largest case.
type Buffers [2][]byte

// Views returns a case's output and input within the buffers.
func (b Buffers) Views(c *Case) (dst, src []byte) {
	cut := func(s Span) []byte { return b[s.Array][s.Start*c.Type.Size : s.End*c.Type.Size] }
	d, s := c.Spans()
	return cut(d), cut(s)
}

// Seed gives the case new inputs. All ranks must use the same seed.
func (c *Case) Seed(seed uint64) {
	if c.Tile == nil {
		c.Tile = make([]byte, TileBytes)
	}
	c.seed = seed
	for i := range c.period() {
		c.Type.typed.put(c.Tile[i*c.Type.Size:], float64(c.input(c.Rank, i)))
	}
}

func (c *Case) period() int { return TileBytes / c.Type.Size }

// input returns a rank's element i. Inputs are whole numbers whose partial
// results the type holds exactly, so every order of reduction has one answer.
func (c *Case) input(rank, i int) int64 {
	random := int64(rand.NewPCG(c.seed<<32|uint64(rank), uint64(i)).Uint64() >> 1)
	limit := c.Type.exact
	if c.Op == prod {
		const doublers = 6 // 2^6 fits an int8
		value := int64(1)
		if (rank+i)%c.Size < doublers {
			value += random & 1
		}
		if c.Type.signed && random&2 != 0 {
			return -value
		}
		return value
	}
	if c.Op == sum || c.Op == avg {
		limit = max(limit/int64(c.Size), 2)
	}
	if c.Type.signed {
		return random%limit - limit/2
	}
	return random % limit
}

// Wrong counts the elements of this rank's output that differ from plain Go's.
func (c *Case) Wrong(output []byte) (wrong int) {
	blocks, size := c.blocks(c.dst), c.blockBytes()
	if len(output) != blocks*size {
		return max(blocks*c.Count, 1)
	}
	want := make([]byte, TileBytes)
	for block := range blocks {
		o := c.origin(c, block)
		if o.from == o.to {
			continue
		}
		for i := range min(c.period(), c.Count) {
			c.Type.typed.put(want[i*c.Type.Size:], c.reduce(o, (o.block*c.Count+i)%c.period()))
		}
		wrong += differences(output[block*size:][:size], want, c.Type.Size)
	}
	return wrong
}

func (c *Case) reduce(o origin, i int) float64 {
	total := c.input(o.from, i)
	for rank := o.from + 1; rank < o.to; rank++ {
		total = c.Op.combine(total, c.input(rank, i))
	}
	if c.Op == avg {
		return float64(total) / float64(o.to-o.from)
	}
	return float64(total)
}

func differences(got, tile []byte, size int) (n int) {
	for ; len(got) > 0; got = got[min(len(tile), len(got)):] {
		part := got[:min(len(tile), len(got))]
		if bytes.Equal(part, tile[:len(part)]) {
			continue
		}
		for at := 0; at < len(part); at += size {
			if !bytes.Equal(part[at:at+size], tile[at:at+size]) {
				n++
			}
		}
	}
	return n
}

var poisonTile = bytes.Repeat([]byte{0x7f}, TileBytes)

// Poison fills an output with values that no case produces.
func Poison(output []byte) { race.Fill(output, poisonTile) }
