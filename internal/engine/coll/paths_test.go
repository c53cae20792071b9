package coll_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	goruntime "runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/transport/inproc"
	"github.com/tutti/tutti/runtime"
)

var roomy = machine.Machine{Crowding: 2, AnyCrowded: true, CoreCache: 256 << 10, SharedCache: 1 << 30, Memory: 1 << 30}

// play runs ranks that take the machine for m, whatever the real one is, and returns their Stats.
func play(t *testing.T, ranks int, m machine.Machine, main ranktest.Main) []engine.Stats {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	shared, world := new(commons.Commons), team.World(make([]int, ranks))
	commons.Meet(shared, 0, ranks+1, func() machine.Machine { return m })
	stats, errs := make([]engine.Stats, ranks), make([]error, ranks)
	heap, noHeap := sharedheap.NewFile()
	if noHeap == nil {
		defer heap.Close()
	}
	var all sync.WaitGroup
	for rank, local := range inproc.New(ranks) {
		local.UseHeap(func() (*os.File, error) { return heap, noHeap })
		defer local.Heap().Close()
		all.Go(func() {
			e := engine.New(engine.Placement{Rank: rank, World: world, Local: local, Commons: shared})
			ctx, c, err := e.Begin(ctx, engine.Settings{Log: slog.Default(), WarnAfter: time.Minute, Fail: func(*fault.Error) { cancel() }})
			if err == nil {
				err = main(ctx, (*runtime.Comm)(c))
			}
			if stats[rank] = c.Stats(); err == nil {
				err = e.Finish()
			}
			if err != nil {
				cancel()
			}
			errs[rank] = errors.Join(err, e.End(err == nil))
		})
	}
	all.Wait()
	require.NoError(t, errors.Join(errs...))
	return stats
}

func value(rank, i int) int64 { return int64(i)<<8 + 1<<rank }

func fill(s []int64, rank, first int) []int64 {
	for i := range s {
		s[i] = value(rank, first+i)
	}
	return s
}

func check(got []int64, want func(i int) int64) error {
	for i, x := range got {
		if x != want(i) {
			return fmt.Errorf("element %d is %d, not %d", i, x, want(i))
		}
	}
	return nil
}

// allreduce sums n elements several times, since some paths need a frame to come at the right moment.
func allreduce(n int, opts ...collective.Option) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error {
		dst, src := make([]int64, n), make([]int64, n)
		for round := range 8 {
			err := collective.Allreduce(ctx, c, dst, fill(src, c.Rank(), round), collective.Sum, opts...)
			if err := cmp.Or(err, check(dst, func(i int) int64 { return int64((round+i)*c.Size())<<8 + 1<<c.Size() - 1 })); err != nil {
				return err
			}
		}
		return nil
	}
}

func broadcast(n int, shared bool) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error {
		buf, err := vector(c, n, shared)
		if err == nil {
			err = collective.Broadcast(ctx, c, fill(buf, c.Rank(), 0), 1, collective.Using(schedule.Direct))
		}
		return cmp.Or(err, check(buf, func(i int) int64 { return value(1, i) }))
	}
}

// gather sends each rank's n elements as one message.
func gather(n int, shared bool) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error {
		src, err := vector(c, n, shared)
		if err != nil {
			return err
		}
		all, _, err := collective.GatherV(ctx, c, nil, fill(src, c.Rank(), 0), 0)
		if err == nil && c.Rank() == 0 && len(all) != n*c.Size() {
			err = fmt.Errorf("gathered %d elements", len(all))
		}
		return cmp.Or(err, check(all, func(i int) int64 { return value(i/n, i%n) }))
	}
}

func vector(c *runtime.Comm, n int, shared bool) ([]int64, error) {
	if shared {
		return runtime.Alloc[int64](c, n)
	}
	return make([]int64, n), nil
}

// changingCounts has every rank both send and receive, with other counts each time.
func changingCounts(ctx context.Context, c *runtime.Comm) error {
	for call := range 50 {
		var want []int64
		for rank := range c.Size() {
			want = append(want, fill(make([]int64, (call+rank)%7), rank, call)...)
		}
		got, _, err := collective.AllgatherV(ctx, c, nil, fill(make([]int64, (call+c.Rank())%7), c.Rank(), call))
		if err != nil || !slices.Equal(want, got) {
			return errors.Join(err, fmt.Errorf("call %d gave %v", call, got))
		}
	}
	return nil
}

func TestEachFastPathRunsAndIsRight(t *testing.T) {
	cramped, ring := roomy, collective.Using(schedule.Ring)
	cramped.SharedCache = 64 << 10
	uncrowded := roomy
	uncrowded.Crowding, uncrowded.AnyCrowded = 1, false
	for _, test := range []struct {
		path    string // a field of engine.Stats
		ranks   int
		machine machine.Machine
		main    ranktest.Main
	}{
		{"Fast", 3, roomy, allreduce(5, ring)},
		{"Repeated", 3, roomy, allreduce(5)},
		{"Uneven", 3, roomy, changingCounts},
		{"Relayed", 3, roomy, allreduce(100_003, ring)},
		{"TurnedOver", 2, roomy, allreduce(100_003, ring)},
		{"Fanned", 4, roomy, broadcast(1001, false)},
		{"Paced", 2, uncrowded, broadcast(20_001, false)},
		{"Lent", 3, roomy, broadcast(20_001, true)},
		{"InMemory", 3, roomy, allreduce(20_001)},
		{"InMemory", 2, cramped, allreduce(20_001)},
		{"Streamed", 3, cramped, allreduce(20_001, ring)},
		{"Announced", 3, roomy, gather(150_001, false)},
		{"Loans", 3, roomy, gather(150_001, true)},
	} {
		t.Run(test.path, func(t *testing.T) {
			if (test.path == "Lent" || test.path == "Loans") && goruntime.GOOS != "linux" {
				t.Skip("only Linux has a shared heap")
			}
			var uses uint64
			// Some paths need a frame to come at the right moment.
			for deadline := time.Now().Add(time.Minute); uses == 0 && time.Now().Before(deadline); {
				for _, stats := range play(t, test.ranks, test.machine, test.main) {
					uses += reflect.ValueOf(stats).FieldByName(test.path).Uint()
				}
			}
			require.NotZero(t, uses)
		})
	}
}

func TestARepeatedCallStillMeetsADisagreement(t *testing.T) {
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		return cmp.Or(allreduce(5)(ctx, c), allreduce(6)(ctx, c), allreduce(5+c.Rank())(ctx, c))
	})
	for _, err := range errs {
		ranktest.RequireBlame(t, err, fault.ErrMismatch, []int{0, 1}, "length")
	}
}
