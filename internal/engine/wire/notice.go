package wire

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
)

// These limits keep any frame of JSON within one payload.
const (
	textLimit = 8 << 10
	// RanksLimit is the most ranks that one list names.
	RanksLimit = 1024
)

// Clip cuts a text short.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return text[:limit] + "..."
	}
	return text
}

// ClipRanks cuts a list short.
func ClipRanks(ranks []int) []int { return ranks[:min(len(ranks), RanksLimit)] }

// Encode returns the JSON of a value that is made of numbers and strings, which
// always encode.
func Encode(v any) []byte {
	payload, _ := json.Marshal(v)
	return payload
}

// Checked is a payload that can tell whether a rank of a job could have sent it.
type Checked interface {
	Check(ranks int) error
}

// Decode refuses what no rank of a job of the given size sends.
func Decode[T Checked](payload []byte, ranks int) (v T, err error) {
	if err := json.Unmarshal(payload, &v); err != nil {
		return v, err
	}
	return v, v.Check(ranks)
}

// CheckRanks refuses ranks outside a job of the given size.
func CheckRanks(list []int, ranks int) error {
	if slices.ContainsFunc(list, func(rank int) bool { return rank < 0 || rank >= ranks }) {
		return errors.New("a rank outside the job")
	}
	return nil
}

// Notice tells of a failure.
type Notice struct {
	Failure *Failure
	// Shared says that all members of a failed epoch are being told or, of a failed
	// communicator, that it is a stream, whose epoch reports for it.
	Shared  bool    `json:",omitempty"`
	Lineage Lineage `json:",omitempty"`
}

// Check implements Checked.
func (n Notice) Check(ranks int) error {
	if n.Failure == nil {
		return errors.New("a failure without its error")
	}
	return n.Failure.Check(ranks)
}

// Failure is a fault.Error on its way to another rank.
type Failure struct {
	Kind         int
	Call, Detail string
	Ranks        []int
	Cause        string `json:",omitempty"`
	// Known is one more than the cause's index in contextErrors, or zero.
	Known int `json:",omitempty"`
	// Deadlock says that the error is one, or follows from one.
	Deadlock bool `json:",omitempty"`
	// Key finds the cause itself among goroutine ranks.
	Key uint64 `json:",omitempty"`
	// Shutdown says that the sender knows of a shutdown, from which the error may follow.
	Shutdown bool `json:",omitempty"`
}

// contextErrors are the causes that keep their identity between processes.
var contextErrors = []error{context.Canceled, context.DeadlineExceeded}

// Check implements Checked. A nil Failure passes.
func (f *Failure) Check(ranks int) error {
	if f == nil {
		return nil
	}
	if f.Kind < 0 || f.Kind >= len(fault.Kinds) || f.Known < 0 || f.Known > len(contextErrors) {
		return errors.New("an unknown kind of error")
	}
	return CheckRanks(f.Ranks, ranks)
}

// Errors carries one rank's errors to others, and theirs to it.
type Errors struct {
	commons   *commons.Commons // nil between processes, where a cause travels as text
	deposited fifo.Recent[uint64]

	program  context.Context // or nil
	shutdown atomic.Bool     // another rank has told of one
}

// Begin starts a Run. The program asks for a shutdown by ending ctx.
func (e *Errors) Begin(ctx context.Context) {
	e.program = ctx
	e.shutdown.Store(false)
}

// HeardOfShutdown reports whether an error has come from a rank that knew of a shutdown. A
// signal reaches ranks one by one, and such an error may overtake it. It needs no lock.
func (e *Errors) HeardOfShutdown() bool { return e.shutdown.Load() }

// NewErrors takes the commons of goroutine ranks, or nil.
func NewErrors(c *commons.Commons) *Errors { return &Errors{commons: c} }

// Export prepares an error for the way.
func (e *Errors) Export(err *fault.Error) *Failure {
	f := &Failure{
		Kind: slices.Index(fault.Kinds, err.Kind), Ranks: ClipRanks(err.Ranks),
		Call: Clip(err.Call, textLimit/8), Detail: Clip(err.DetailElsewhere(), textLimit),
		Deadlock: errors.Is(err, fault.ErrDeadlock),
		Shutdown: e.HeardOfShutdown() || e.program != nil && e.program.Err() != nil,
	}
	if err.Cause == nil {
		return f
	}
	f.Cause, f.Known = Clip(err.Cause.Error(), textLimit), slices.Index(contextErrors, err.Cause)+1
	if e.commons != nil && f.Known == 0 {
		f.Key = e.commons.Deposit(err.Cause)
		if old, ok := e.deposited.Add(f.Key); ok {
			e.commons.Withdraw(old) // a rank that lags so far gets the text alone
		}
	}
	return f
}

// Import is the inverse of Export, for a Failure that has passed Check.
func (e *Errors) Import(f *Failure) *fault.Error {
	if f.Shutdown {
		e.shutdown.Store(true)
	}
	err := &fault.Error{Kind: fault.Kinds[f.Kind], Call: f.Call, Ranks: f.Ranks, Detail: f.Detail}
	if f.Deadlock {
		err = err.Also(fault.ErrDeadlock)
	}
	if f.Known > 0 {
		return err.Because(contextErrors[f.Known-1])
	}
	if e.commons != nil {
		err.Cause = e.commons.Cause(f.Key)
	}
	if err.Cause == nil && f.Cause != "" {
		err.Cause = errors.New(f.Cause)
	}
	return err
}
