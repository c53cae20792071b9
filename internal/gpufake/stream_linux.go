package gpufake

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"strings"

	"github.com/tutti/tutti/internal/accel"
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

func (c *context) queue(s accel.Stream, work func()) error {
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

func (c *context) tail(s accel.Stream) <-chan struct{} {
	defer c.lock()()
	return c.streams[s].tail
}

func (c *context) NewStream(bool) (accel.Stream, error) {
	defer c.lock()()
	s := accel.Stream(c.next())
	c.streams[s] = &stream{nothing}
	return s, nil
}

func (c *context) DestroyStream(s accel.Stream) error {
	defer c.lock()()
	delete(c.streams, s)
	return nil
}

// poll gives the goroutines that play the GPU a turn on a busy machine.
func poll(done <-chan struct{}) (bool, error) {
	runtime.Gosched()
	return closed(done), nil
}

func (c *context) Idle(s accel.Stream) (bool, error) { return poll(c.tail(s)) }

func (c *context) Synchronize(s accel.Stream) error {
	<-c.tail(s)
	return nil
}

func (c *context) NewEvent() (accel.Event, error) {
	defer c.lock()()
	e := accel.Event(c.next())
	c.events[e] = nothing
	return e, nil
}

func (c *context) NewSharedEvent() (e accel.Event, h accel.Handle, err error) {
	e, err = c.NewEvent()
	defer c.lock()()
	copy(h[:], fmt.Sprint(e))
	c.shared[h] = e
	return e, h, err
}

func (c *context) ImportEvent(h accel.Handle) (accel.Event, error) {
	defer c.lock()()
	e := accel.Event(c.next())
	c.aliases[e] = c.shared[h]
	return e, nil
}

func (c *context) DestroyEvent(e accel.Event) error {
	defer c.lock()()
	delete(c.aliases, e)
	delete(c.events, e)
	return nil
}

func (c *context) Record(e accel.Event, s accel.Stream) error {
	defer c.lock()()
	c.events[e] = c.streams[s].tail
	return nil
}

func (c *context) event(e accel.Event) <-chan struct{} {
	defer c.lock()()
	reached := c.events[cmp.Or(c.aliases[e], e)]
	if reached == nil {
		c.t.Errorf("event %d has been destroyed", e)
		return nothing
	}
	return reached
}

func (c *context) Reached(e accel.Event) (bool, error) { return poll(c.event(e)) }

func (c *context) Follow(s accel.Stream, e accel.Event) error {
	reached := c.event(e)
	return c.queue(s, func() { <-reached })
}

func (c *context) Upload(dst accel.Pointer, src []byte, s accel.Stream) error {
	c.count(&c.moved.Host, len(src))
	src = bytes.Clone(src) // as the driver does with memory that is not pinned
	return c.queue(s, func() { copy(c.memory(dst, len(src)), src) })
}

func (c *context) Download(dst []byte, src accel.Pointer, s accel.Stream) error {
	c.count(&c.moved.Host, len(dst))
	return c.queue(s, func() { copy(dst, c.memory(src, len(dst))) })
}

func (c *context) Copy(dst, src accel.Pointer, n int, s accel.Stream) error {
	return c.queue(s, func() { copy(c.memory(dst, n), c.memory(src, n)) })
}

func (c *context) Zero(dst accel.Pointer, n int, s accel.Stream) error {
	return c.queue(s, func() { clear(c.memory(dst, n)) })
}

func (c *context) Compile(ptx, name string) (accel.Function, error) {
	if !strings.Contains(ptx, ".entry "+name+"(") {
		return 0, fmt.Errorf("the PTX has no kernel %s", name)
	}
	c.synchronize()
	defer c.lock()()
	f := accel.Function(c.next())
	c.kernels[f] = name
	return f, nil
}

func (c *context) Launch(f accel.Function, blocks, _ int, parameter []byte, s accel.Stream) error {
	unlock := c.lock()
	name := c.kernels[f]
	unlock()
	parameter = bytes.Clone(parameter)
	if own := c.Kernels[name]; own != nil {
		return c.queue(s, func() { own(parameter) })
	}
	return c.queue(s, func() { c.runFused(name, blocks, parameter) })
}
