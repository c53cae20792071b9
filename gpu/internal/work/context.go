package work

import (
	"context"
	"sync"
	"sync/atomic"
)

// UntilClosed is a task's context, which also ends when its station is shut. Only a wait that
// sleeps needs the channel, so that is made on demand.
type UntilClosed struct {
	context.Context
	station *Station

	made   sync.Once
	either atomic.Pointer[either]
}

// either ends with the program's context or with the station.
type either struct {
	context.Context
	cancel context.CancelFunc
	stop   func() bool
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
		ctx, cancel := context.WithCancel(c.Context)
		c.either.Store(&either{ctx, cancel, context.AfterFunc(c.station.opened, cancel)})
	})
	return c.either.Load().Done()
}

// Value lets package context follow the channel without a goroutine, which would count as one
// of the program's that could end a deadlock.
func (c *UntilClosed) Value(key any) any {
	if e := c.either.Load(); e != nil {
		return e.Value(key)
	}
	return c.Context.Value(key)
}

// release follows the last use.
func (c *UntilClosed) release() {
	if e := c.either.Load(); e != nil {
		e.stop()
		e.cancel()
	}
}
