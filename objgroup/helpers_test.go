package objgroup_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errPlanted = errors.New("planted failure")

// actor is an object that records what it gets, and whose reactions a test sets.
type actor struct {
	objgroup.Proxy[actor]
	notes   []int
	results [][]int64
	others  [][]int64

	onNote   func(ctx context.Context, n int) error
	onResult func(ctx context.Context, result []int64) error
	onBytes  func(ctx context.Context, b []byte) error
}

func (a *actor) Note(ctx context.Context, n int) error {
	a.notes = append(a.notes, n)
	if a.onNote == nil {
		return nil
	}
	return a.onNote(ctx, n)
}

func (a *actor) Result(ctx context.Context, result []int64) error {
	a.results = append(a.results, result)
	if a.onResult == nil {
		return nil
	}
	return a.onResult(ctx, result)
}

func (a *actor) Other(_ context.Context, result []int64) error {
	a.others = append(a.others, result)
	return nil
}

func (a *actor) Bytes(ctx context.Context, b []byte) error { return a.onBytes(ctx, b) }

func (a *actor) note(ctx context.Context, rank, n int) error {
	return objgroup.Send(ctx, a.Proxy, rank, (*actor).Note, n)
}

func newActor(t *testing.T, ctx context.Context, c *runtime.Comm, name string) *actor {
	t.Helper()
	a := new(actor)
	var err error
	a.Proxy, err = objgroup.New(ctx, c, name, a)
	require.NoError(t, err)
	return a
}

type actorMain = func(ctx context.Context, c *runtime.Comm, a *actor) error

// withActors gives each rank its object of a group named "actors".
func withActors(t *testing.T, main actorMain) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error { return main(ctx, c, newActor(t, ctx, c, "actors")) }
}

func runActors(t *testing.T, ranks int, main actorMain) {
	t.Helper()
	ranktest.Run(t, ranks, withActors(t, main))
}

func nothing(context.Context) error { return nil }

// upTo returns 0 to n-1.
func upTo(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}
