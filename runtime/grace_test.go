package runtime_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/runtime"
)

var errDiskFull = errors.New("the disk is full")

// slowSaver fails on rank 1, whereupon rank 0 saves for the given time.
func slowSaver(takes time.Duration) func(context.Context, *runtime.Comm) error {
	return func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			return errDiskFull
		}
		<-ctx.Done()
		time.Sleep(takes)
		return nil
	}
}

func TestGoroutineRanksHaveTheGrace(t *testing.T) {
	for name, c := range map[string]struct {
		variable     string
		opts         []runtime.Option
		takes, lasts time.Duration
	}{
		"in time":  {"", nil, 29 * time.Second, 29 * time.Second},
		"too late": {"", nil, time.Hour, 30 * time.Second},
		"option":   {"", []runtime.Option{runtime.Grace(time.Minute)}, time.Hour, time.Minute},
		"variable": {"2s", []runtime.Option{runtime.Grace(time.Minute)}, time.Hour, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TUTTI_GRACE", c.variable)
			synctest.Test(t, func(t *testing.T) {
				var log bytes.Buffer
				began := time.Now()
				err := runtime.Run(t.Context(), slowSaver(c.takes), append(c.opts, runtime.Ranks(2), runtime.Logger(slog.New(slog.NewTextHandler(&log, nil))))...)
				require.ErrorIs(t, err, errDiskFull)
				assert.InDelta(t, c.lasts, time.Since(began), float64(100*time.Millisecond))
				assert.Contains(t, log.String(), "rank 1: the disk is full")
				if c.lasts < c.takes {
					assert.ErrorContains(t, err, "gave up on rank 0 after the grace")
				}
				time.Sleep(c.takes)
			})
		})
	}
}

func TestShutdownOutlastsTheGraceAndReportsAFailureToSave(t *testing.T) {
	for _, saveErr := range []error{nil, errDiskFull} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			saved := false
			err := runtime.Run(ctx, func(ctx context.Context, c *runtime.Comm) error {
				if <-ctx.Done(); c.Rank() == 1 {
					return ctx.Err()
				}
				time.Sleep(time.Hour)
				saved = true
				return saveErr
			}, runtime.Ranks(2))
			assert.True(t, saved)
			assert.Equal(t, saveErr == nil, errors.Is(err, context.Canceled), "%v", err)
			assert.Equal(t, saveErr != nil, errors.Is(err, errDiskFull), "%v", err)
		})
	}
}

func TestBadGrace(t *testing.T) {
	require.ErrorContains(t, runtime.Run(t.Context(), slowSaver(0), runtime.Grace(-time.Second)), "cannot be negative")
	for _, value := range []string{"soon", "10", "-1s"} {
		t.Setenv("TUTTI_GRACE", value)
		require.ErrorContains(t, runtime.Run(t.Context(), slowSaver(0)), `TUTTI_GRACE is "`+value+`"`)
	}
}
