package collection_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/launch"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
	"github.com/tutti/tutti/tuttitest"
)

func TestMain(m *testing.M) {
	if launch.Launched() { // a process stays in touch with its job
		os.Exit(m.Run())
	}
	goleak.VerifyTestMain(m)
}

var errPlanted = errors.New("planted failure")

// cell records what it gets.
type cell struct {
	Weight  float64
	Fixed   bool
	Notes   []int
	Results [][]float64
	Hooks   string
	Data    []byte
	Any     any
}

type cells = collection.Proxy[int, cell]

func (c *cell) Load() float64 { return c.Weight }
func (c *cell) Pinned() bool  { return c.Fixed }

func (c *cell) BeforeMove(ctx context.Context) error {
	p, _ := collection.Self[int, cell](ctx)
	c.Hooks += fmt.Sprint("<", p.Comm().Rank())
	return nil
}

func (c *cell) AfterMove(ctx context.Context) error {
	p, _ := collection.Self[int, cell](ctx)
	c.Hooks += fmt.Sprint(">", p.Comm().Rank())
	return nil
}

func (c *cell) Note(_ context.Context, n int) error {
	if c.Notes = append(c.Notes, n); n == -1 {
		return errPlanted
	} else if n == -2 {
		panic("planted panic")
	}
	return nil
}

func (c *cell) Result(_ context.Context, result []float64) error {
	c.Results = append(c.Results, result)
	return nil
}

// spread makes count elements, of which element i starts on the rank that place returns.
func spread[E any](t testing.TB, ctx context.Context, c *runtime.Comm, count int, place func(i int) int, opts ...collection.Option) collection.Proxy[int, E] {
	local := map[int]*E{}
	for i := range count {
		if place(i)%c.Size() == c.Rank() {
			local[i] = new(E)
		}
	}
	p, err := collection.New(ctx, c, "cells", local, opts...)
	require.NoError(t, err)
	return p
}

func inTurn(i int) int { return i }

// placed is an element and its rank.
type placed[E any] struct {
	Rank    int
	Element *E
}

// everyElement gathers them, and requires that there are so many, each on one rank.
func everyElement[E any](t testing.TB, ctx context.Context, p collection.Proxy[int, E], count int) map[int]placed[E] {
	own, all := map[int]placed[E]{}, map[int]placed[E]{}
	for i, e := range p.Local() {
		own[i] = placed[E]{p.Comm().Rank(), e}
	}
	parts, err := collective.AllgatherValues(ctx, p.Comm(), own)
	require.NoError(t, err)
	total := 0
	for _, part := range parts {
		maps.Copy(all, part)
		total += len(part)
	}
	require.Equal(t, [2]int{count, count}, [2]int{total, len(all)})
	return all
}

// everywhere runs a test on one host, on several, and under delays.
func everywhere(t *testing.T, test tuttitest.Main) {
	tuttitest.Run(t, test, tuttitest.Ranks(1, 2, 3, 11))
	t.Run("hosts", func(t *testing.T) { tuttitest.Run(t, test, tuttitest.Ranks(6), tuttitest.Hosts(3)) })
	t.Run("delays", func(t *testing.T) {
		tuttitest.Run(t, test, tuttitest.Ranks(3, 6), tuttitest.Delays(ranktest.Size(50, 3, 1)))
	})
}
