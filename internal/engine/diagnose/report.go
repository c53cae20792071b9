package diagnose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// Stall says how surely a rank will do nothing more until another rank does.
type Stall uint8

// The stalls, from least to most.
const (
	// Moving may go on by itself.
	Moving Stall = iota
	// Acting is held up in some calls, but has a goroutine that computes, sleeps or does I/O.
	Acting
	// InDoubt is held up, but has a deadline, or a goroutine that may be waiting for a timer.
	InDoubt
	Stalled
)

// Report is what a rank says of itself, to a Search or to the status command.
type Report struct {
	Stall Stall `json:",omitempty"`
	// Reason says what keeps it from being Stalled.
	Reason string `json:",omitempty"`
	// Stamp changes whenever the rank does anything.
	Stamp uint64
	// Latest is the serial of its latest wait, and Age is the least among its waits.
	Latest uint64        `json:",omitempty"`
	Age    time.Duration `json:",omitempty"`
	// Returned says that its function has, and WindingDown that it is ending a failed epoch.
	Returned, WindingDown bool `json:",omitempty"`
	// Anyone says that any rank could set it going, beyond those that its waits name.
	Anyone bool    `json:",omitempty"`
	Waits  []Brief `json:",omitempty"`
	// Unmet describes work that it holds for something which has not happened.
	Unmet string `json:",omitempty"`
	// Handler names the one that is running, if any.
	Handler string `json:",omitempty"`
	// Sent and Arrived count its frames to and from the ranks in question.
	Sent, Arrived uint64 `json:",omitempty"`
}

// Brief is a wait, as people are told of it.
type Brief struct {
	Call, Comm string
	Age        time.Duration
	// For are the ranks that it needs. Any says that one would do, and then none stands for all.
	For []int `json:",omitempty"`
	Any bool  `json:",omitempty"`
	// Closing marks the wait in which a rank that has returned stays for the others.
	Closing bool `json:",omitempty"`
	Particulars
}

// Particulars are what is only worked out for a wait that someone is told of.
type Particulars struct {
	// Site is the program's file and line.
	Site string `json:",omitempty"`
	Tag  string `json:",omitempty"`
	// Unreceived describes messages that nearly match.
	Unreceived string `json:",omitempty"`
}

// briefsLimit keeps a Report within one frame.
const briefsLimit = 8

// AddWait describes one more wait of rank self, one of the given number. particulars is
// called only if there is room for them.
func (r *Report) AddWait(w *Wait, self, ranks int, particulars func() Particulars) {
	b := Brief{Call: w.Call, Comm: wire.Clip(w.Comm.Name, 512), Age: w.Age, Any: w.Kind != OnAll, Closing: w.Closing}
	if b.Any && (w.Kind == OnAnyone || len(w.Comm.Members) == ranks) {
		r.Anyone = true
		b.Any = w.Kind == OnAnyMember || w.Needs == nil
	}
	if !b.Any || len(w.Comm.Members) < ranks && w.Kind == OnAnyMember {
		b.For = fault.Sorted(w.Awaited(self))
	}
	if len(r.Waits) == 0 || w.Age < r.Age {
		r.Age = w.Age
	}
	r.Anyone = r.Anyone || len(b.For) > wire.RanksLimit || len(r.Waits) == briefsLimit
	if len(r.Waits) < briefsLimit {
		b.For, b.Particulars = wire.ClipRanks(b.For), particulars()
		r.Waits = append(r.Waits, b)
	}
}

// Lower makes the stall no surer than the given one.
func (r *Report) Lower(s Stall, reason string) {
	if s < r.Stall {
		r.Stall, r.Reason = s, wire.Clip(reason, 512)
	}
}

// Check implements wire.Checked. A nil Report passes.
func (r *Report) Check(ranks int) (err error) {
	if r == nil {
		return nil
	}
	if r.Stall > Stalled {
		return errors.New("an unknown stall")
	}
	for _, b := range r.Waits {
		err = cmp.Or(err, wire.CheckRanks(b.For, ranks))
	}
	return err
}

// Gone reports whether the rank has returned, and waits for nothing of the program's.
func (r *Report) Gone() bool {
	return r.Returned && !slices.ContainsFunc(r.Waits, func(b Brief) bool { return !b.Closing })
}

func (b *Brief) String() string {
	text := b.Call + " on " + b.Comm
	switch {
	case b.Any && b.For == nil:
		text += " for any rank"
	case b.Any:
		text += " for any of " + fault.Ranks(b.For)
	case b.For != nil:
		text += " for " + fault.Ranks(b.For)
	}
	return text + b.Particulars.String()
}

// String continues a sentence about the wait.
func (p Particulars) String() (text string) {
	if p.Tag != "" {
		text += " with tag " + p.Tag
	}
	if p.Site != "" {
		text += " at " + p.Site
	}
	if p.Unreceived != "" {
		text += " (unreceived: " + p.Unreceived + ")"
	}
	return text
}

// String completes a sentence that begins with the rank.
func (r *Report) String() string {
	var waits []string
	for _, b := range r.Waits {
		if !b.Closing {
			waits = append(waits, b.String())
		}
	}
	switch {
	case r.Gone():
		return "has returned"
	case waits == nil:
		return "waits for no rank"
	default:
		return "waits in " + strings.Join(waits, ", and in ")
	}
}

// Reports are those of some ranks.
type Reports map[int]*Report

// Describe says what the first few of the given ranks are doing.
func (rs Reports) Describe(ranks []int) string {
	const shown = 16
	var lines []string
	for _, rank := range ranks[:min(len(ranks), shown)] {
		lines = append(lines, fmt.Sprintf("rank %d %v", rank, rs[rank]))
		if unmet := rs[rank].Unmet; unmet != "" {
			lines = append(lines, unmet)
		}
	}
	if len(ranks) > shown {
		lines = append(lines, fmt.Sprintf("and so on for %d more", len(ranks)-shown))
	}
	return strings.Join(lines, "; ")
}
