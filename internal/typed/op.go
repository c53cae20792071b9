// Package typed is where element types stop: it checks the arguments of generic
// calls and turns them into the engine's untyped ones.
package typed

import (
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/kernel"
)

// Op is the underlying type of collective.Op.
type Op struct {
	code     kernel.Op
	combiner engine.Combiner
}

// Builtin returns one of the kernels' ops.
func Builtin(code kernel.Op) Op { return Op{code: code} }

// Func returns the op of a program's function.
func Func[T any](combine func(left, right T) T) Op {
	if combine == nil {
		return Op{}
	}
	return Op{plan.Custom, function[T](combine)}
}

// Code returns the op as the engine numbers it.
func (op Op) Code() kernel.Op { return op.code }

// Name returns the op's name in Go.
func (op Op) Name() string {
	if op.code == plan.Custom {
		return "Func"
	}
	return op.code.String()
}

// function fits in an interface without an allocation.
type function[T any] func(left, right T) T

func (f function[T]) Combine(out, echo, left, right unsafe.Pointer, n int) {
	outs, echoes, rights := slice[T](out, n), slice[T](echo, n), slice[T](right, n)
	for i, l := range slice[T](left, n) {
		result := f(l, rights[i])
		outs[i], echoes[i] = result, result
	}
}

// slice gives the engine's memory its type back.
func slice[T any](at unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(at), n) }

// Option is the underlying type of collective.Option. The zero value has no effect.
type Option struct {
	algorithm schedule.Algorithm
	key       uint64
	setsKey   bool
	counts    *[]int
}

// Using returns the option that names an algorithm.
func Using(a schedule.Algorithm) Option { return Option{algorithm: a} }

// Key returns the option that tells asynchronous reductions apart.
func Key(n uint64) Option { return Option{key: n, setsKey: true} }

// Counts returns the option that gives an uneven collective its receivers' counts.
func Counts(counts []int) Option { return Option{counts: &counts} }

// CountsOf returns the counts that options set, if any. Later ones win.
func CountsOf[O Options](opts []O) (counts []int, ok bool) {
	for i := range opts {
		if o := Option(opts[i]); o.counts != nil {
			counts, ok = *o.counts, true
		}
	}
	return counts, ok
}

// Options is any type built on Option.
type Options interface {
	~struct {
		algorithm schedule.Algorithm
		key       uint64
		setsKey   bool
		counts    *[]int
	}
}

// Merge returns the algorithm and key that options set. Later ones win.
func Merge[O Options](opts []O) (a schedule.Algorithm, key uint64) {
	for i := range opts {
		o := Option(opts[i])
		if o.algorithm != nil {
			a = o.algorithm
		}
		if o.setsKey {
			key = o.key
		}
	}
	return a, key
}
