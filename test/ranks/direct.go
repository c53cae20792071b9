//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/runtime"
)

func stats(c *runtime.Comm) engine.Stats { return (*engine.Comm)(c).Stats() }

// directTransfers runs on two ranks that have a host each.
func directTransfers(ctx context.Context, c *runtime.Comm) error {
	for _, step := range []func(context.Context, *runtime.Comm) error{takesTheTunedPaths, sendsUnasked, cancelsReceives, cancelsSends, cancelsCollectives, advancesAlone} {
		if err := step(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func takesTheTunedPaths(ctx context.Context, c *runtime.Comm) error {
	var ch churn
	for _, call := range []func(context.Context, *runtime.Comm, int) error{ch.allreduce, ch.allreduce, ch.broadcast, ch.allgather, ch.alltoall, ch.sendRecv} {
		before := stats(c)
		if err := errors.Join(call(ctx, c, 1<<20+6), call(ctx, c, 8), call(ctx, c, 8), call(ctx, c, 1024)); err != nil {
			return err
		}
		if stats(c).Chunks == before.Chunks {
			return fmt.Errorf("call %d was not direct", ch.calls)
		}
	}
	if stats(c).Repeated == 0 {
		return errors.New("no short call took the fast path")
	}
	return nil
}

// sendsUnasked has messages of one chunk cross, and takes them in the other order.
func sendsUnasked(ctx context.Context, c *runtime.Comm) error {
	const messages, length = 3, 20_000
	peer, got := 1-c.Rank(), make([]int64, length)
	var ch churn
	for range 4 {
		err := ch.allreduce(ctx, c, 3*length)
		for tag := range messages {
			err = errors.Join(err, runtime.Send(ctx, c, peer, tag, input(integer, c.Rank()+2*tag, length)))
		}
		for tag := messages - 1; tag >= 0 && err == nil; tag-- {
			_, err = runtime.Recv(ctx, c, peer, tag, got)
			err = expect("a message of one chunk", err, got, input(integer, peer+2*tag, length))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// impatiently calls f with a context that ends at a random moment of a long transfer.
func impatiently(ctx context.Context, random *rand.Rand, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(3000))*time.Microsecond)
	defer cancel()
	return f(ctx)
}

const cancelledLength = 3 << 20

func cancelledRounds() int {
	if racing { // which makes filling and checking the buffers far slower
		return 3
	}
	return 12
}

func untouched(what string, s []int64) error {
	if slices.ContainsFunc(s, func(x int64) bool { return x != 0 }) {
		return fmt.Errorf("WRONG: the buffer of a cancelled %s was written to afterwards", what)
	}
	return nil
}

func cancelsReceives(ctx context.Context, c *runtime.Comm) error {
	random, want := rand.New(rand.NewPCG(1, 1)), input(integer, 0, cancelledLength)
	first, second := make([]int64, len(want)), make([]int64, len(want))
	for range cancelledRounds() {
		err := collective.Barrier(ctx, c)
		if c.Rank() == 0 {
			err = errors.Join(err, runtime.Send(ctx, c, 1, 0, want))
		} else if impatiently(ctx, random, func(ctx context.Context) error { return runtime.StartRecv(ctx, c, 0, 0, first).Wait() }) != nil {
			clear(first)
			_, err = runtime.Recv(ctx, c, 0, 0, second)
			err = errors.Join(expect("the second receive", err, second, want), untouched("receive", first))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cancelsSends follows each send with a short one, since a cancelled one may not have begun.
func cancelsSends(ctx context.Context, c *runtime.Comm) error {
	random, want := rand.New(rand.NewPCG(2, 1)), input(integer, 0, cancelledLength)
	buffer := make([]int64, len(want))
	for range cancelledRounds() {
		copy(buffer, input(integer, c.Rank(), len(want)))
		err := collective.Barrier(ctx, c)
		if c.Rank() == 0 {
			_ = impatiently(ctx, random, func(ctx context.Context) error { return runtime.Send(ctx, c, 1, 0, buffer) })
			clear(buffer)
			err = errors.Join(err, runtime.Send(ctx, c, 1, 0, buffer[:0]))
		}
		for count := 1; c.Rank() == 1 && count > 0 && err == nil; {
			switch status, failure := runtime.Recv(ctx, c, 0, 0, buffer); {
			case errors.Is(failure, runtime.ErrPeerFailed): // it was given up half-way
			case failure == nil && status.Count == 0:
				count = 0
			default:
				err = expect("a send that was cancelled late", failure, buffer, want)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func cancelsCollectives(ctx context.Context, c *runtime.Comm) error {
	random, src := rand.New(rand.NewPCG(3, uint64(c.Rank()))), input(integer, c.Rank(), cancelledLength)
	dst := make([]int64, len(src))
	for range cancelledRounds() {
		own, err := c.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		_ = impatiently(ctx, random, func(ctx context.Context) (err error) {
			for err == nil {
				err = collective.Allreduce(ctx, own, dst, src, collective.Sum)
			}
			return err
		})
		clear(dst)
		if err := errors.Join(collective.Barrier(ctx, c), collective.Barrier(ctx, c), untouched("allreduce", dst)); err != nil {
			return err
		}
		_ = own.Close()
	}
	return nil
}

// advancesAlone has rank 0 compute, outside the library, until rank 1 has what it needs
// from it. Rank 1 says so by a file, which the ranks' one machine allows.
func advancesAlone(ctx context.Context, c *runtime.Comm) error {
	path := []byte(filepath.Join(os.TempDir(), fmt.Sprintf("tutti-advanced-%020d", os.Getpid())))
	if err := collective.Broadcast(ctx, c, path, 0); err != nil {
		return err
	}
	var ch churn
	want := input(integer, 0, cancelledLength)
	background := c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error { return ch.allreduce(ctx, c, 2<<20) })
	if c.Rank() == 1 {
		got := make([]int64, len(want))
		_, err := runtime.Recv(ctx, c, 0, 0, got)
		return errors.Join(expect("Recv", err, got, want), background.Wait(), os.WriteFile(string(path), nil, 0o600))
	}
	send := runtime.StartSend(ctx, c, 1, 0, want)
	for os.Remove(string(path)) != nil && ctx.Err() == nil {
		slices.Sort(input(integer, 0, 10_000))
	}
	return errors.Join(send.Wait(), background.Wait())
}

// alarm is a log that says when it is first written to after being armed.
type alarm struct {
	armed atomic.Bool
	rang  chan struct{}
}

func (a *alarm) Write(line []byte) (int, error) {
	if a.armed.Swap(false) {
		close(a.rang)
	}
	return len(line), nil
}

// overlaps runs with ranks 0 and 1 on one host, and rank 2 on another. Rank 2 joins an
// allreduce once rank 0 has warned that it waits in it, for rank 1. That rank joins only
// when rank 0 has taken rank 2's message, which is long enough to go directly on any link.
func overlaps([]string) error {
	waiting := &alarm{rang: make(chan struct{})}
	return runtime.Run(context.Background(), func(ctx context.Context, c *runtime.Comm) error {
		dst, src := make([]int32, 2<<20), slices.Repeat([]int32{int32(c.Rank())}, 2<<20)
		conducted := make(chan error, 1)
		if c.Rank() == 0 {
			waiting.armed.Store(true)
			go func() {
				<-waiting.rang
				conducted <- errors.Join(
					runtime.Send(ctx, c, 2, 0, []byte{}),
					eventually("a message from the other host is received during the work within this one", func() bool { return stats(c).Overlapped > 0 }),
					runtime.Send(ctx, c, 1, 0, []byte{}))
			}()
		} else {
			_, err := runtime.Recv(ctx, c, 0, 0, []byte{})
			conducted <- err
		}
		err := collective.Allreduce(ctx, c, dst, src, collective.Sum, collective.Using(schedule.Hierarchical(schedule.Tree, schedule.RecursiveDoubling)))
		if err = expect("Allreduce", err, dst, slices.Repeat([]int32{3}, len(dst))); err != nil {
			return err
		}
		return <-conducted
	}, runtime.WarnAfter(time.Millisecond), runtime.Logger(slog.New(slog.NewTextHandler(waiting, &slog.HandlerOptions{Level: slog.LevelWarn}))))
}
