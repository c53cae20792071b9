//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// stoppedSender has rank 1 stop rank 0 in the middle of a long message, and cancel its own call.
// Only once that has returned does rank 0 go on.
func stoppedSender(ctx context.Context, world *runtime.Comm) error {
	pid, want := []int{syscall.Getpid()}, input(integer, 0, 4<<20)
	if err := collective.Broadcast(ctx, world, pid, 0); err != nil {
		return err
	}
	dst := make([]int64, len(want))
	for _, receive := range []func(brief context.Context) error{
		func(brief context.Context) error {
			_, err := runtime.Recv(brief, world, 0, 0, dst)
			return err
		},
		func(brief context.Context) error {
			request := runtime.StartRecv(ctx, world, 0, 0, dst)
			defer context.AfterFunc(brief, request.Cancel)()
			return request.Wait()
		},
	} {
		var err error
		if world.Rank() == 0 {
			err = runtime.Send(ctx, world, 1, 0, want)
		} else if err = whileStopped(ctx, world, pid[0], receive); errors.Is(err, context.Canceled) {
			clear(dst)
			second := make([]int64, len(want))
			_, err = runtime.Recv(ctx, world, 0, 0, second)
			err = errors.Join(expect("the second receive", err, second, want), untouched("receive", dst))
		}
		if err := errors.Join(err, collective.Barrier(ctx, world)); err != nil {
			return err
		}
	}
	return stoppedRoot(ctx, world, pid[0], want)
}

func stoppedRoot(ctx context.Context, world *runtime.Comm, pid int, data []int64) error {
	c, err := world.Dup(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	broadcast := func(ctx context.Context) error { return collective.Broadcast(ctx, c, data, 0) }
	if c.Rank() == 0 {
		_ = broadcast(ctx) // which may hear that rank 1 has given up
	} else if err := whileStopped(ctx, c, pid, broadcast); err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("the cancelled broadcast gave: %w", err)
	}
	clear(data)
	return errors.Join(collective.Barrier(ctx, world), untouched("broadcast", data))
}

// whileStopped stops a process once call has had a chunk, and then ends call's context. The
// call may have succeeded by then.
func whileStopped(ctx context.Context, c *runtime.Comm, pid int, call func(context.Context) error) error {
	brief, cancel := context.WithCancel(ctx)
	before := stats(c).Chunks
	var stopper sync.WaitGroup
	stopper.Go(func() {
		defer cancel()
		for stats(c).Chunks == before && brief.Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
		for syscall.Kill(pid, syscall.SIGSTOP) == nil && !stopped(pid) {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(20 * time.Millisecond) // by when the call has all that was sent
	})
	err := call(brief)
	cancel()
	stopper.Wait()
	return errors.Join(err, syscall.Kill(pid, syscall.SIGCONT))
}
