package census

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The profile showed a goroutine that waits for another. These are what it may have come to since.
func TestTracebacksAloneShowWhoCouldAct(t *testing.T) {
	const (
		locking = "[sync.Mutex.Lock, synctest bubble 1]:\ninternal/sync.runtime_SemacquireMutex(0x1)\n\tsema.go:95\nsync.(*Mutex).Lock(...)\n\tmutex.go:46\n"
		library = module + "internal/engine/progress.(*Loop).Lock(0x1)\n\tloop.go:1\n"
		program = "main.handle({0x1, 0x2})\n\tsolver/main.go:7 +0x1d\n"
		handler = program + runHandler + "(...)\n\tscope.go:1\n"
	)
	for traceback, want := range map[string]State{
		locking + library + program:                                                   Acting,
		locking + program + library + program:                                         Dependent,
		"[runnable]:\n" + program:                                                     Acting,
		"[sleep]:\ntime.Sleep(0x1)\n\ttime.go:363\n" + handler:                        Acting,
		"[IO wait]:\ninternal/poll.runtime_pollWait(0x1)\n\tnetpoll.go:1\n" + program: Acting,
		"[semacquire]:\nruntime.GC()\n\tmgc.go:1\n" + program:                         Acting,
		"[select (durable)]:\n" + handler:                                             Blocked,
		"[chan receive, 2 minutes]:\n" + handler:                                      Blocked,
		"[chan send]:\n" + program:                                                    Dependent,
		"[select (no cases)]:\n" + program:                                            Dependent,
		"[select]:\n" + waitLoop + "(0x1)\n\twait.go:1\n" + program:                   Waiting,
	} {
		assert.Equal(t, want, tracebacks{"the caller", "goroutine 7 " + traceback}.finding().State, traceback)
	}
}

func TestGoroutinesThatOnlyLookIdleAreActing(t *testing.T) {
	for name, functions := range map[string][]string{
		"it starts a collection": {"runtime.gopark", "runtime.semacquire1", "runtime.gcStart", "runtime.mallocgc", "main.compute", exit},
		"it has only just begun": {startTask, exit},
	} {
		var s stack
		for _, function := range functions {
			s = append(s, runtime.Frame{Function: function})
		}
		assert.Equal(t, Acting, s.state(false), name)
	}
}

func TestADependentGoroutineMayWaitForAnotherRanks(t *testing.T) {
	own := Owner{"run", 0}
	c := Census{ranks: map[Owner]Finding{own: {State: Dependent}}, anyone: Finding{State: Acting}}
	require.Equal(t, Acting, c.Could(own).State)
}

func TestAProgramsLabelDoesNotHideItsGoroutine(t *testing.T) {
	owner, begun, end := Owner{"run", 3}, make(chan struct{}), make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		pprof.Do(owner.Label(context.Background()), pprof.Labels("rank", "0"), func(context.Context) {
			close(begun)
			<-end
		})
	})
	<-begun
	assert.GreaterOrEqual(t, After(Edition()).Of(owner).State, Blocked)
	close(end)
	group.Wait()
}
