package ranktest

import (
	"context"
	"flag"
	"fmt"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var full = flag.Bool("full", false, "run the tests of memory and scale at sizes that take gigabytes and minutes")

// Size returns huge under the flag -full, and otherwise Scale(usual, light).
func Size[T any](huge, usual, light T) T {
	if *full {
		return huge
	}
	return Scale(usual, light)
}

// Placements runs a subtest on ranks that share a host, and one on ranks that have
// a host each. The test starts its ranks with run.
func Placements(t *testing.T, ranks int, test func(t *testing.T, run func(Main))) {
	t.Run("one host", func(t *testing.T) { test(t, func(main Main) { Run(t, ranks, main) }) })
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = rank
	}
	t.Run("a host each", func(t *testing.T) { test(t, func(main Main) { RunOnHosts(t, hosts, main) }) })
}

// LiveBytes returns the process's reachable heap and its stacks. A test that calls
// it must not be parallel.
func LiveBytes() int {
	goruntime.GC()
	goruntime.GC() // a sync.Pool keeps its contents through one collection
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}

// AllocatedBytes returns all that the process has allocated, live or not.
func AllocatedBytes() int {
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return int(stats.TotalAlloc)
}

// Await waits for an event outside the library, and names it if it never comes.
func Await(ctx context.Context, event <-chan struct{}, name string) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting until %s: %w", name, context.Cause(ctx))
	case <-time.After(hangLimit / 4):
		return fmt.Errorf("gave up waiting until %s", name)
	}
}

// AwaitStall returns once a counter has stood still for a while. A busy machine can
// make it return early, so a test may only rely on it to look at a good moment.
func AwaitStall(progress *atomic.Int64) {
	for last := int64(-1); last != progress.Load(); {
		last = progress.Load()
		time.Sleep(100 * time.Millisecond)
	}
}

// Meeting is a barrier that does not use the library. It can be used repeatedly.
type Meeting struct {
	ranks int

	mu      sync.Mutex
	arrived int
	over    chan struct{}
}

// NewMeeting returns a Meeting of that many ranks.
func NewMeeting(ranks int) *Meeting { return &Meeting{ranks: ranks, over: make(chan struct{})} }

// Join waits for all ranks. The last to come calls its f before any goes on.
func (m *Meeting) Join(ctx context.Context, f func()) error {
	m.mu.Lock()
	over := m.over
	m.arrived++
	if m.arrived == m.ranks {
		f()
		m.arrived, m.over = 0, make(chan struct{})
		close(over)
	}
	m.mu.Unlock()
	select {
	case <-over:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// WithPatience is context.WithTimeout for one call that must give up in its wait. However
// late the call begins, the checks on its way in find that the context has not ended.
func WithPatience(ctx context.Context, patience time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	return &patient{Context: ctx}, cancel
}

type patient struct {
	context.Context
	looks atomic.Int64
}

func (p *patient) Err() error {
	const beforeAWait = 16
	if p.looks.Add(1) <= beforeAWait {
		return nil
	}
	return p.Context.Err()
}
