package gpufake

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"strings"
	"unsafe"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
)

// goTypes holds, by its name in kernels, a type and its located form.
var goTypes = map[string][2]reflect.Type{
	"int8": pair[int8](), "int16": pair[int16](), "int32": pair[int32](), "int64": pair[int64](),
	"uint8": pair[uint8](), "uint16": pair[uint16](), "uint32": pair[uint32](), "uint64": pair[uint64](),
	"float16": pair[datahandler.Float16](), "bfloat16": pair[datahandler.BFloat16](),
	"float32": pair[float32](), "float64": pair[float64](), "complex64": pair[complex64](), "complex128": pair[complex128](),
}

func pair[T any]() [2]reflect.Type {
	return [2]reflect.Type{reflect.TypeFor[T](), reflect.TypeFor[datahandler.Located[T]]()}
}

// arithmetic is a host kernel, on slices.
type arithmetic struct{ *kernel.Kernel }

func arithmeticOf(opName, typeName string) arithmetic {
	op, t := kernel.Sum, goTypes[typeName][0]
	for op.String() != opName {
		op++
	}
	if op >= kernel.MinLoc {
		t = goTypes[typeName][1]
	}
	k, err := kernel.For(t, op)
	if err != nil {
		panic(err)
	}
	return arithmetic{k}
}

func first(b []byte) unsafe.Pointer { return unsafe.Pointer(&b[0]) }

func (a arithmetic) widen(elements []byte) []byte {
	if a.Widen == nil {
		return bytes.Clone(elements)
	}
	n := len(elements) / a.ElemSize
	partial := make([]byte, n*a.AccSize)
	a.Widen(first(partial), first(elements), n)
	return partial
}

func (a arithmetic) combine(left, right []byte) []byte {
	a.Combine(first(left), first(left), first(left), first(right), len(left)/a.AccSize)
	return left
}

func (a arithmetic) finish(partial []byte, divisor int) []byte {
	if a.Finish == nil {
		return partial
	}
	n := len(partial) / a.AccSize
	elements := make([]byte, n*a.ElemSize)
	a.Finish(first(elements), first(partial), n, divisor)
	return elements
}

// runFused does what the library's kernel does with its parameter.
func (c *context) runFused(name string, blocks int, parameter []byte) {
	var job struct {
		Table                                            uint64
		Steps, Rows, Inputs, Outputs, TileBytes, Divisor uint32
	}
	header, _ := binary.Decode(parameter, binary.NativeEndian, &job)
	width := 2 + job.Inputs + job.Outputs
	table, text := make([]uint64, job.Steps+job.Rows*width), parameter[header:]
	if job.Table != 0 {
		text = c.memory(accel.Pointer(job.Table), 8*len(table))
	}
	if _, err := binary.Decode(text, binary.NativeEndian, table); err != nil {
		c.t.Errorf("the kernel's table: %v", err)
		return
	}
	opName, typeName, _ := strings.Cut(name, "_")
	typeName, widths, _ := strings.Cut(typeName, "_")
	a, block := arithmeticOf(opName, typeName), uint64(0)
	for row := table[job.Steps:]; len(row) > 0; row = row[width:] {
		if row[0] != block || int(row[1])%a.ElemSize != 0 {
			c.t.Errorf("a row of %d bytes for %s begins at block %d, after %d", row[1], name, row[0], block)
		}
		block += (row[1] + uint64(job.TileBytes) - 1) / uint64(job.TileBytes)
		runs := make([][]byte, width-2)
		for i := range runs {
			scale := uint64(1)
			if input := i < int(job.Inputs); input && widths == "narrowing" || !input && widths == "widening" {
				scale = 2
			}
			runs[i] = c.memory(accel.Pointer(scale*row[2+i]), int(scale*row[1]))
		}
		result := runs[0]
		if widths != "narrowing" {
			result = a.evaluate(table[:job.Steps], runs)
		}
		if widths != "widening" {
			result = a.finish(result, int(job.Divisor))
		}
		for _, output := range runs[job.Inputs:] {
			copy(output, result)
		}
	}
	if block != uint64(blocks) {
		c.t.Errorf("%d blocks were launched for %d tiles", blocks, block)
	}
}

func (a arithmetic) evaluate(steps []uint64, inputs [][]byte) []byte {
	var stack [][]byte
	merge := func() {
		n := len(stack) - 2
		stack = append(stack[:n], a.combine(stack[n], stack[n+1]))
	}
	for _, step := range steps {
		leaves := int(step & 0xff)
		for i, input := range inputs[:leaves] {
			if stack = append(stack, a.widen(input)); i%2 == 1 {
				merge()
			}
		}
		for range int(step>>8) + leaves/3 {
			merge()
		}
		inputs = inputs[leaves:]
	}
	return stack[0]
}
