// Package delayed has programs in which one rank is late at every step, and reads their profiles.
package delayed

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// Program is a rank's function that calls work once in each of so many steps.
type Program func(ctx context.Context, c *runtime.Comm, steps int, work func()) error

// Programs are by name.
var Programs = map[string]Program{
	"allreduce": eachStep(func(ctx context.Context, c *runtime.Comm, work func()) error {
		work()
		return collective.Allreduce(ctx, c, make([]int, 1), []int{1}, collective.Sum)
	}),
	"long-allreduce": eachStep(func(ctx context.Context, c *runtime.Comm, work func()) error {
		work()
		v := make([]float32, 16<<10)
		return collective.Allreduce(ctx, c, v, v, collective.Sum)
	}),
	"chain": eachStep(func(ctx context.Context, c *runtime.Comm, work func()) error {
		before, after := neighbours(c)
		if _, err := runtime.Recv(ctx, c, before, 0, make([]int, 1)); err != nil {
			return err
		}
		work()
		return runtime.Send(ctx, c, after, 0, []int{1})
	}),
	"requests": eachStep(func(ctx context.Context, c *runtime.Comm, work func()) error {
		before, after := neighbours(c)
		if before != runtime.NoRank {
			before = runtime.AnySource
		}
		if _, err := runtime.WaitAny(runtime.StartRecv(ctx, c, before, 0, make([]int, 1))); err != nil {
			return err
		}
		work()
		return runtime.StartSend(ctx, c, after, 0, []int{1}).Wait()
	}),
	"background": eachStep(func(ctx context.Context, c *runtime.Comm, work func()) error {
		work()
		return c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }).Wait()
	}),
	"epoch": eachStep(func(ctx context.Context, c *runtime.Comm, work func()) error {
		return c.Epoch(ctx, func(context.Context) error { work(); return nil })
	}),
	"handler": func(ctx context.Context, c *runtime.Comm, steps int, work func()) error {
		p, err := objgroup.New(ctx, c, "workers", &worker{work})
		return errors.Join(err, eachStep(func(ctx context.Context, c *runtime.Comm, _ func()) error {
			return c.Epoch(ctx, func(ctx context.Context) error {
				return objgroup.Send(ctx, p, (c.Rank()+1)%c.Size(), (*worker).Work, 0)
			})
		})(ctx, c, steps, nil))
	},
}

type worker struct{ work func() }

func (w *worker) Work(context.Context, int) error {
	w.work()
	return nil
}

func eachStep(step func(context.Context, *runtime.Comm, func()) error) Program {
	return func(ctx context.Context, c *runtime.Comm, steps int, work func()) (err error) {
		for ; steps > 0 && err == nil; steps-- {
			err = step(ctx, c, work)
		}
		return err
	}
}

func neighbours(c *runtime.Comm) (before, after int) {
	if before, after = c.Rank()-1, c.Rank()+1; before < 0 {
		before = runtime.NoRank
	}
	if after == c.Size() {
		after = runtime.NoRank
	}
	return before, after
}

// Work returns work that takes the usual time, and on the late rank a delay more.
func Work(c *runtime.Comm, late int, usual, delay time.Duration) func() {
	if c.Rank() == late {
		usual += delay
	}
	return func() { time.Sleep(usual) }
}

// Blame returns a rank's percentage in a printed profile, or -1.
func Blame(profile string, rank int) float64 {
	found := regexp.MustCompile(fmt.Sprintf(`(?m)^rank %d +([\d.]+)%%`, rank)).FindStringSubmatch(profile)
	if found == nil {
		return -1
	}
	percent, _ := strconv.ParseFloat(found[1], 64)
	return percent
}
