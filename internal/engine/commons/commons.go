// Package commons is what ranks that are goroutines of one Run share outside their
// frames: errors themselves, and what each would otherwise work out for itself.
package commons

import (
	"strconv"
	"sync"
	"sync/atomic"
)

// Commons is safe for concurrent use. The zero value is ready.
type Commons struct {
	mu       sync.Mutex
	name     string
	causes   map[uint64]error
	lastKey  uint64
	meetings map[uint64]*meeting
}

var named atomic.Uint64

// Name tells the Run from all others of the process. A launched process, whose commons is nil,
// has one at a time.
func (c *Commons) Name() string {
	if c == nil {
		return "0"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.name == "" {
		c.name = strconv.FormatUint(named.Add(1), 10)
	}
	return c.name
}

type meeting struct {
	value  any // of the type that all who come ask for
	absent int
}

// Meet returns the one value that the given number of ranks share under a key. The
// first to come makes it, and the last takes it off the books.
func Meet[T any](c *Commons, key uint64, ranks int, create func() T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.meetings[key]
	if m == nil {
		if c.meetings == nil {
			c.meetings = map[uint64]*meeting{}
		}
		m = &meeting{create(), ranks}
		c.meetings[key] = m
	}
	m.absent--
	if m.absent == 0 {
		delete(c.meetings, key)
	}
	return m.value.(T)
}

// Deposit returns a key, never zero, under which other ranks find an error until
// it is withdrawn.
func (c *Commons) Deposit(cause error) (key uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.causes == nil {
		c.causes = map[uint64]error{}
	}
	c.lastKey++
	c.causes[c.lastKey] = cause
	return c.lastKey
}

// Withdraw forgets an error.
func (c *Commons) Withdraw(key uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.causes, key)
}

// Cause returns the error under a key, or nil.
func (c *Commons) Cause(key uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.causes[key]
}
