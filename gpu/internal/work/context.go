package work

import (
	"context"
	"sync"
)

// UntilClosed is a task's context, which also ends when its station is shut. Only a wait that
// sleeps needs the channel, so that is made on demand.
type UntilClosed struct {
	context.Context
	station *Station

	made  sync.Once
	done  chan struct{}
	stops []func() bool
}

// Err implements [context.Context].
func (c *UntilClosed) Err() error {
	if c.station.Closed() {
		return ErrClosed
	}
	return c.Context.Err()
}

// Done implements [context.Context].
func (c *UntilClosed) Done() <-chan struct{} {
	c.made.Do(func() {
		done := make(chan struct{})
		end := sync.OnceFunc(func() { close(done) })
		c.done, c.stops = done, []func() bool{context.AfterFunc(c.Context, end), context.AfterFunc(c.station.opened, end)}
	})
	return c.done
}

func (c *UntilClosed) release() {
	c.made.Do(func() {})
	for _, stop := range c.stops {
		stop()
	}
}
