// Package ranktest runs tests on goroutine ranks.
package ranktest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
	"github.com/tutti/tutti/runtime"
)

// hangLimit is longer than any test takes on a slow machine.
const hangLimit = 2 * time.Minute

// Main is a rank's function.
type Main = func(ctx context.Context, world *runtime.Comm) error

// Try runs main, with a deadline that turns a hang into an error.
func Try(t testing.TB, ranks int, main Main, opts ...runtime.Option) error {
	return try(t.Context(), t, ranks, main, opts...)
}

func try(ctx context.Context, t testing.TB, ranks int, main Main, opts ...runtime.Option) error {
	ctx, cancel := context.WithTimeout(ctx, hangLimit)
	defer cancel()
	err := runtime.Run(ctx, main, append(opts, runtime.Ranks(ranks))...)
	require.NoError(t, ctx.Err(), "the ranks hung: %v", err)
	return err
}

// Run runs main and requires that it succeeds. An assertion that fails in main
// ends the other ranks too.
func Run(t testing.TB, ranks int, main Main, opts ...runtime.Option) {
	t.Helper()
	require.NoError(t, Try(t, ranks, main, opts...))
}

// Errors runs main and returns each rank's error, which the library is not told
// of, and then that of the Run.
func Errors(t testing.TB, ranks int, main Main, opts ...runtime.Option) ([]error, error) {
	errs := make([]error, ranks)
	err := Try(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
		errs[world.Rank()] = main(ctx, world)
		return nil
	}, opts...)
	return errs, err
}

// RequireError requires that err is of a kind and says all the given things.
func RequireError(t testing.TB, err, kind error, says ...string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	for _, text := range says {
		require.ErrorContains(t, err, text)
	}
}

// RequireBlame is RequireError that also requires exactly these ranks at fault.
func RequireBlame(t testing.TB, err, kind error, ranks []int, says ...string) {
	t.Helper()
	RequireError(t, err, kind, says...)
	var details *runtime.Error
	require.ErrorAs(t, err, &details)
	require.Equal(t, ranks, details.Ranks, "%v", err)
}

// Light reports whether heavy tests should shrink. They do under the race detector, and
// unless the long set or the flag -full is asked for.
func Light() bool { return Race || !suite.Long() && !*full }

// Scale returns full, or light if heavy tests should shrink.
func Scale[T any](full, light T) T {
	if Light() {
		return light
	}
	return full
}
