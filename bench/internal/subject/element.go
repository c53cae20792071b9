package subject

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/kernel"
)

// Type is an element type.
type Type struct {
	// Names begins with nccl-tests' name.
	Names []string
	Size  int
	// Standard marks the types that nccl-tests means by "all".
	Standard bool

	mpi string // the handle's name, if MPI has the type
	// Whole numbers of magnitude below exact are held exactly.
	exact           int64
	signed, integer bool
	typed           binder
}

// typed[T] has a method for each piece of work that needs the element type. A
// contender that needs another adds it, and asserts an interface of its own.
type typed[T any] struct{ convert func(float64) T }

// binder is typed[T] for any T.
type binder interface {
	put(element []byte, value float64)
	sumSize() int
	onSlices(e *Env, c *Case, dst, src []byte, opts []collective.Option) func() error
	onHandler(e *Env, c *Case, b Buffers, opts []collective.Option) (*Trial, error)
	onStrided(e *Env, c *Case, b *spread, opts []collective.Option) (*Trial, error)
}

// view returns the elements that lie in b.
func view[T any](b []byte) []T {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/sizeOf[T]())
}

// bytesOf is the reverse of view.
func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*sizeOf[T]())
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

func (t typed[T]) put(element []byte, value float64) { view[T](element)[0] = t.convert(value) }

func (typed[T]) sumSize() int {
	k, _ := kernel.For(reflect.TypeFor[T](), kernel.Sum) // every Type has one
	return k.AccSize
}

// SumSize returns the size of a partial sum.
func (t *Type) SumSize() int { return t.typed.sumSize() }

func integer[T int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64](name, mpi string) *Type {
	size := sizeOf[T]()
	return &Type{
		Names: []string{name}, Size: size, Standard: size != 2, mpi: mpi, exact: 1<<min(8*size-1, 20) - 1,
		signed: ^T(0) < 0, integer: true, typed: typed[T]{func(v float64) T { return T(int64(v)) }},
	}
}

func float[T any](mpi string, exact int64, convert func(float64) T, names ...string) *Type {
	return &Type{Names: names, Size: sizeOf[T](), Standard: true, mpi: mpi, exact: exact, signed: true, typed: typed[T]{convert}}
}

// Types lists the element types.
var Types = []*Type{
	integer[int8]("int8", "MPI_INT8_T"),
	integer[uint8]("uint8", "MPI_UINT8_T"),
	integer[int16]("int16", "MPI_INT16_T"),
	integer[uint16]("uint16", "MPI_UINT16_T"),
	integer[int32]("int32", "MPI_INT32_T"),
	integer[uint32]("uint32", "MPI_UINT32_T"),
	integer[int64]("int64", "MPI_INT64_T"),
	integer[uint64]("uint64", "MPI_UINT64_T"),
	float("", 2048, func(v float64) datahandler.Float16 { return datahandler.NewFloat16(float32(v)) }, "half", "float16", "fp16", "f16"),
	float("MPI_FLOAT", 1<<20, func(v float64) float32 { return float32(v) }, "float", "float32", "fp32", "f32"),
	float("MPI_DOUBLE", 1<<20, func(v float64) float64 { return v }, "double", "float64", "fp64", "f64"),
	float("", 256, func(v float64) datahandler.BFloat16 { return datahandler.NewBFloat16(float32(v)) }, "bfloat16", "bf16"),
}

// FindType returns the element type of a name.
func FindType(name string) (*Type, error) {
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "f8") || strings.HasPrefix(lower, "fp8") {
		return nil, fmt.Errorf("%s cannot be timed: tutti has no 8-bit floats", name)
	}
	return Pick("type", name, Types, func(t *Type) []string { return t.Names })
}

// Op is a reduction.
type Op struct {
	Name string
	// Bitwise ops take integers only, and are not among nccl-tests' "all".
	Bitwise bool

	op      collective.Op
	mpi     string // the handle's name, if MPI has the op
	combine func(a, b int64) int64
}

func add(a, b int64) int64 { return a + b }

var (
	sum  = &Op{Name: "sum", op: collective.Sum, mpi: "MPI_SUM", combine: add}
	prod = &Op{Name: "prod", op: collective.Prod, mpi: "MPI_PROD", combine: func(a, b int64) int64 { return a * b }}
	avg  = &Op{Name: "avg", op: collective.Avg, combine: add}
)

// Ops lists the reductions, the default first.
var Ops = []*Op{
	sum,
	prod,
	{Name: "max", op: collective.Max, mpi: "MPI_MAX", combine: func(a, b int64) int64 { return max(a, b) }},
	{Name: "min", op: collective.Min, mpi: "MPI_MIN", combine: func(a, b int64) int64 { return min(a, b) }},
	avg,
	{Name: "and", Bitwise: true, op: collective.And, mpi: "MPI_BAND", combine: func(a, b int64) int64 { return a & b }},
	{Name: "or", Bitwise: true, op: collective.Or, mpi: "MPI_BOR", combine: func(a, b int64) int64 { return a | b }},
	{Name: "xor", Bitwise: true, op: collective.Xor, mpi: "MPI_BXOR", combine: func(a, b int64) int64 { return a ^ b }},
}

// FindOp returns the reduction of a name.
func FindOp(name string) (*Op, error) {
	return Pick("op", name, Ops, func(o *Op) []string { return []string{o.Name} })
}

// Takes reports whether the op has a meaning for the type.
func (o *Op) Takes(t *Type) bool { return t.integer || !o.Bitwise }
