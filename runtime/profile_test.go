package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/ranktest/delayed"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// profileOf returns what a Run prints.
func profileOf(t *testing.T, run func()) string {
	t.Setenv("TUTTI_PROFILE", "1")
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer file.Close()
	defer func(old *os.File) { os.Stderr = old }(os.Stderr)
	os.Stderr = file
	run()
	text, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	return string(text)
}

func TestTheProfileCountsEachCallAtEachSite(t *testing.T) {
	var want sync.Map
	// expect notes the row of the call whose error it is given.
	expect := func(row string, err error) {
		_, _, line, _ := goruntime.Caller(1)
		want.Store(fmt.Sprintf("%s runtime/profile_test.go:%d", row, line), nil)
		if err != nil {
			t.Error(err)
		}
	}
	second := func(_ any, err error) error { return err }
	third := func(_, _ any, err error) error { return err }
	text := profileOf(t, func() {
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			v, other := make([]int32, 4), 1-c.Rank()
			for range 3000 {
				expect("Allreduce 3000 48000 2", collective.Allreduce(ctx, c, v, v, collective.Sum))
				expect("Allreduce 3000 12000 2", collective.Allreduce(ctx, c, v[:1], v[:1], collective.Sum))
				expect("Broadcast 3000 24000 2", collective.Broadcast(ctx, c, v[:2], 0))
				if c.Rank() == 0 {
					expect("Send 3000 36000 1", runtime.Send(ctx, c, 1, 0, v[:3]))
				} else {
					expect("Recv 3000 36000 1", second(runtime.Recv(ctx, c, 0, 0, v)))
				}
			}
			a, err := grid.New[int32](ctx, c, []int{8}, grid.Halo(1), grid.Periodic(0))
			require.NoError(t, err)
			p, err := objgroup.New(ctx, c, "g", new(tally))
			require.NoError(t, err)
			elements, err := collection.New(ctx, c, "e", map[int]*member{c.Rank(): {}})
			require.NoError(t, err)
			stream := objgroup.NewStream(p, (*tally).Count)
			for range 5 {
				expect("Exchange 5 * 2", second(collective.Exchange(ctx, c, map[int][]int32{other: v})))
				expect("AllgatherValues 5 * 2", second(collective.AllgatherValues(ctx, c, "text")))
				expect("AllgatherV 5 80 2", third(collective.AllgatherV(ctx, c, nil, v)))
				expect("AllgatherV 5 * 2", third(collective.AllgatherV(ctx, c, nil, v, collective.Using(schedule.Direct))))
				expect("grid.Exchange 5 80 2", a.Exchange(ctx))
				var r *runtime.Request
				expect("StartRecv 5 40 2", second(assign(&r, runtime.StartRecv(ctx, c, other, 1, v)), nil))
				expect("Send 5 40 2", runtime.Send(ctx, c, other, 1, []int32{1, 2}))
				expect("Wait 5 0 2", r.Wait())
				send := func(ctx context.Context) error {
					expect("objgroup.Send 5 40 2", objgroup.Send(ctx, p, other, (*tally).Count, 1))
					expect("collection.Send 5 * 2", collection.Send(ctx, elements, other, (*member).Take, 1))
					return errors.Join(stream.Send(ctx, other, 1), stream.Send(ctx, other, 1))
				}
				expect("Epoch 5 0 2", c.Epoch(ctx, send))
			}
			return nil
		})
	})
	want.Store("handler 15 * 2 tally.Count", nil)
	want.Store("Stream.Send 10 80 2 tally.Count", nil)
	var rows []string
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) == 8 {
			rows = append(rows, strings.Join([]string{f[0], f[1], f[4], f[5], f[7]}, " "), strings.Join([]string{f[0], f[1], "*", f[5], f[7]}, " "))
		}
	}
	for row := range want.Range {
		require.Contains(t, rows, row, text)
	}
	require.Regexp(t, `Allreduce +3000 .* 2 +[a-z-]+ +runtime/`, text)
}

func assign[T any](to *T, v T) T {
	*to = v
	return v
}

type member struct{ Sum int }

func (m *member) Take(_ context.Context, n int) error {
	m.Sum += n
	return nil
}

func TestTheProfileBlamesTheRankThatIsLate(t *testing.T) {
	for name, program := range delayed.Programs {
		for _, usual := range []time.Duration{0, 4 * time.Millisecond} {
			text := profileOf(t, func() {
				synctest.Test(t, func(t *testing.T) {
					ranktest.Run(t, 8, func(ctx context.Context, c *runtime.Comm) error {
						return program(ctx, c, 40, delayed.Work(c, 3, usual, 20*time.Millisecond))
					})
				})
			})
			require.GreaterOrEqual(t, delayed.Blame(text, 3), 90.0, "%s, with work of %v:\n%s", name, usual, text)
		}
	}
}

func TestTheProfileTimesEveryLongWait(t *testing.T) {
	text := profileOf(t, func() {
		synctest.Test(t, func(t *testing.T) {
			ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) (err error) {
				for i := 0; i < 2000 && err == nil; i++ {
					if c.Rank() == 1 && i == 1777 {
						time.Sleep(time.Second)
					}
					time.Sleep(time.Nanosecond)
					err = collective.Barrier(ctx, c)
				}
				return err
			})
		})
	})
	require.Regexp(t, `Barrier +2000 +1\.0000\d\d +1\.0000\d\d `, text)
	require.InDelta(t, 100, delayed.Blame(text, 1), 0.1)
}

func TestWaitingInTheBackgroundBlamesNobody(t *testing.T) {
	text := profileOf(t, func() {
		synctest.Test(t, func(t *testing.T) {
			ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
				time.Sleep(time.Duration(c.Rank()) * 3 * time.Second)
				r := c.Go(ctx, barrier)
				time.Sleep(time.Duration(1-c.Rank()) * 2 * time.Second)
				return r.Wait()
			})
		})
	})
	require.Regexp(t, `rank 1 +100\.0% +1\.000000 `, text)
}

func TestTheProfileSettingIsChecked(t *testing.T) {
	t.Setenv("TUTTI_PROFILE", "profile.txt")
	ranktest.RequireError(t, runtime.Run(t.Context(), barrier), runtime.ErrArgument, `TUTTI_PROFILE is "profile.txt"`)
}
