//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// save takes a file and some words. Rank 0 saves its work, which lasts until the file
// exists, once rank 1 has failed or SIGTERM has come. Rank 1 exits with 42 if it failed.
//
//	term    no rank fails; all exit with 0 after a shutdown
//	three   rank 1 exits with 3 after a shutdown
//	after   rank 0 saves after Run
//	second  all this happens in a second Run
//	option  the grace is set by runtime.Grace
//	flood   rank 1 fills the way to rank 0 before it fails
func save(args []string) error {
	has := func(word string) bool { return slices.Contains(args[1:], word) }
	saveWork := func() {
		fmt.Println("saving")
		for _, err := os.Stat(args[0]); err != nil; _, err = os.Stat(args[0]) {
			time.Sleep(5 * time.Millisecond)
		}
		fmt.Println("saved")
	}
	if has("second") {
		if err := run(sumRanks); err != nil {
			return err
		}
	}
	var opts []runtime.Option
	if has("option") {
		opts = append(opts, runtime.Grace(time.Second))
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM) // until the process ends
	err := runtime.Run(ctx, func(ctx context.Context, c *runtime.Comm) error {
		err := collective.Barrier(ctx, c)
		fmt.Printf("pid %d %d\n", c.Rank(), os.Getpid())
		if c.Rank() == 1 && !has("term") {
			for i := 0; i < 4000 && has("flood"); i++ {
				runtime.StartSend(ctx, c, 0, 0, make([]byte, 4<<10))
			}
			return errPlanted
		}
		for err == nil && has("term") {
			time.Sleep(time.Millisecond)
			err = collective.Barrier(ctx, c)
		}
		if c.Rank() == 0 && !has("after") {
			<-ctx.Done()
			saveWork()
		}
		return err
	}, opts...)
	fmt.Printf("returned %d\n", own)
	if own == 0 && has("after") {
		saveWork()
	}
	switch {
	case own == 1 && has("three"):
		os.Exit(3)
	case own == 1 && !has("term"):
		time.Sleep(200 * time.Millisecond) // the others would exit first, with 1
		os.Exit(42)
	case has("term") && errors.Is(err, context.Canceled):
		return nil
	}
	return err
}
