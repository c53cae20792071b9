//go:build race

package runtime_test

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// plantedRaces each have one, in the program's own code.
var plantedRaces = map[string]func(ctx context.Context, c *runtime.Comm, shared *int) error{
	"between ranks": func(ctx context.Context, c *runtime.Comm, shared *int) error {
		err := barrier(ctx, c)
		time.Sleep(20 * time.Millisecond) // until both have left the library
		*shared++
		time.Sleep(200 * time.Millisecond)
		return err
	},
	"on a buffer": func(ctx context.Context, c *runtime.Comm, _ *int) error {
		dst := make([]float32, 1000)
		r := c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			return collective.Allreduce(ctx, c, dst, make([]float32, 1000), collective.Sum)
		})
		dst[500] = 1
		time.Sleep(200 * time.Millisecond)
		return r.Wait()
	},
}

func TestTheRaceDetectorStillReportsAUsersRace(t *testing.T) {
	const variable = "PLANTED_RACE"
	if race := plantedRaces[os.Getenv(variable)]; race != nil {
		var shared int
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error { return race(ctx, c, &shared) })
		return
	}
	for name := range plantedRaces {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+name, "GORACE=atexit_sleep_ms=0")
		output, _ := child.CombinedOutput()
		require.Regexp(t, `(?s)DATA RACE.*race_test\.go`, string(output), name)
	}
}
