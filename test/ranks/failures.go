//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

var errPlanted = errors.New("planted failure")

// fail takes HOW and RANK. That rank fails while the others wait for it.
func fail(args []string) error {
	how := args[0]
	victim := args[1] == strconv.Itoa(own)
	if victim && how == "early" {
		fmt.Println("failing")
		os.Exit(0)
	}
	err := run(func(ctx context.Context, c *runtime.Comm) error {
		if err := collective.Barrier(ctx, c); err != nil {
			return err
		}
		if !victim {
			if how == "stuck" {
				time.Sleep(time.Hour)
			}
			return collective.Barrier(ctx, c)
		}
		fmt.Println("failing")
		switch how {
		case "panic":
			panic(errPlanted)
		case "exit":
			os.Exit(0)
		case "exit100":
			os.Exit(100)
		case "kill":
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		case "return":
			return nil
		}
		return errPlanted
	})
	switch {
	case how == "ignored":
		os.Exit(0)
	case how == "linger":
		time.Sleep(time.Hour)
	case how == "status" && victim:
		time.Sleep(200 * time.Millisecond) // the others exit first, with 1
		os.Exit(42)
	}
	return err
}

// workload takes HOW, a seed and a file. It runs checks at random until the file
// exists. On SIGUSR2 a rank fails at once, as HOW says.
func workload(args []string) error {
	how, stopFile := args[0], args[2]
	seed, err := strconv.ParseUint(args[1], 10, 64)
	if err != nil {
		return err
	}
	poke := make(chan os.Signal, 1)
	signal.Notify(poke, syscall.SIGUSR2)
	return run(func(ctx context.Context, c *runtime.Comm) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			switch <-poke; how {
			case "exit":
				os.Exit(0)
			case "panic":
				panic(errPlanted)
			}
			cancel()
		}()
		fmt.Printf("pid %d %d\n", c.Rank(), os.Getpid())

		random := rand.New(rand.NewPCG(seed, 0))
		for stop := []bool{false}; !stop[0]; {
			n := random.IntN(1 << random.IntN(18))
			if err := checks[random.IntN(len(checks))](ctx, c, n); err != nil {
				return err
			}
			_, missing := os.Stat(stopFile)
			stop[0] = missing == nil
			if err := collective.Broadcast(ctx, c, stop, 0); err != nil {
				return err
			}
		}
		return nil
	})
}
