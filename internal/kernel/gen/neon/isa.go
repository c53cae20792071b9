package neon

import (
	"encoding/binary"
	"fmt"
	"log"
	"math/bits"

	"golang.org/x/arch/arm64/arm64asm"
)

// opcode is an instruction on whole vectors, with zeros for its registers and its lanes' size.
// Go's assembler lacks most, so they are written as words.
type opcode uint32

// On integers.
const (
	add    opcode = 0x4e208400
	mul    opcode = 0x4e209c00
	mla    opcode = 0x4e209400
	smax   opcode = 0x4e206400
	smin   opcode = 0x4e206c00
	umax   opcode = 0x6e206400
	umin   opcode = 0x6e206c00
	cmgt   opcode = 0x4e203400
	cmhi   opcode = 0x6e203400
	cmeq   opcode = 0x6e208c00
	urhadd opcode = 0x6e201400
	uzp1   opcode = 0x4e001800
	uzp2   opcode = 0x4e005800
)

// On bits.
const (
	and opcode = 0x4e201c00
	orr opcode = 0x4ea01c00
	eor opcode = 0x6e201c00
	bsl opcode = 0x6e601c00
	bit opcode = 0x6ea01c00
)

// Shifts, whose distance also gives the lanes' size.
const (
	shl  opcode = 0x4f005400
	sshr opcode = 0x4f000400
	usra opcode = 0x6f001400
)

// On floats.
const (
	fadd  opcode = 0x4e20d400
	fmul  opcode = 0x6e20dc00
	fdiv  opcode = 0x6e20fc00
	fmax  opcode = 0x4e20f400
	fmin  opcode = 0x4ea0f400
	fcmeq opcode = 0x4e20e400
	scvtf opcode = 0x4e21d800
)

// Between the lower half of a vector and a whole one of lanes twice as wide.
const (
	shll  opcode = 0x2e213800
	umlal opcode = 0x2e208000
	fcvtl opcode = 0x0e217800
	fcvtn opcode = 0x0e216800
	// upper makes that the upper half.
	upper opcode = 1 << 30
)

// ints sets the bits in a lane, or in the narrower of two.
func (o opcode) ints(size int) opcode { return o | opcode(bits.TrailingZeros(uint(size/8)))<<22 }

func (o opcode) floats(size int) opcode { return o | opcode(size/64)<<22 }

func (o opcode) left(size, by int) opcode { return o | opcode(size+by)<<16 }

func (o opcode) right(size, by int) opcode { return o | opcode(2*size-by)<<16 }

// vector is the number of a register.
type vector uint32

// code collects one function. Its methods return their result in a new register.
type code struct {
	lines []string
	used  uint32 // a bit for each vector
}

func (c *code) line(format string, args ...any) {
	c.lines = append(c.lines, fmt.Sprintf(format, args...))
}

func (c *code) vector() vector {
	x := bits.TrailingZeros32(^c.used)
	if x == 32 {
		log.Fatal("a NEON routine has run out of registers")
	}
	c.used |= 1 << x
	return vector(x)
}

// scoped frees the registers that f takes, but for its result.
func (c *code) scoped(f func() vector) vector {
	before := c.used
	x := f()
	c.used = before | 1<<x
	return x
}

// into runs an instruction that also reads, or keeps part of, its destination x.
func (c *code) into(o opcode, x, a, b vector) vector {
	word := uint32(o) | uint32(b<<16|a<<5|x)
	decoded, err := arm64asm.Decode(binary.LittleEndian.AppendUint32(nil, word))
	if err != nil {
		log.Fatalf("%#x: %v", word, err)
	}
	c.line("WORD $%#08x // %s", word, arm64asm.GNUSyntax(decoded))
	return x
}

func (c *code) do(o opcode, a, b vector) vector { return c.into(o, c.vector(), a, b) }

func (c *code) unary(o opcode, a vector) vector { return c.do(o, a, 0) }

// choose returns yes where mask has ones, and no elsewhere. It overwrites mask.
func (c *code) choose(mask, yes, no vector) vector { return c.into(bsl, mask, yes, no) }

// halves widens both halves of a.
func (c *code) halves(o opcode, a vector) duo { return duo{c.unary(o, a), c.unary(o|upper, a)} }

// splat fills every lane, of the given number of bits, with a value.
func (c *code) splat(value uint64, size int) vector {
	c.line("MOVD $%#x, %s", value, spare)
	return c.spread(size)
}

func (c *code) spread(size int) vector {
	x := c.vector()
	c.line("VDUP %s, V%d.%s", spare, x, map[int]string{16: "H8", 32: "S4", 64: "D2"}[size])
	return x
}

// divisor fills every float lane with the number of inputs.
func (c *code) divisor(size int) vector {
	c.line("MOVD inputs+24(FP), %s", spare)
	return c.unary(scvtf.floats(size), c.spread(size))
}
