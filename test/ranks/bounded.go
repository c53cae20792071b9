//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"strconv"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

const mib = 1 << 20

// bounded takes the name of a pattern in which ranks run at different speeds, and
// an empty folder. Each pattern checks its data, and what its rank held meanwhile.
func bounded(args []string) error {
	return run(map[string]func(context.Context, *runtime.Comm) error{
		"gather":   gatherBehindASlowRank,
		"overtake": overtakeALongMessage,
		"flood":    floodAllRanks,
		"absent": func(ctx context.Context, c *runtime.Comm) error {
			return sendPastAbsentRanks(ctx, c, filepath.Join(args[1], "served"))
		},
	}[args[0]])
}

// peakResident returns the most memory that this process has had, MPI's included.
func peakResident() (int, error) {
	status, err := os.ReadFile("/proc/self/status")
	match := regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(errors.New("no VmHWM in /proc/self/status"), err)
	}
	kib, err := strconv.Atoi(string(match[1]))
	return kib << 10, err
}

// within64MiB fails if f raises this process's peak by more than a rank may hold.
func within64MiB(f func() error) error {
	before, err := peakResident()
	if err := errors.Join(err, f()); err != nil {
		return err
	}
	after, err := peakResident()
	if after-before > 64*mib {
		return fmt.Errorf("the process grew by %d MiB", (after-before)/mib)
	}
	return err
}

// eventually waits, outside the library, until a condition holds.
func eventually(what string, holds func() bool) error {
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting until %s", what)
		}
	}
	return nil
}

func gatherBehindASlowRank(ctx context.Context, c *runtime.Comm) error {
	const n = mib / 8
	src, dst := input(integer, c.Rank(), n), input(integer, 0, c.Size()*n)
	return within64MiB(func() (err error) {
		for step := int64(0); step < 300 && err == nil; step++ {
			if c.Rank() == 1 {
				time.Sleep(4 * time.Millisecond)
			}
			src[n-1] = step
			err = collective.Gather(ctx, c, dst, src, 0)
			if c.Rank() == 0 {
				err = expect("Gather", err, dst[len(dst)-1:], []int64{step})
			}
		}
		return err
	})
}

func overtakeALongMessage(ctx context.Context, c *runtime.Comm) error {
	const n = 128 * mib / 8
	want := input(integer, 0, n)
	if c.Rank() == 0 {
		return within64MiB(func() error {
			long := runtime.StartSend(ctx, c, 1, 0, want)
			return errors.Join(runtime.Send(ctx, c, 1, 1, []int64{7}), long.Wait())
		})
	}
	dst, short := input(integer, 1, n), []int64{0}
	return within64MiB(func() error {
		_, err := runtime.Recv(ctx, c, 0, 1, short)
		if err := expect("the short Recv", err, short, []int64{7}); err != nil {
			return err
		}
		_, err = runtime.Recv(ctx, c, 0, 0, dst)
		return expect("the long Recv", err, dst, want)
	})
}

type counter struct{ count int }

// Count is the handler of a flood.
func (o *counter) Count(context.Context, [64]byte) error { o.count++; return nil }

func liveHeap() int {
	goruntime.GC()
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func floodAllRanks(ctx context.Context, c *runtime.Comm) error {
	const messages, buffers = 500_000, 4 * mib
	o := new(counter)
	p, err := objgroup.New(ctx, c, "counter", o)
	if err != nil {
		return err
	}
	before, held := liveHeap(), 0
	err = c.Epoch(ctx, func(ctx context.Context) (err error) {
		for i := 0; i < messages && err == nil; i++ {
			err = objgroup.Send(ctx, p, i%c.Size(), (*counter).Count, [64]byte{})
		}
		if err == nil {
			err = collective.Barrier(ctx, c) // now every message is queued
		}
		held = liveHeap() - before
		return err
	})
	if err == nil && held > 64*messages*5/4+buffers {
		return fmt.Errorf("%d MiB held for %d MiB of messages", held/mib, 64*messages/mib)
	}
	return expect("the flood", err, []int{o.count}, []int{messages})
}

// sendPastAbsentRanks keeps the ranks between the first and the last out of the
// library until the last has had its messages, which it says by making a file.
func sendPastAbsentRanks(ctx context.Context, c *runtime.Comm, served string) (err error) {
	const rounds = 100
	long, short, last := input(integer, 0, 16*mib/8), input(integer, 0, 64<<10/8), c.Size()-1
	receive := func(want []int64) error {
		dst := make([]int64, len(want))
		_, err := runtime.Recv(ctx, c, 0, 0, dst)
		return expect("Recv", err, dst, want)
	}
	switch c.Rank() {
	case 0:
		for rank := 1; rank < last; rank++ {
			runtime.StartSend(ctx, c, rank, 0, long) // Run waits for it
		}
		for i := 0; i < rounds && err == nil; i++ {
			err = runtime.Send(ctx, c, last, 0, short)
		}
		return err
	case last:
		for i := 0; i < rounds && err == nil; i++ {
			err = receive(short)
		}
		return errors.Join(err, os.WriteFile(served, nil, 0o600))
	}
	if err := eventually("the last rank has its messages", func() bool { _, err := os.Stat(served); return err == nil }); err != nil {
		return err
	}
	return receive(long)
}
