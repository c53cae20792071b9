package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/profile"
	"github.com/tutti/tutti/internal/trace"
)

// Span marks a stretch of the program's own work in the trace that TUTTI_TRACE asks for,
// until end is called:
//
//	defer runtime.Span(ctx, "assemble")()
//
// ctx derives from one that [Run], an epoch or a handler was given. With any other, or
// without a trace, Span does nothing.
func Span(ctx context.Context, name string) (end func()) {
	return progress.ObserverOf(ctx).Bracket("program", name, "")
}

// observation is the profile and the trace of the ranks in this process.
type observation struct {
	*config
	origin   time.Time
	trace    *trace.File         // or nil
	part     string              // the path of a process's own trace, if that has one
	profiles []*profile.Recorder // in the order of the calls of observer
}

func traceError(err error) error {
	if err != nil {
		return fmt.Errorf("TUTTI_TRACE: %w", err)
	}
	return nil
}

// observeGoroutines starts the observation of all ranks.
func observeGoroutines(c *config) (o *observation, err error) {
	if o = (&observation{config: c, origin: time.Now()}); c.tracePath != "" {
		o.trace, err = trace.Create(c.tracePath, 0)
	}
	return o, traceError(err)
}

// observeProcess starts that of one. It has a file of its own until the Run has ended well.
func observeProcess(c *config, rank int) (o *observation, err error) {
	if o = (&observation{config: c, origin: time.Now()}); c.tracePath == "" {
		return o, nil
	}
	o.part = fmt.Sprintf("%s.rank%d", c.tracePath, rank)
	if o.trace, err = trace.Create(o.part, rank); err != nil && rank > 0 { // only rank 0's host need have the folder
		o.part = ""
		o.trace, err = trace.CreateUnnamed(rank)
	}
	return o, traceError(err)
}

// observer returns that of a rank, or nil if there is nothing to record.
func (o *observation) observer(rank, ranks int) *observe.Observer {
	var calls *profile.Recorder
	var spans *trace.Recorder
	if o.profile {
		calls = profile.New(ranks)
		o.profiles = append(o.profiles, calls)
	}
	if o.trace != nil {
		spans = o.trace.Recorder(rank)
	}
	if calls == nil && spans == nil {
		return nil
	}
	return observe.New(rank, o.origin, calls, spans)
}

// finish closes the trace, and prints the profile unless gather has. complete says that this
// process has all the ranks.
func (o *observation) finish(complete bool) error {
	if len(o.profiles) > 0 {
		var summary profile.Summary
		for _, p := range o.profiles {
			summary.Add(p.Report())
		}
		printProfile(&summary, complete)
	}
	if o.trace == nil {
		return nil
	}
	return traceError(o.trace.Close())
}

func printProfile(s *profile.Summary, complete bool) {
	text := s.Calls()
	if complete {
		text += s.Causes()
	}
	fmt.Fprint(os.Stderr, text)
}

// These are the tags of what processes send rank 0.
const (
	profileTag = iota
	traceTag
)

// gather has rank 0 print the profile of all processes, and write their trace.
func (o *observation) gather(ctx context.Context, c *Comm) error {
	if err := o.gatherProfile(ctx, c); err != nil || o.trace == nil {
		return err
	}
	if err := o.gatherTrace(ctx, c); err != nil {
		return traceError(err)
	}
	if err := c.core().Barrier(ctx, engine.RunLabel); err != nil {
		return err
	}
	err := o.trace.Close()
	if o.trace = nil; o.part != "" {
		err = errors.Join(err, os.Remove(o.part))
	}
	return traceError(err)
}

func (o *observation) gatherProfile(ctx context.Context, c *Comm) error {
	if !o.profile {
		return nil
	}
	report := o.profiles[0].Report()
	if c.Rank() > 0 {
		return SendValue(ctx, c, 0, profileTag, report)
	}
	var summary profile.Summary
	summary.Add(report)
	for rank := 1; rank < c.Size(); rank++ {
		report, _, err := RecvValue[profile.Report](ctx, c, rank, profileTag)
		if err != nil {
			return err
		}
		summary.Add(report)
	}
	o.profiles = nil
	printProfile(&summary, true)
	return nil
}

// tracePiece is how much of a trace travels at a time. A shorter piece is a rank's last.
const tracePiece = 1 << 20

func (o *observation) gatherTrace(ctx context.Context, c *Comm) (err error) {
	own, err := o.trace.Events()
	if err != nil {
		return err
	}
	piece := make([]byte, tracePiece)
	if c.Rank() > 0 {
		for n := len(piece); n == len(piece) && err == nil; {
			if n, err = own.Read(piece); err == nil || err == io.EOF { //nolint:errorlint // never wrapped
				err = Send(ctx, c, 0, traceTag, piece[:n])
			}
		}
		return err
	}
	all, err := trace.Create(o.tracePath, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(all, own)
	for rank := 1; rank < c.Size(); rank++ {
		for status := (Status{Count: len(piece)}); status.Count == len(piece) && err == nil; {
			if status, err = Recv(ctx, c, rank, traceTag, piece); err == nil {
				_, err = all.Write(piece[:status.Count])
			}
		}
	}
	return errors.Join(err, all.Close())
}
