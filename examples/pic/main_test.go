package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

var small = settings{plasma: plasma{Side: 4, Particles: 200}, steps: 30, balanceEvery: 4, saveEvery: 100}

// output returns what rank 0 prints. run itself compares every particle with its closed form.
func output(t *testing.T, ranks int, s settings) (string, error) {
	outs := make([]strings.Builder, ranks)
	err := ranktest.Try(t, ranks, func(ctx context.Context, world *runtime.Comm) error { return run(ctx, world, s, &outs[world.Rank()]) })
	return outs[0].String(), err
}

func TestCrowdedCellsSpread(t *testing.T) {
	s := small
	s.crowd = true
	out, err := output(t, 3, s)
	require.NoError(t, err)
	require.Regexp(t, `^step 1: imbalance 2.000 -> `, out)
	require.Regexp(t, `steps 0 to 30 in .* with [1-9]\d* moves of cells; all match`, out)
}

func TestRestartsOnOtherNumbersOfRanks(t *testing.T) {
	s := small
	s.checkpoint = t.TempDir()
	for i, ranks := range []int{3, 1, 5} {
		s.steps = 10 * (i + 1)
		out, err := output(t, ranks, s)
		require.NoError(t, err)
		require.Contains(t, out, fmt.Sprintf("on %d ranks: steps %d to %d in", ranks, s.steps-10, s.steps))
	}
	s.Side++
	_, err := output(t, 2, s)
	require.ErrorContains(t, err, "is of -side 4 -particles 200, after 30 steps")
}

func TestCheckSeesAMissedStepAndAWrongCell(t *testing.T) {
	q := small.start(7)
	q.advance()
	c, here := cell{Plasma: small.plasma, Particles: []particle{q}}, small.cellOf(q)
	require.NoError(t, c.check(here, 1))
	require.Error(t, c.check(here, 2))
	require.Error(t, c.check(index{here[0] + 1, here[1]}, 1))
}
