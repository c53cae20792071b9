// Package handlertest checks that a handler behaves as collectives expect.
package handlertest

import (
	"fmt"
	"reflect"

	"github.com/tutti/tutti/datahandler"
)

// Check tests h, the views that Split makes of it, and their Run, Pack and Unpack
// if they have them. It returns the first fault it finds, a panic included.
//
// It overwrites h with value(0), value(1) and so on, which should differ from one
// another as far as T allows. A few dozen elements, in several runs, are enough.
func Check[T comparable](h datahandler.Handler[T], value func(i int) T) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%T panicked: %v", h, r)
		}
	}()
	c := checker[T]{root: h, model: make([]T, h.Len()), value: value}
	for i := range c.model {
		c.model[i] = c.fresh()
		h.Set(i, c.model[i])
	}
	if err := c.view(h, c.model, splitDepth); err != nil {
		return fmt.Errorf("%T: %w", h, err)
	}
	return nil
}

// splitDepth covers views of views, which must add up their offsets.
const splitDepth = 2

// checker mirrors every write in a plain slice. Each method takes a view of root,
// and the part of model that it should present.
type checker[T comparable] struct {
	root  datahandler.Handler[T]
	model []T
	value func(int) T
	used  int
}

func (c *checker[T]) fresh() T {
	c.used++
	return c.value(c.used - 1)
}

func (c *checker[T]) view(h datahandler.Handler[T], want []T, depth int) error {
	if h.Len() != len(want) {
		return fmt.Errorf("the length is %d, not %d", h.Len(), len(want))
	}
	if err := compare("At", h.At, want, 0); err != nil {
		return err
	}
	for _, check := range []func(datahandler.Handler[T], []T) error{c.set, c.runs, c.packer} {
		if err := check(h, want); err != nil {
			return err
		}
	}
	if depth == 0 {
		return nil
	}
	for _, r := range ranges(len(want)) {
		part := h.Split(r[0], r[1])
		if reflect.TypeOf(part) != reflect.TypeOf(h) {
			return fmt.Errorf("Split(%d, %d) returns a %T", r[0], r[1], part)
		}
		if err := c.view(part, want[r[0]:r[1]], depth-1); err != nil {
			return fmt.Errorf("in Split(%d, %d): %w", r[0], r[1], err)
		}
	}
	return nil
}

// ranges returns the whole, empty, single and uneven ranges of n elements.
func ranges(n int) [][2]int {
	return [][2]int{{0, n}, {0, 0}, {n, n}, {0, n / 2}, {n / 3, n}, {n / 4, n - n/3}, {n / 2, min(n/2+1, n)}, {min(1, n), n}}
}

func compare[T comparable](what string, got func(int) T, want []T, first int) error {
	for i, w := range want {
		if g := got(i); g != w {
			return fmt.Errorf("%s gives %v for element %d, not %v", what, g, first+i, w)
		}
	}
	return nil
}

// written checks that the writes reached the original, and nothing else changed.
func (c *checker[T]) written(how string) error {
	return compare("after writing through "+how+", the original", c.root.At, c.model, 0)
}

func (c *checker[T]) set(h datahandler.Handler[T], want []T) error {
	for i := range want {
		want[i] = c.fresh()
		h.Set(i, want[i])
	}
	return c.written("Set")
}

func (c *checker[T]) runs(h datahandler.Handler[T], want []T) error {
	runs, ok := h.(datahandler.Runs[T])
	if !ok {
		return nil
	}
	for i := range want {
		run := runs.Run(i)
		if run == nil {
			continue
		}
		if len(run) == 0 || len(run) > len(want)-i {
			return fmt.Errorf("Run(%d) has %d elements, of %d that remain", i, len(run), len(want)-i)
		}
		// Runs of neighbouring elements overlap, so their ends test all of them.
		for _, j := range []int{0, len(run) / 2, len(run) - 1} {
			if run[j] != want[i+j] {
				return fmt.Errorf("Run(%d) gives %v for element %d, not %v", i, run[j], i+j, want[i+j])
			}
		}
		want[i] = c.fresh()
		run[0] = want[i]
	}
	return c.written("Run")
}

func (c *checker[T]) packer(h datahandler.Handler[T], want []T) error {
	packer, ok := h.(datahandler.Packer[T])
	if !ok {
		return nil
	}
	for _, r := range ranges(len(want)) {
		part, buf := want[r[0]:r[1]], make([]T, r[1]-r[0])
		packer.Pack(buf, r[0])
		if err := compare("Pack", func(i int) T { return buf[i] }, part, r[0]); err != nil {
			return err
		}
		for i := range buf {
			buf[i] = c.fresh()
		}
		copy(part, buf)
		packer.Unpack(r[0], buf)
		clear(buf) // the library reuses it
		if err := c.written("Unpack"); err != nil {
			return err
		}
	}
	return nil
}
