package progress

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/inproc"
)

// rank is a loop and its driver.
type rank struct {
	*Loop
	peer       transport.Port // leads here from another rank
	end        transport.Shared
	frames     uint64
	unattended int
	unfinished bool
	panicked   *fault.Error
}

func (r *rank) Sweep(effort Effort) {
	_, _ = r.end.Progress()
	for port := r.end.Port(1); port.Peek() != nil; port.Release() {
		r.frames++
	}
	if effort == Unattended {
		r.unattended++
	}
}

func (r *rank) Moves() uint64                { return r.frames }
func (r *rank) Idle(_, _ time.Duration)      {}
func (r *rank) Blame(w *diagnose.Wait) []int { return w.Needs }
func (r *rank) Blocked() bool                { return false }
func (r *rank) Unfinished() bool             { return r.unfinished }
func (r *rank) Panicked(err *fault.Error)    { r.panicked = err }

func (r *rank) locked(f func()) {
	r.Lock()
	defer r.Unlock()
	f()
}

// sweepsWithin lets the test's clock run, and counts the timer's sweeps.
func (r *rank) sweepsWithin(d time.Duration) (sweeps int) {
	time.Sleep(d)
	synctest.Wait()
	r.locked(func() { sweeps, r.unattended = r.unattended, 0 })
	return sweeps
}

// withRank runs a test on a clock that moves only while all its goroutines sleep.
func withRank(t *testing.T, test func(*testing.T, *rank)) {
	synctest.Test(t, func(t *testing.T) {
		ends := inproc.New(2)
		r := &rank{end: ends[0], peer: ends[1].Port(0)}
		r.Loop = New(0, true, ends[0], r)
		r.locked(func() { r.Begin(Session{Context: t.Context(), Fail: func(*fault.Error) {}}) })
		defer r.locked(r.End)
		test(t, r)
	})
}

type call struct {
	until func() bool
	entry Entry
	err   *fault.Error
	over  atomic.Bool
}

func (c *call) Poll() bool               { return c.Ready() }
func (c *call) Ready() bool              { return c.err != nil || c.until() }
func (c *call) Abandon(err *fault.Error) { c.err = err }
func (c *call) Describe() diagnose.Wait  { return diagnose.Wait{Call: "Recv", Needs: []int{1}} }

func (c *call) hasEnded() bool {
	synctest.Wait()
	return c.over.Load()
}

func never() bool { return false }

// block returns once a new goroutine is asleep in a wait.
func (r *rank) block(ctx context.Context, until func() bool) *call {
	c := &call{until: until}
	go func() {
		r.locked(func() { r.Wait(ctx, c, &c.entry) })
		c.over.Store(true)
	}()
	synctest.Wait()
	return c
}

func TestFramesWakeTheirWaitersAtOnce(t *testing.T) {
	withRank(t, func(t *testing.T, r *rank) {
		// The first to sleep listens for all, and must hand that on when it leaves.
		var calls []*call
		for _, frames := range []uint64{2, 1, 3} {
			calls = append(calls, r.block(t.Context(), func() bool { return r.frames >= frames }))
		}
		time.Sleep(time.Second)
		for _, c := range []*call{calls[1], calls[0], calls[2]} {
			require.False(t, c.hasEnded())
			_, ok := r.peer.Reserve(0)
			require.True(t, ok)
			r.peer.Send(transport.Header{}, false)
			require.True(t, c.hasEnded())
			require.Nil(t, c.err)
		}
	})
}

func TestUnlockWakesAWaiterThatIsReady(t *testing.T) {
	withRank(t, func(t *testing.T, r *rank) {
		ready := false
		c := r.block(t.Context(), func() bool { return ready })
		require.False(t, c.hasEnded())
		r.locked(func() { ready = true })
		require.True(t, c.hasEnded())
	})
}

