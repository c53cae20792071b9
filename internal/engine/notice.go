package engine

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// These limits keep any notice within one frame.
const (
	noticeTextLimit  = 8 << 10
	noticeRanksLimit = 1024
)

// notice is the payload, in JSON, of the control frames that are rare.
type notice struct {
	Run   uint64 `json:",omitempty"` // the sender's count of Runs
	Probe uint64 `json:",omitempty"` // pairs a status with its probe
	// Ranks are the starved ones, or those that the sender of a status awaits.
	Ranks   []int          `json:",omitempty"`
	Failure *exportedError `json:",omitempty"`
	// Shared says that all members of a failed epoch are being told or, of a failed
	// communicator, that it is a stream, whose epoch reports for it.
	Shared bool `json:",omitempty"`

	// Origin is that of the communicator that a probe or a failure is about.
	Origin origin `json:",omitzero"`

	// Collective says that a probe asks about the call in its header. The status
	// then gives the sender's signature for it, and whether it is past it.
	Collective bool   `json:",omitempty"`
	Shape      *shape `json:",omitempty"`
	Count      int    `json:",omitempty"`
	Past       bool   `json:",omitempty"`
	// Refused is how many starts the prober itself had refused before its reduction.
	Refused int `json:",omitempty"`
	// Gone says why the sender of a status will make no more calls.
	Gone string `json:",omitempty"`
	// Lingers says that its handlers or background functions still might.
	Lingers bool `json:",omitempty"`
}

// exportedError is a fault.Error on its way to another rank.
type exportedError struct {
	Kind         int
	Call, Detail string
	Ranks        []int
	Cause        string `json:",omitempty"`
	// CauseKey finds the cause itself in Placement.Causes.
	CauseKey uint64 `json:",omitempty"`
}

// contextErrors are the causes that keep their identity between processes.
var contextErrors = []error{context.Canceled, context.DeadlineExceeded}

func clip(text string, limit int) string {
	if len(text) > limit {
		return text[:limit] + "..."
	}
	return text
}

func clipRanks(ranks []int) []int { return ranks[:min(len(ranks), noticeRanksLimit)] }

func (e *Engine) export(err *fault.Error) *exportedError {
	x := &exportedError{
		Kind: slices.Index(fault.Kinds, err.Kind), Ranks: clipRanks(err.Ranks),
		Call: clip(err.Call, noticeTextLimit/8), Detail: clip(err.Detail, noticeTextLimit),
	}
	if strings.HasPrefix(x.Detail, "gave up") {
		x.Detail = fault.Ranks(e.self()) + " " + x.Detail
	}
	if err.Cause != nil {
		x.Cause = clip(err.Cause.Error(), noticeTextLimit)
		if e.Causes != nil && !slices.Contains(contextErrors, err.Cause) {
			e.probes++
			x.CauseKey = mix(uint64(e.Rank), e.probes)
			e.Causes.Store(x.CauseKey, err.Cause)
			if old, ok := e.causeKeys.add(x.CauseKey); ok {
				e.Causes.Delete(old) // a rank that lags so far gets the text alone
			}
		}
	}
	return x
}

func (e *Engine) imported(x *exportedError) *fault.Error {
	err := &fault.Error{Kind: fault.Kinds[x.Kind], Call: x.Call, Ranks: x.Ranks, Detail: x.Detail}
	if x.Cause == "" {
		return err
	}
	err.Cause = errors.New(x.Cause)
	if i := slices.IndexFunc(contextErrors, func(known error) bool { return known.Error() == x.Cause }); i >= 0 {
		err.Cause = contextErrors[i]
	}
	if e.Causes != nil {
		if cause, ok := e.Causes.Load(x.CauseKey); ok {
			err.Cause, _ = cause.(error)
		}
	}
	return err
}

func (e *Engine) encode(n notice) []byte {
	n.Run, n.Ranks = e.number, clipRanks(n.Ranks)
	payload, _ := json.Marshal(n) // numbers and strings always encode
	return payload
}

// tell sends a notice to world ranks.
func (e *Engine) tell(ranks []int, h transport.Header, n notice) {
	payload := e.encode(n)
	for _, rank := range ranks {
		e.notify(e.peer(rank), h, payload)
	}
}

// parseNotice refuses what no rank of a job of the given size sends.
func parseNotice(kind uint8, payload []byte, size int) (n notice, err error) {
	if kind < kindStarved || kind > kindJobFailed {
		return n, errors.New("an unknown kind")
	}
	if err := json.Unmarshal(payload, &n); err != nil {
		return n, err
	}
	ranks := n.Ranks
	if n.Failure != nil {
		ranks = slices.Concat(ranks, n.Failure.Ranks)
		if n.Failure.Kind < 0 || n.Failure.Kind >= len(fault.Kinds) {
			return n, errors.New("an unknown kind of error")
		}
	} else if kind >= kindCommFailed {
		return n, errors.New("a failure without its error")
	}
	if slices.ContainsFunc(ranks, func(rank int) bool { return rank < 0 || rank >= size }) {
		return n, errors.New("a rank outside the job")
	}
	return n, nil
}

func (e *Engine) onNotice(p *peer, f *transport.Frame) {
	h := f.Header
	n, err := parseNotice(h.Kind, f.Payload, len(e.Hosts))
	if err != nil {
		e.malformed(p, err.Error())
		return
	}
	switch h.Kind {
	case kindStarved:
		e.onStarved(p, n.Ranks)
	case kindProbe:
		e.tell([]int{p.rank}, transport.Header{Kind: kindStatus}, e.status(p, h, n))
	case kindStatus:
		e.onStatus(p, n)
	case kindCommFailed:
		if e.outlived(h.Stream, n.Origin) {
			return
		}
		c := e.comm(h.Stream)
		if c.condemn(e.imported(n.Failure), h.Call); n.Shared {
			delete(e.untold, c)
		}
	case kindRefused:
		e.comm(h.Stream).onRefused(e.imported(n.Failure), h.Call)
	case kindEpochFailed:
		e.epoch(h.Shape).fail(e.imported(n.Failure), n.Shared)
	case kindJobFailed:
		e.announced = true
		e.failJob(e.imported(n.Failure))
	}
}
