//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// deadlock has rank 0 await the wrong tag, while the others are in a barrier.
func deadlock(ctx context.Context, c *runtime.Comm) (err error) {
	if c.Rank() == 0 {
		_, err = runtime.Recv(ctx, c, 1, 6, []int{0})
	} else {
		err = errors.Join(runtime.Send(ctx, c, 0, 5, []int{0}), collective.Barrier(ctx, c))
	}
	fmt.Printf("rank %d deadlocked: %t\n", c.Rank(), errors.Is(err, runtime.ErrDeadlock))
	return err
}

// lateSender has a background function send long after its rank has returned.
func lateSender(ctx context.Context, c *runtime.Comm) error {
	if c.Rank() == 0 {
		_, err := runtime.Recv(ctx, c, 1, 0, []int{0})
		return err
	}
	c.Go(ctx, func(ctx context.Context, _ *runtime.Comm) error {
		time.Sleep(time.Second)
		return runtime.Send(ctx, c, 0, 0, []int{0})
	})
	return nil
}

// straggler keeps rank 0 from a barrier until its input ends.
func straggler(ctx context.Context, c *runtime.Comm) error {
	fmt.Printf("pid %d\n", os.Getpid())
	if c.Rank() == 0 {
		for _, err := os.Stdin.Read([]byte{0}); !errors.Is(err, io.EOF); {
			_, err = os.Stdin.Read([]byte{0})
		}
	}
	return collective.Barrier(ctx, c)
}