func TestInterruptions(t *testing.T) {
	withRank(t, func(t *testing.T, r *rank) {
		ctx, cancel := context.WithCancel(t.Context())
		first, cancelled, last := r.block(t.Context(), never), r.block(ctx, never), r.block(t.Context(), never)
		cancel()
		require.True(t, cancelled.hasEnded() && !first.hasEnded())
		require.ErrorIs(t, cancelled.err, fault.ErrCancelled)
		require.Equal(t, []int{1}, cancelled.err.Ranks)

		require.True(t, r.Abort(fault.New(fault.ErrPeerFailed, "Run", []int{1}, "the first failure")))
		require.False(t, r.Abort(fault.New(fault.ErrPeerFailed, "Run", []int{1}, "the second failure")))
		for _, c := range []*call{first, last} {
			require.True(t, c.hasEnded())
			require.ErrorContains(t, c.err, "the first failure")
			require.False(t, c.entry.Listed())
		}
	})
}

func TestTheAccountAgesAndDoubtsItsWaits(t *testing.T) {
	withRank(t, func(t *testing.T, r *rank) {
		r.Lock()
		defer r.Unlock()
		calls := []*call{Foreground: {until: never}, Background: {until: never}, Always: {until: never}, {until: func() bool { return true }}}
		for i, c := range calls {
			r.List(t.Context(), &c.entry, c, []Confidence{Foreground, Background, Always}[min(i, 2)])
		}
		at := func(now time.Duration) (lines []string) {
			waits, _ := r.Waits(now)
			for _, w := range waits {
				lines = append(lines, fmt.Sprint(w.Serial, w.Age, w.Doubtful))
			}
			return lines
		}
		require.Equal(t, []string{"1 0s false", "2 0s true", "3 0s false"}, at(time.Second))
		r.Join(func() { require.Equal(t, []string{"1 1s false", "2 1s false", "3 1s false"}, at(2*time.Second)) })

		r.Unlock()
		r.Enter()
		r.Unlist(&calls[Background].entry)
		calls[Always].entry.Renew()
		require.Equal(t, []string{"1 2s true", "3 0s false"}, at(3*time.Second))
	})
}

func TestTheTimerSweepsOnlyWhileThatIsNeeded(t *testing.T) {
	withRank(t, func(t *testing.T, r *rank) {
		require.Zero(t, r.sweepsWithin(time.Second))
		r.locked(func() { r.unfinished = true; r.Remind() })
		require.Equal(t, 10, r.sweepsWithin(10*unfinishedPeriod))
		r.locked(func() { r.unfinished = false })
		require.Equal(t, 1, r.sweepsWithin(time.Second))
		r.locked(r.Relay)
		require.Equal(t, 5, r.sweepsWithin(5*relayPeriod))
		r.locked(r.End)
		require.Zero(t, r.sweepsWithin(time.Second))
		require.ErrorIs(t, r.Unusable("Send"), fault.ErrClosed)
	})
}

type handler func() error

func (h handler) Run(context.Context) error { return h() }

func TestOnlyTheHandlersOwnGoroutineMayNotWait(t *testing.T) {
	withRank(t, func(t *testing.T, r *rank) {
		var own, other, err error
		ask := func(answer *error) { r.locked(func() { *answer = fault.AsError(r.MayWait(t.Context(), "Recv")) }) }
		r.locked(func() {
			_, err = r.RunHandler(t.Context(), handler(func() error {
				ask(&own)
				go ask(&other)
				synctest.Wait()
				panic("the handler's")
			}), nil)
		})
		require.ErrorIs(t, own, fault.ErrArgument)
		require.NoError(t, other)
		require.ErrorContains(t, err, "the handler's")
		require.False(t, r.Handling())
	})
}

func TestAPanicUnderTheLockFailsTheJob(t *testing.T) {
	withRank(t, func(t *testing.T, r *rank) {
		r.locked(func() {
			defer r.Contain()
			panic("the op's")
		})
		require.ErrorContains(t, r.Failure(), "the op's")
		require.Same(t, r.Failure(), r.panicked)
	})
}

func TestRanksOnOtherHostsDoNotKeepAWaitFromSpinning(t *testing.T) {
	effort := func(remote bool, crowding int) [2]int {
		l := Loop{session: Session{Remote: remote}}
		l.SetMachine(machine.Machine{Crowding: crowding})
		return [2]int{l.Spins(), l.Glances()}
	}
	require.Equal(t, [2]int{spinPolls, spinGlances}, effort(false, 1))
	require.Equal(t, effort(false, 1), effort(true, 1))
	require.Zero(t, effort(true, 2))
}
