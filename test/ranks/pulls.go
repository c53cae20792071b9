//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/runtime"
)

const pulledLength = 1<<20 + 3

// pulls has rank 1 stop itself after a StartSend, until rank 0 has the message. It then cancels
// sends at random moments, and overwrites them.
func pulls(ctx context.Context, c *runtime.Comm) error {
	pid, want := []int{syscall.Getpid()}, input(integer, 1, pulledLength)
	if err := collective.Broadcast(ctx, c, pid, 1); err != nil {
		return err
	}
	if c.Rank() == 1 {
		first, second := runtime.StartSend(ctx, c, 0, 0, want), runtime.StartSend(ctx, c, 0, 0, want)
		return errors.Join(syscall.Kill(pid[0], syscall.SIGSTOP), runtime.WaitAll(first, second), cancelsPulls(ctx, c))
	}
	for !stopped(pid[0]) {
		time.Sleep(time.Millisecond)
	}
	got, parts := make([]int64, len(want)), make([]int64, len(want))
	_, err := runtime.Recv(ctx, c, 1, 0, got)
	swapped, _ := datahandler.ConcatSlices(parts[7:], parts[:7]) // they do not overlap
	_, scattered := runtime.RecvData[int64](ctx, c, 1, 0, swapped)
	return errors.Join(expect("Recv", err, got, want), expect("RecvData", scattered, slices.Concat(parts[7:], parts[:7]), want),
		syscall.Kill(pid[0], syscall.SIGCONT), cancelsPulls(ctx, c))
}

func stopped(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return bytes.Contains(stat, []byte(") T "))
}

func cancelsPulls(ctx context.Context, c *runtime.Comm) error {
	random, want, buffer := rand.New(rand.NewPCG(1, 1)), input(integer, 1, pulledLength), make([]int64, pulledLength)
	for tag := range 30 {
		copy(buffer, want)
		if err := collective.Barrier(ctx, c); err != nil {
			return err
		}
		if c.Rank() == 1 {
			send := runtime.StartSend(ctx, c, 0, tag, buffer)
			time.Sleep(time.Duration(random.IntN(1500)) * time.Microsecond)
			send.Cancel()
			_ = send.Wait() // either outcome is right
			clear(buffer)
		} else if _, err := runtime.Recv(ctx, c, 1, tag, buffer); !errors.Is(err, runtime.ErrPeerFailed) {
			if err := expect("a cancelled send", err, buffer, want); err != nil {
				return err
			}
		}
	}
	return nil
}

// forbiddenPulls sends with process_vm_readv refused, as some containers have it.
func forbiddenPulls([]string) error {
	if err := disable(unix.EPERM, unix.SYS_PROCESS_VM_READV); err != nil {
		return err
	}
	return run(func(ctx context.Context, c *runtime.Comm) (err error) {
		other, got := 1-c.Rank(), make([]int64, pulledLength)
		for i := 0; i < 2 && err == nil; i++ {
			clear(got)
			err = runtime.WaitAll(runtime.StartSend(ctx, c, other, 0, input(integer, c.Rank(), pulledLength)), runtime.StartRecv(ctx, c, other, 0, got))
			err = expect("StartRecv", err, got, input(integer, other, pulledLength))
		}
		if pulled := stats(c).Pulled; pulled > 0 {
			return fmt.Errorf("%d messages were pulled", pulled)
		}
		return err
	})
}
