// Package fault defines the errors that the library's calls return.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// The kinds of error. Package runtime exports and documents them.
var (
	ErrMismatch   = errors.New("ranks disagree")
	ErrPeerFailed = errors.New("a rank failed")
	ErrCancelled  = errors.New("cancelled")
	ErrClosed     = errors.New("closed")
	ErrArgument   = errors.New("bad argument")
	ErrDeadlock   = errors.New("deadlock")
)

// ErrNilContext is the cause of refusing a call that was given no context.
var ErrNilContext = errors.New("the context is nil")

// Kinds lists the kinds in the order by which they are numbered on the wire.
var Kinds = []error{ErrMismatch, ErrPeerFailed, ErrCancelled, ErrClosed, ErrArgument, ErrDeadlock}

// Error is a failed call.
type Error struct {
	Kind   error  // one of the kinds; errors.Is matches it
	Call   string // the call that failed, such as "Allreduce"
	Ranks  []int  // the world ranks at fault, ascending
	Detail string // what happened, with the ranks and values
	Cause  error  // the underlying error, or nil; errors.Is matches it too

	also error
	// agent names the rank that Detail is about, where Detail leaves that out.
	agent string
}

// New returns an error whose detail is formatted as by fmt.Sprintf.
func New(kind error, call string, ranks []int, format string, args ...any) *Error {
	return &Error{Kind: kind, Call: call, Ranks: Sorted(ranks), Detail: fmt.Sprintf(format, args...)}
}

// GaveUp returns the error of a rank whose context ended while it awaited others.
func GaveUp(call string, rank int, awaited []int, cause error) *Error {
	e := New(ErrCancelled, call, awaited, "gave up").Because(cause)
	if len(awaited) > 0 {
		e.Detail += " waiting for " + Ranks(awaited)
	}
	e.agent = Ranks([]int{rank}) + " "
	return e
}

// BadArgument returns the error of a call that cannot work on a rank.
func BadArgument(call string, rank int, format string, args ...any) *Error {
	return New(ErrArgument, call, []int{rank}, "rank %d: %s", rank, fmt.Sprintf(format, args...))
}

// Refused is BadArgument for a reason that is an error itself.
func Refused(call string, rank int, cause error) *Error {
	return New(ErrArgument, call, []int{rank}, "bad argument on rank %d", rank).Because(cause)
}

// Full returns the error of a send to a rank that holds all that it may.
func Full(call string, rank, limit int) *Error {
	return New(ErrArgument, call, []int{rank}, "rank %d has reached its limit of %s of messages that it cannot take yet: "+
		"receive or handle some before sending more, or raise TUTTI_QUEUE_LIMIT", rank, humanize.IBytes(uint64(limit)))
}

// AsError keeps a nil pointer from becoming an error that is not nil.
func AsError(err *Error) error {
	if err == nil {
		return nil
	}
	return err
}

// DetailElsewhere returns Detail as another rank should read it.
func (e *Error) DetailElsewhere() string { return e.agent + e.Detail }

// Because sets the cause.
func (e *Error) Because(cause error) *Error {
	e.Cause = cause
	return e
}

// In returns e as the error of another call, which failed in its wake.
func (e *Error) In(call string) *Error {
	if call == e.Call {
		return e
	}
	later := *e
	later.Call, later.Detail, later.agent = call, e.Call+" failed: "+e.Detail, ""
	return &later
}

func (e *Error) Error() string {
	text := "tutti: " + e.Call + ": " + e.Detail
	if e.Cause != nil {
		text += ": " + e.Cause.Error()
	}
	return text
}

// Also returns a copy of e that errors.Is matches with err too.
func (e *Error) Also(err error) *Error {
	both := *e
	both.also = errors.Join(e.also, err)
	return &both
}

// Unwrap returns the kind and the cause.
func (e *Error) Unwrap() []error {
	return slices.DeleteFunc([]error{e.Kind, e.Cause, e.also}, func(err error) bool { return err == nil })
}

// Sorted returns a copy of ranks, ascending and without repeats.
func Sorted(ranks []int) []int {
	return slices.Compact(slices.Sorted(slices.Values(ranks)))
}

// Ranks spells ranks as "rank 2" or "ranks 1, 3", and cuts a long list short.
func Ranks(ranks []int) string {
	const shown = 32
	ranks = Sorted(ranks)
	numbers := make([]string, min(len(ranks), shown))
	for i := range numbers {
		numbers[i] = strconv.Itoa(ranks[i])
	}
	switch list := strings.Join(numbers, ", "); {
	case len(ranks) == 0:
		return "no other rank"
	case len(ranks) == 1:
		return "rank " + list
	case len(ranks) > shown:
		return fmt.Sprintf("ranks %s and %d more", list, len(ranks)-shown)
	default:
		return "ranks " + list
	}
}
