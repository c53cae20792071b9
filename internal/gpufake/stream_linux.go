package gpufake

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"

	"github.com/tutti/tutti/internal/cuda"
)

// stream is the channel that its latest work closes.
type stream struct{ tail <-chan struct{} }

var nothing = func() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func (c *context) queue(s cuda.Stream, work func()) error {
	defer c.lock()()
	before, done := c.streams[s].tail, make(chan struct{})
	c.streams[s].tail = done
	go func() {
		defer close(done)
		<-before
		work()
	}()
	return nil
}

func (c *context) tail(s cuda.Stream) <-chan struct{} {
	defer c.lock()()
	return c.streams[s].tail
}

func (c *context) NewStream(bool) (cuda.Stream, error) {
	defer c.lock()()
	s := cuda.Stream(c.next())
	c.streams[s] = &stream{nothing}
	return s, nil
}

func (c *context) DestroyStream(s cuda.Stream) error {
	defer c.lock()()
	delete(c.streams, s)
	return nil
}

// poll gives the goroutines that play the GPU a turn on a busy machine.
func poll(done <-chan struct{}) (bool, error) {
	runtime.Gosched()
	return closed(done), nil
}

func (c *context) Idle(s cuda.Stream) (bool, error) { return poll(c.tail(s)) }

func (c *context) Synchronize(s cuda.Stream) error {
	<-c.tail(s)
	return nil
}

func (c *context) NewEvent() (cuda.Event, error) {
	defer c.lock()()
	e := cuda.Event(c.next())
	c.events[e] = nothing
	return e, nil
}

func (c *context) DestroyEvent(e cuda.Event) error {
	defer c.lock()()
	delete(c.events, e)
	return nil
}

func (c *context) Record(e cuda.Event, s cuda.Stream) error {
	defer c.lock()()
	c.events[e] = c.streams[s].tail
	return nil
}

func (c *context) event(e cuda.Event) <-chan struct{} {
	defer c.lock()()
	return c.events[e]
}

func (c *context) Reached(e cuda.Event) (bool, error) { return poll(c.event(e)) }

func (c *context) Follow(s cuda.Stream, e cuda.Event) error {
	reached := c.event(e)
	return c.queue(s, func() { <-reached })
}

func (c *context) Upload(dst cuda.Pointer, src []byte, s cuda.Stream) error {
	src = bytes.Clone(src) // as the driver does with memory that is not pinned
	return c.queue(s, func() { copy(c.memory(dst, len(src)), src) })
}

func (c *context) Download(dst []byte, src cuda.Pointer, s cuda.Stream) error {
	return c.queue(s, func() { copy(dst, c.memory(src, len(dst))) })
}

func (c *context) Copy(dst, src cuda.Pointer, n int, s cuda.Stream) error {
	return c.queue(s, func() { copy(c.memory(dst, n), c.memory(src, n)) })
}

func (c *context) Zero(dst cuda.Pointer, n int, s cuda.Stream) error {
	return c.queue(s, func() { clear(c.memory(dst, n)) })
}

func (c *context) Compile(ptx, name string) (cuda.Function, error) {
	if !strings.Contains(ptx, ".entry "+name+"(") {
		return 0, fmt.Errorf("the PTX has no kernel %s", name)
	}
	defer c.lock()()
	f := cuda.Function(c.next())
	c.kernels[f] = name
	return f, nil
}

func (c *context) Launch(f cuda.Function, blocks, _ int, parameter []byte, s cuda.Stream) error {
	unlock := c.lock()
	name := c.kernels[f]
	unlock()
	parameter = bytes.Clone(parameter)
	if own := c.Kernels[name]; own != nil {
		return c.queue(s, func() { own(parameter) })
	}
	return c.queue(s, func() { c.runFused(name, blocks, parameter) })
}
