package runtime

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/trace"
)

func writeTrace(path string, ranks [][]byte) error {
	file, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("TUTTI_TRACE: %w", err)
	}
	w := bufio.NewWriter(file)
	return errors.Join(trace.Write(w, ranks), w.Flush(), file.Close())
}

// gatherTrace has rank 0 write all processes' events. Their clocks are lined up
// at a barrier, since hosts' clocks differ by more than that takes.
func gatherTrace(ctx context.Context, c *Comm, recorder *trace.Recorder, path string, began time.Time) error {
	if err := c.core().Barrier(ctx, engine.RunLabel); err != nil {
		return err
	}
	met := time.Now()
	elapsed := []time.Duration{met.Sub(began)}
	if c.Rank() > 0 {
		if _, err := Recv(ctx, c, 0, 0, elapsed); err != nil {
			return err
		}
		if err := Send(ctx, c, 0, 0, recorder.Encode(c.Rank(), met.Add(-elapsed[0]-traceMargin))); err != nil {
			return err
		}
		return c.core().Barrier(ctx, engine.RunLabel)
	}
	events := [][]byte{recorder.Encode(0, began.Add(-traceMargin))}
	for rank := 1; rank < c.Size(); rank++ {
		if err := Send(ctx, c, rank, 0, elapsed); err != nil {
			return err
		}
		status, err := Probe[byte](ctx, c, rank, 0)
		if err != nil {
			return err
		}
		events = append(events, make([]byte, status.Count))
		if _, err := Recv(ctx, c, rank, 0, events[rank]); err != nil {
			return err
		}
	}
	return errors.Join(writeTrace(path, events), c.core().Barrier(ctx, engine.RunLabel))
}

// traceMargin keeps times positive on a rank whose clock is lined up late.
const traceMargin = 10 * time.Millisecond
