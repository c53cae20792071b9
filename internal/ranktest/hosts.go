package ranktest

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport/inproc"
	"github.com/tutti/tutti/runtime"
)

// RunOnHosts is Run with rank i on host hosts[i], numbered in order of first
// appearance. A second set of in-process endpoints stands in for MPI.
func RunOnHosts(t testing.TB, hosts []int, main Main) {
	t.Helper()
	require.NoError(t, TryOnHosts(t, hosts, main))
}

// TryOnHosts is to RunOnHosts as Try is to Run.
func TryOnHosts(t testing.TB, hosts []int, main Main) error {
	ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
	defer cancel()
	engines, remotes := place(hosts), inproc.New(len(hosts))
	var first sync.Once
	fail := func(err *fault.Error) {
		first.Do(func() {
			for _, e := range engines {
				e.Abort(err)
			}
		})
	}
	var ranks sync.WaitGroup
	for rank, e := range engines {
		s := engine.Settings{Remote: remotes[rank], Machines: make([]int, len(hosts)), Log: slog.Default(), WarnAfter: time.Minute, Fail: fail}
		ranks.Go(func() {
			fault.Guard(func() error { return play(ctx, e, s, main) }, func(err error, _ bool) {
				if err != nil {
					fail(fault.New(fault.ErrPeerFailed, "Run", []int{rank}, "rank %d failed", rank).Because(err))
				}
				_ = e.End(err == nil) // an in-process endpoint closes without fail
			})
		})
	}
	ranks.Wait()
	require.NoError(t, ctx.Err(), "the ranks hung: %v", engines[0].Failure())
	if err := engines[0].Failure(); err != nil {
		return fmt.Errorf("on hosts %v: %w", hosts, err)
	}
	return nil
}

func place(hosts []int) []*engine.Engine {
	byHost := map[int][]int{}
	for rank, host := range hosts {
		byHost[host] = append(byHost[host], rank)
	}
	engines, world, shared := make([]*engine.Engine, len(hosts)), team.World(hosts), new(commons.Commons)
	for _, ranks := range byHost {
		for i, local := range inproc.New(len(ranks)) {
			engines[ranks[i]] = engine.New(engine.Placement{Rank: ranks[i], World: world, Local: local, Commons: shared})
		}
	}
	return engines
}

func play(ctx context.Context, e *engine.Engine, s engine.Settings, main Main) error {
	ctx, world, err := e.Begin(ctx, s)
	if err == nil {
		err = main(ctx, (*runtime.Comm)(world))
	}
	if err == nil {
		err = e.Finish()
	}
	return err
}
