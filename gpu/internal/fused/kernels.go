// Package fused runs the library's one GPU kernel, which reads any number of
// inputs, combines them and writes any number of outputs in a single pass.
package fused

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"

	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/kernel"
)

//go:generate ./generate.sh

//go:embed kernels.ptx.gz
var compressed []byte

const entryMark = ".visible .entry "

// sources returns the text before the first kernel, and each kernel's by name.
var sources = sync.OnceValues(func() (string, map[Kernel]string) {
	var text []byte
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		text, err = io.ReadAll(reader)
	}
	if err != nil {
		panic("tutti: the embedded GPU kernels are damaged: " + err.Error())
	}
	parts, entries := strings.Split(string(text), entryMark), map[Kernel]string{}
	for _, entry := range parts[1:] {
		name, _, _ := strings.Cut(entry, "(")
		entries[Kernel(name)] = entry
	}
	return parts[0], entries
})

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

// Compiled holds the kernels of one context. The driver compiles each on its
// first use, since all of them would take seconds.
type Compiled struct {
	Context cuda.Context

	mu        sync.Mutex
	functions map[Kernel]cuda.Function
}

func (c *Compiled) function(k Kernel) (cuda.Function, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f, ok := c.functions[k]; ok {
		return f, nil
	}
	header, entries := sources()
	f, err := c.Context.Compile(header+entryMark+entries[k], string(k))
	if err != nil {
		return 0, fmt.Errorf("compile kernel %s, which needs compute capability 7.0 or later: %w", k, err)
	}
	if c.functions == nil {
		c.functions = map[Kernel]cuda.Function{}
	}
	c.functions[k] = f
	return f, nil
}
