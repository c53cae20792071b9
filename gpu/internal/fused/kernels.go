// Package fused runs the library's one GPU kernel, which reads any number of
// inputs, combines them and writes any number of outputs in a single pass.
package fused

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
)

// Kernel is the name of one form of the kernel, such as "Sum_float32".
type Kernel string

var unsigned = map[int]kernel.Type{1: kernel.Uint8, 2: kernel.Uint16, 4: kernel.Uint32, 8: kernel.Uint64}

// For returns the kernel of an op that has a meaning for t.
func For(t reflect.Type, op kernel.Op) Kernel {
	element := kernel.TypeOf(t)
	switch {
	case element == kernel.Located:
		element = kernel.TypeOf(t.Field(0).Type)
	case element == kernel.Complex64 && op != kernel.Prod:
		element = kernel.Float32
	case element == kernel.Complex128 && op != kernel.Prod:
		element = kernel.Float64
	case element <= kernel.Int64 && op != kernel.Min && op != kernel.Max && op != kernel.Avg:
		element = unsigned[int(t.Size())]
	}
	return Kernel(op.String() + "_" + element.String())
}

// Copier returns a kernel that copies its one input, of type t, bit for bit.
func Copier(t reflect.Type) Kernel { return Kernel("Or_" + unsigned[t.Align()].String()) }

// Widener returns a kernel that combines 16-bit floats into float32 partial results, and
// Narrower one that rounds those, after dividing them. The partial results are [Wide].
func Widener(t kernel.Type, op kernel.Op) Kernel {
	return Kernel(op.String() + "_" + t.String() + "_widening")
}

// Narrower is described with [Widener].
func Narrower(t kernel.Type) Kernel { return Kernel("Avg_" + t.String() + "_narrowing") }

// Compiled holds the kernels that one context has needed.
type Compiled struct {
	Driver  accel.Driver
	Context accel.Context

	functions sync.Map // Kernel to accel.Function
}

// Load compiles the kernel of a pass, unless that has been done.
func (c *Compiled) Load(p *Pass) (err error) {
	if p.Empty() {
		return nil
	}
	if f, ok := c.functions.Load(p.kernel); ok {
		p.function = f.(accel.Function)
		return nil
	}
	// No lock is held meanwhile: the driver may wait for calls whose kernels are loaded.
	if p.function, err = c.Context.Compile(c.Driver.Source(string(p.kernel)), string(p.kernel)); err != nil {
		return fmt.Errorf("compile kernel %s: %w", p.kernel, err)
	}
	c.functions.Store(p.kernel, p.function)
	return nil
}
