// Package census asks Go's runtime whether a rank has a goroutine that could still act.
// Goroutines inherit their creator's pprof labels, which say whose they are, and their
// stacks say what they are doing. Whatever is not recognised counts as acting.
package census

import (
	"cmp"
	"context"
	"encoding/json"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// State is what a goroutine can do, from least to most.
type State uint8

// The states.
const (
	// Waiting is in one of the library's waits, or runs none of the program's code.
	Waiting State = iota
	// Dependent waits for something that only another goroutine can do, as on a WaitGroup.
	Dependent
	// InHandler is a handler that receives from one channel.
	InHandler
	// Blocked receives from channels, any of which may be a timer's.
	Blocked
	// Acting computes, sleeps or does I/O.
	Acting
)

// Owner identifies a rank among those of all Runs in the process.
type Owner struct {
	Run  string `json:"tutti.run"`
	Rank int    `json:"tutti.rank,string"`
}

// Label marks the calling goroutine, and so all that it starts, as o's. The context that
// it returns has the labels too, for pprof.Do to keep.
func (o Owner) Label(ctx context.Context) context.Context {
	rank := strconv.Itoa(o.Rank) // "rank" is for people, and a program may set it anew
	ctx = pprof.WithLabels(ctx, pprof.Labels("tutti.run", o.Run, "tutti.rank", rank, "rank", rank))
	pprof.SetGoroutineLabels(ctx)
	return ctx
}

// Finding is the goroutine of some set that can do most.
type Finding struct {
	State State
	// Site is its place in the program, if it has one.
	Site string
}

func (f Finding) or(other Finding) Finding {
	if other.State > f.State || other.State == f.State && f.Site == "" {
		return other
	}
	return f
}

// Census is what the process's goroutines were doing at one moment.
type Census struct {
	edition uint64
	ranks   map[Owner]Finding // that of goroutines without labels is under the zero Owner
	// anyone is the finding among all goroutines, a moment later. It is taken only if some wait
	// for others, since the profile does not show whether those have been woken.
	anyone Finding
}

var (
	editions atomic.Uint64
	latest   struct {
		sync.Mutex
		census *Census
	}
)

// Edition counts the censuses that have begun.
func Edition() uint64 { return editions.Load() }

// After returns a census that began after Edition had the given value. Ranks that ask at
// about the same time share one.
func After(edition uint64) *Census {
	latest.Lock()
	defer latest.Unlock()
	if latest.census == nil || latest.census.edition <= edition {
		latest.census = take(editions.Add(1))
	}
	return latest.census
}

func take(edition uint64) *Census {
	c := &Census{edition: edition, ranks: map[Owner]Finding{}}
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
	type kind struct {
		callers string
		ofRank  bool
	}
	known, dependent := map[kind]Finding{}, false
	for record := range strings.SplitSeq(strings.TrimSpace(profile.String()), "\n\n") {
		owner, callers := parseRecord(record)
		k := kind{callers, owner.Run != ""}
		f, ok := known[k]
		if !ok {
			s := stackOf(parseCallers(callers))
			f = Finding{s.state(k.ofRank), s.site()}
			known[k] = f
		}
		if !k.ofRank {
			owner = Owner{}
		}
		c.ranks[owner] = c.ranks[owner].or(f)
		dependent = dependent || f.State == Dependent || f.State == InHandler
	}
	if dependent {
		c.anyone = takeTracebacks().finding()
	}
	return c
}

// parseRecord reads "COUNT @ CALLERS", and a line of labels that may follow.
func parseRecord(record string) (owner Owner, callers string) {
	_, record, _ = strings.Cut(record, " @ ")
	callers, record, _ = strings.Cut(record, "\n")
	if labels, ok := strings.CutPrefix(record, "# labels: "); ok && json.NewDecoder(strings.NewReader(labels)).Decode(&owner) != nil {
		owner = Owner{}
	}
	return owner, callers
}

func parseCallers(text string) (callers []uintptr) {
	for field := range strings.FieldsSeq(text) {
		if pc, err := strconv.ParseUint(field, 0, 64); err == nil {
			callers = append(callers, uintptr(pc))
		}
	}
	return callers
}

// Of returns the finding among a rank's own goroutines.
func (c *Census) Of(o Owner) Finding { return c.ranks[o] }

// Could returns the finding among all goroutines that could act for a rank: its own, and
// those of no rank, which may have been handed its communicator. A Dependent one may be
// waiting for any goroutine, so then all count.
func (c *Census) Could(o Owner) Finding {
	f := c.ranks[o].or(c.ranks[Owner{}])
	if (f.State == Dependent || f.State == InHandler) && c.anyone.State >= Blocked {
		return Finding{c.anyone.State, cmp.Or(c.anyone.Site, f.Site)}
	}
	return f
}
