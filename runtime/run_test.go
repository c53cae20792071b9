package runtime_test

import (
	"bytes"
	"context"
	"log/slog"
	goruntime "runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func barrier(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }

func TestRunsSideBySideAndInsideEachOtherNeverMeet(t *testing.T) {
	var runs sync.WaitGroup
	for ranks := 1; ranks <= 4; ranks++ {
		runs.Go(func() {
			assert.NoError(t, runtime.Run(t.Context(), func(ctx context.Context, outer *runtime.Comm) error {
				require.Equal(t, ranks, sumOf(t, ctx, outer, 1))
				return runtime.Run(ctx, func(ctx context.Context, inner *runtime.Comm) error {
					require.Equal(t, 1, inner.Size(), "the default")
					return barrier(ctx, outer)
				})
			}, runtime.Ranks(ranks)))
		})
	}
	runs.Wait()
}

func TestManyRanksAndManyCalls(t *testing.T) {
	ranktest.Run(t, ranktest.Scale(200, 40), func(ctx context.Context, c *runtime.Comm) error {
		require.Equal(t, c.Size()*(c.Size()-1)/2, sumOf(t, ctx, c, c.Rank()))
		return nil
	})
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		for i := range ranktest.Scale(70_000, 2000) { // more than 16 bits count
			if x := []int{i}; collective.Allreduce(ctx, c, x, x, collective.Sum) != nil || x[0] != 2*i {
				require.Fail(t, "wrong sum", "call %d", i)
			}
		}
		return nil
	})
}

func TestOtherGoroutinesRunDuringAWaitOnOneProcessor(t *testing.T) {
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		for i := range 100 {
			go func() { assert.NoError(t, runtime.Send(ctx, c, 0, 0, []int{i})) }()
			got, _ := recvOne(t, ctx, c, 0, 0)
			require.Equal(t, i, got)
		}
		return nil
	})
}

func TestBadSettingsAreErrorsThatListTheValidOnes(t *testing.T) {
	for _, ranks := range []int{0, -1, 4097} {
		ranktest.RequireError(t, runtime.Run(t.Context(), barrier, runtime.Ranks(ranks)), runtime.ErrArgument, "1 to 4096")
	}
	for variable, says := range map[string]string{
		"TUTTI_ALGO":      "recursive-doubling, rabenseifner, ring, tree",
		"TUTTI_LOG":       "debug, info, warn, error",
		"TUTTI_TRANSPORT": "mpi",
		"TUTTI_TUNING":    "",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "nonsense")
			ranktest.RequireError(t, runtime.Run(t.Context(), barrier), runtime.ErrArgument, variable, "nonsense", says)
		})
	}
}

func TestTheEnvironmentNamesTheAllreduceWhereTheCallDoesNot(t *testing.T) {
	t.Setenv("TUTTI_ALGO", " Radix(k=3)\r\n")
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		require.Equal(t, 3, sumOf(t, ctx, c, 1))
		require.Equal(t, "radix(k=3)", collective.LastAlgorithm(c))
		x := []int{1}
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(collective.Tree)))
		require.Equal(t, "tree", collective.LastAlgorithm(c))
		return nil
	})
}

// journal is a log that a test can read while ranks write it.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) option() runtime.Option {
	return runtime.Logger(slog.New(slog.NewTextHandler(j, nil)))
}

// await returns once the log says something, or ctx ends.
func (j *journal) await(ctx context.Context, text string) {
	for ctx.Err() == nil && !strings.Contains(j.String(), text) {
		time.Sleep(time.Millisecond)
	}
}

func TestTheDebugLogGivesTheAlgorithmAndIsOffByDefault(t *testing.T) {
	var log journal
	main := func(ctx context.Context, c *runtime.Comm) error { return waitingCalls["Allreduce"](ctx, c, 0) }
	ranktest.Run(t, 2, main, log.option())
	require.Empty(t, log.String())
	t.Setenv("TUTTI_LOG", "DEBUG")
	ranktest.Run(t, 2, main, log.option())
	require.Regexp(t, `rank=1 call="Allreduce\(1 of int, Sum\)" comm=world algorithm=recursive-doubling`, log.String())
}

func TestALongWaitIsLoggedOnceAndGoesOn(t *testing.T) {
	var log journal
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		c, err := world.Split(ctx, 7, -world.Rank())
		require.NoError(t, err)
		if world.Rank() == 1 {
			log.await(ctx, "call=Allreduce")
			time.Sleep(100 * time.Millisecond)
		}
		require.Equal(t, 2, sumOf(t, ctx, c, 1))
		return nil
	}, log.option(), runtime.WarnAfter(20*time.Millisecond))
	require.Contains(t, log.String(), `level=WARN msg="still waiting" rank=0 call=Allreduce comm=world.Split(7) for="rank 1" waited=`)
	require.Equal(t, 1, strings.Count(log.String(), "call=Allreduce"))
}

// tally is an object that counts its calls.
type tally struct{ calls int }

func (o *tally) Count(context.Context, int) error { o.calls++; return nil }

func (o *tally) Summed(context.Context, []int) error { o.calls++; return nil }

func TestAnEpochThatCannotEndSaysWhatIsOutstanding(t *testing.T) {
	var log journal
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p, err := objgroup.New(ctx, c, "tallies", new(tally))
		require.NoError(t, err)
		reduce := func(ctx context.Context) error {
			return objgroup.Allreduce(ctx, p, (*tally).Summed, []int{0}, []int{1}, collective.Sum)
		}
		if c.Rank() == 1 {
			log.await(ctx, "call=LocalEpoch")
			return reduce(ctx)
		}
		return c.LocalEpoch(ctx, reduce)
	}, log.option(), runtime.WarnAfter(20*time.Millisecond))
	require.Regexp(t, `rank=0 call=LocalEpoch .*for="rank 1"`, log.String())
	require.Regexp(t, `rank=0 call=LocalEpoch .*reduction for tally.Summed of group \\"tallies`, log.String())
	require.Equal(t, 1, strings.Count(log.String(), "call=LocalEpoch"))
}
