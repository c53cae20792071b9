package tuttitest_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
	"github.com/tutti/tutti/tuttitest"
)

type caller struct{ f func() }

func (c *caller) Call(context.Context, int) error { c.f(); return nil }

// planted are the ways in which rank 1 stops, each with all that the test must then say.
var planted = map[string]struct {
	stop tuttitest.Main
	says string
}{
	"Fatal": {func(_ context.Context, t testing.TB, _ *runtime.Comm) error {
		t.Fatal("planted")
		return nil
	}, `failure_test.go:\d+: rank 1: planted\n--- FAIL`},
	"FailNow": {func(_ context.Context, t testing.TB, _ *runtime.Comm) error {
		t.FailNow()
		return nil
	}, `failure_test.go:\d+: rank 1: stopped\n--- FAIL`},
	"require": {func(_ context.Context, t testing.TB, _ *runtime.Comm) error {
		require.Zero(t, 1, "planted")
		return nil
	}, `failure_test.go:\d+: rank 1: \n\s+Error Trace:(?s:.*)Should be zero(?s:.*)planted\n--- FAIL`},
	"Skip": {func(_ context.Context, t testing.TB, _ *runtime.Comm) error {
		t.Skip("planted")
		return nil
	}, `failure_test.go:\d+: rank 1: planted\n--- PASS.*\n\s+--- SKIP`},
	"error": {func(context.Context, testing.TB, *runtime.Comm) error {
		return errors.New("planted")
	}, `failure_test.go:\d+: rank 1: planted\n--- FAIL`},
	"panic": {func(context.Context, testing.TB, *runtime.Comm) error {
		panic("planted")
	}, `failure_test.go:\d+: rank 1: panic: planted\n(?s:.*)--- FAIL`},
	"in a goroutine": {func(ctx context.Context, t testing.TB, world *runtime.Comm) error {
		var worker sync.WaitGroup
		worker.Go(func() { require.Zero(t, 1, "planted") })
		_, err := runtime.Recv(ctx, world, 0, 0, []int{})
		worker.Wait()
		return err
	}, `failure_test.go:\d+: rank 1: \n(?s:.*)planted\n--- FAIL`},
	"in a background function": {func(ctx context.Context, t testing.TB, world *runtime.Comm) error {
		return world.Go(ctx, func(context.Context, *runtime.Comm) error {
			t.Fatalf("%s", "planted")
			return nil
		}).Wait()
	}, `failure_test.go:\d+: rank 1: planted\n--- FAIL`},
	"deadlock": {func(ctx context.Context, _ testing.TB, world *runtime.Comm) error {
		_, err := runtime.Recv(ctx, world, 0, 6, []int{})
		return err
	}, `(?s:.*)deadlock of ranks(?s:.*)rank 1 waits in Recv on world for rank 0 with tag 6 at tuttitest/failure_test.go(?s:.*)--- FAIL`},
}

const plantedVariable = "PLANTED_STOP"

// child runs tests in another process, which may fail, and returns what it prints.
func child(t *testing.T, pattern, stop string) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=1m", "-test.run="+pattern)
	cmd.Env = append(os.Environ(), plantedVariable+"="+stop, "GORACE=atexit_sleep_ms=0")
	output, _ := cmd.CombinedOutput()
	// A busy machine adds warnings of long waits.
	return regexp.MustCompile(`(?m)^(=== |\s*time=).*\n`).ReplaceAllString(string(output), "")
}

func TestOneRankStopsTheTestAndTheOthersStaySilent(t *testing.T) {
	if p, ok := planted[os.Getenv(plantedVariable)]; ok {
		tuttitest.Run(t, func(ctx context.Context, t testing.TB, world *runtime.Comm) error {
			if world.Rank() == 1 {
				return p.stop(ctx, t, world)
			}
			require.NoError(t, collective.Barrier(ctx, world), "consequent")
			return nil
		}, tuttitest.Ranks(4), tuttitest.With(runtime.WarnAfter(100*time.Millisecond)))
		return
	}
	for name, p := range planted {
		output := child(t, t.Name(), name)
		require.Regexp(t, `^\s+`+p.says, output, name)
		if name != "deadlock" {
			require.NotContains(t, output, "consequent", name)
		}
	}
}

func TestAHandlerStopsTheTest(t *testing.T) {
	if os.Getenv(plantedVariable) == "" {
		require.Regexp(t, `^\s+failure_test.go:\d+: rank 2: planted\n--- FAIL`, child(t, t.Name(), "handler"))
		return
	}
	tuttitest.Run(t, func(ctx context.Context, t testing.TB, world *runtime.Comm) error {
		callers, err := objgroup.New(ctx, world, "caller", &caller{func() { t.Fatal("planted") }})
		require.NoError(t, err)
		require.NoError(t, world.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Send(ctx, callers, 2, (*caller).Call, 0)
		}))
		return nil
	}, tuttitest.Ranks(3))
}

func TestAFailureUnderDelaysSaysHowToRepeatIt(t *testing.T) {
	if os.Getenv(plantedVariable) != "" {
		tuttitest.Run(t, func(_ context.Context, t testing.TB, _ *runtime.Comm) error {
			require.NotRegexp(t, "seed=[34]", t.Name())
			return nil
		}, tuttitest.Ranks(2), tuttitest.Delays(40))
		return
	}
	output := child(t, t.Name(), "seed")
	require.NotContains(t, output, "seed=4")
	advice := regexp.MustCompile(`delays of seed 3; for the same again: -run '(.*)'`).FindStringSubmatch(output)
	require.NotNil(t, advice, output)
	require.Regexp(t, `--- FAIL: \S+/ranks=2 .*\n\s+--- FAIL: \S+/seed=3 .*\nFAIL`, child(t, advice[1], "seed"))
}

func TestABadOptionIsNamed(t *testing.T) {
	bad := map[string]tuttitest.Option{"Ranks": tuttitest.Ranks(), "Hosts": tuttitest.Hosts(0), "Delays": tuttitest.Delays(-1)}
	if os.Getenv(plantedVariable) != "" {
		for name, opt := range bad {
			t.Run(name, func(t *testing.T) { tuttitest.Run(t, nil, opt) })
		}
		return
	}
	output := child(t, t.Name(), "option")
	for name := range bad {
		require.Contains(t, output, "tuttitest."+name+" needs")
	}
}
