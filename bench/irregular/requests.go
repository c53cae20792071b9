package main

import (
	"context"
	"errors"
	"time"

	"github.com/tutti/tutti/bench/internal/mpiloop"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/runtime"
)

func roundTrips(ctx context.Context, c *runtime.Comm) ([]contender, error) {
	out, in, other := []int64{1}, []int64{0}, 1-c.Rank()
	by := func(name string, await func(*runtime.Request)) contender {
		return contender{name: name, per: 1, call: func() (err error) {
			if c.Rank() == 0 {
				err = runtime.Send(ctx, c, other, 0, out)
			}
			r := runtime.StartRecv(ctx, c, other, 0, in)
			await(r)
			if err = errors.Join(err, r.Wait()); c.Rank() == 0 || err != nil {
				return err
			}
			return runtime.Send(ctx, c, other, 0, in)
		}}
	}
	return []contender{
		by("Wait", func(*runtime.Request) {}),
		by("Test", func(r *runtime.Request) {
			for done := false; !done; {
				done, _ = r.Test() // Wait has the error
			}
		}),
		by("WaitAny", func(r *runtime.Request) { _, _ = runtime.WaitAny(r) }),
		by("Done", func(r *runtime.Request) { <-r.Done() }),
		by("Done, polled", func(r *runtime.Request) {
			for {
				select {
				case <-r.Done():
					return
				default: //nolint:staticcheck // spinning is what is timed
				}
			}
		}),
	}, nil
}

func emptyPolls(ctx context.Context, c *runtime.Comm) (all []contender, err error) {
	other := 1 - c.Rank()
	if mpi.Active() != nil {
		driver, err := mpiloop.Open(ctx, nil)
		if err != nil {
			return nil, err
		}
		args := []mpiloop.Arg{mpiloop.Int(other), mpiloop.Int(0), mpiloop.Comm, mpiloop.Output, mpiloop.Output}
		loop, err := driver.Loop(nil, nil, mpiloop.Step{Name: "MPI_Iprobe", Args: args})
		if err != nil {
			return nil, err
		}
		all = append(all, contender{name: "MPI_Iprobe", per: 1, loop: loop})
	}
	return append(all, contender{name: "TryProbe", per: 1, call: func() error {
		_, _, err := runtime.TryProbe[int64](c, other, 0)
		return err
	}}, contender{name: "Poll", per: 1, call: func() error {
		_, err := c.Poll(ctx)
		return err
	}}), nil
}

// longSends go to rank 0, whose time counts.
func longSends(ctx context.Context, c *runtime.Comm) ([]contender, error) {
	buffer := make([]byte, 8<<20)
	by := func(name string, send func() error) contender {
		return contender{name: name, per: 1, call: func() error {
			if c.Rank() == 1 {
				return send()
			}
			_, err := runtime.Recv(ctx, c, 1, 0, buffer)
			return err
		}}
	}
	// In all of them the receiver then idles, which costs it its caches.
	compute := func() {
		for began := time.Now(); time.Since(began) < 20*time.Millisecond; {
			continue
		}
	}
	return []contender{
		by("StartSend, Wait, compute", func() error {
			defer compute()
			return runtime.StartSend(ctx, c, 0, 0, buffer).Wait()
		}),
		by("StartSend, compute, Wait", func() error {
			r := runtime.StartSend(ctx, c, 0, 0, buffer)
			compute()
			return r.Wait()
		}),
		by("Send, compute", func() error {
			defer compute()
			return runtime.Send(ctx, c, 0, 0, buffer)
		}),
	}, nil
}
