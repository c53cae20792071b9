package runtime

import (
	"errors"
	"unsafe"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/request"
)

// Request is a background function, or a non-blocking send or receive. [Run]
// waits for every request, and returns the errors that no Wait or Test has.
type Request engine.Request

// Wait returns the request's error once it has ended. In a handler it refuses to
// wait for a receive or a background function.
func (r *Request) Wait() error { return (*engine.Request)(r).Wait() }

// Test makes progress, and never waits. Once the request has ended, it returns true
// and what Wait would.
func (r *Request) Test() (done bool, err error) { return (*engine.Request)(r).Test() }

// Done returns a channel, for a select, that is closed when the request has ended.
// It makes progress too, so a loop that polls should call it each time.
func (r *Request) Done() <-chan struct{} { return (*engine.Request)(r).Done() }

// Cancel withdraws a send or receive, or ends a background function's context, and
// never waits. Whatever the request ends with is then no error of [Run]'s. Wait tells
// whether it was in time, by an [ErrCancelled], and when its buffer is free.
func (r *Request) Cancel() { (*engine.Request)(r).Cancel() }

// Status waits for a receive to end, and describes its message. In a handler it
// fails a receive that has not ended instead.
func (r *Request) Status() Status { return Status((*engine.Request)(r).Status()) }

// WaitAll waits for every request that is not nil, and returns their errors, joined.
func WaitAll(requests ...*Request) (err error) {
	for _, r := range requests {
		if r == nil {
			continue
		}
		if failure := r.Wait(); failure != nil {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// WaitAny waits until a request has ended, and returns its index and its error. Of
// several it takes the one that ended first. It skips nil entries, so set the one at
// index to nil before the next call. index is -1 if all are nil, or if it cannot wait.
func WaitAny(requests ...*Request) (index int, err error) {
	// The two types of request differ only in their names.
	return request.WaitAny(*(*[]*engine.Request)(unsafe.Pointer(&requests)))
}
