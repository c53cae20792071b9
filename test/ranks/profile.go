//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest/delayed"
	"github.com/tutti/tutti/runtime"
)

// delayOne runs a program of package delayed, with rank 3 late by 20 ms in each of so many steps.
func delayOne(args []string) error {
	steps, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	return runtime.Run(context.Background(), func(ctx context.Context, c *runtime.Comm) error {
		return delayed.Programs[args[0]](ctx, c, steps, delayed.Work(c, 3, 0, 20*time.Millisecond))
	}, runtime.Ranks(8))
}

// awaitSignal passes a message by requests, and then waits for one that never comes.
func awaitSignal([]string) error {
	return runtime.Run(context.Background(), func(ctx context.Context, c *runtime.Comm) error {
		other := 1 - c.Rank()
		if err := runtime.WaitAll(runtime.StartRecv(ctx, c, other, 7, make([]int, 1)), runtime.StartSend(ctx, c, other, 7, []int{1})); err != nil {
			return err
		}
		fmt.Println("waiting")
		ctx, cancel := context.WithTimeout(ctx, time.Hour) // so that it is no deadlock
		defer cancel()
		_, err := runtime.Recv(ctx, c, other, 8, make([]int, 1))
		return err
	}, runtime.Ranks(2))
}

// shortCalls are the quickest that two ranks can make. Each returns how many messages it takes in turn.
var shortCalls = map[string]func(ctx context.Context, c *runtime.Comm, dst, src []float64) (int, error){
	"allreduce": func(ctx context.Context, c *runtime.Comm, dst, src []float64) (int, error) {
		return 1, collective.Allreduce(ctx, c, dst, src, collective.Sum)
	},
	"broadcast": func(ctx context.Context, c *runtime.Comm, dst, _ []float64) (int, error) {
		return 1, collective.Broadcast(ctx, c, dst, 0)
	},
	"pingpong": func(ctx context.Context, c *runtime.Comm, dst, src []float64) (_ int, err error) {
		if c.Rank() == 0 {
			err = runtime.Send(ctx, c, 1, 0, src)
		}
		if err == nil {
			_, err = runtime.Recv(ctx, c, 1-c.Rank(), 0, dst)
		}
		if err == nil && c.Rank() == 1 {
			err = runtime.Send(ctx, c, 0, 0, src)
		}
		return 2, err
	},
}

// profileCost times a short call in Runs with and without TUTTI_PROFILE, by turns.
func profileCost(args []string) error {
	const pairs, calls = 101, 20_000
	results := make([][2]float64, pairs)
	for turn := range 2 * pairs {
		on := (turn + turn/2) % 2
		err := errors.Join(os.Setenv("TUTTI_PROFILE", strconv.Itoa(on)), run(func(ctx context.Context, c *runtime.Comm) (err error) {
			dst, src, began, messages := make([]float64, 1), make([]float64, 1), time.Now(), 0
			for i, call := -calls/10, shortCalls[args[0]]; i < calls && err == nil; i++ {
				if i == 0 {
					began = time.Now()
				}
				messages, err = call(ctx, c, dst, src)
			}
			results[turn/2][on] = float64(time.Since(began)) / float64(calls*messages)
			return err
		}))
		if err != nil {
			return err
		}
	}
	var times, ratios []float64
	for _, r := range results {
		times, ratios = append(times, r[0]), append(ratios, r[1]/r[0])
	}
	median := func(v []float64) float64 { return slices.Sorted(slices.Values(v))[len(v)/2] }
	if own == 0 {
		fmt.Printf("%s: %.0f ns, ratio %.3f\n", args[0], median(times), median(ratios))
	}
	return nil
}
