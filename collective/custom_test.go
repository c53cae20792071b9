package collective_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/oracle"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// pipeline is a user's allreduce: the sum grows up the ranks, and the result
// comes back down. Its field, which spoils it, also makes it incomparable.
type pipeline struct {
	spoil func(steps []schedule.Step) []schedule.Step // on rank 1
}

func (pipeline) Name() string { return "pipeline" }

func (a pipeline) Schedule(p schedule.Params) (schedule.Schedule, error) {
	if p.Collective != schedule.Allreduce {
		return schedule.Schedule{}, schedule.ErrUnsupported
	}
	src, dst, work := schedule.Place{Buffer: schedule.Src}, schedule.Place{Buffer: schedule.Dst}, schedule.Place{Buffer: schedule.Work}
	steps := []schedule.Step{{Action: schedule.Copy, From: src, To: work}}
	if p.Rank > 0 {
		steps[0].Action, steps[0].Peer = schedule.RecvLeft, p.Rank-1
	}
	if p.Rank == p.Size-1 {
		steps[0].To = dst
	} else {
		steps = append(steps, schedule.Step{Action: schedule.Send, Peer: p.Rank + 1, From: work},
			schedule.Step{Action: schedule.Recv, Peer: p.Rank + 1, To: dst})
	}
	if p.Rank > 0 {
		steps = append(steps, schedule.Step{Action: schedule.Send, Peer: p.Rank - 1, From: dst})
	}
	for i := range steps {
		steps[i].Count = p.Count
	}
	if a.spoil != nil && p.Rank == 1 {
		steps = a.spoil(steps)
	}
	return schedule.Schedule{Steps: steps, RankOrder: true}, nil
}

func TestAUsersAlgorithmRunsThroughUsing(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		all := inputs(ranks, 100_001, (*rand.Rand).Int64)
		want := oracle.Reduce(all, nil, add)
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			for _, a := range []collective.Algorithm{pipeline{}, &pipeline{}} {
				for _, n := range []int{0, 3, 3, len(want)} {
					x := slices.Clone(all[c.Rank()][:n])
					require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(a)))
					requireSame(t, want[:n], x)
					require.Equal(t, "pipeline", collective.LastAlgorithm(c))
				}
			}
			x := spans(c.Rank(), c.Rank(), 0, 4)
			require.NoError(t, collective.Allreduce(ctx, c, x, x, joinSpans, collective.Using(pipeline{})))
			require.Equal(t, spans(0, ranks-1, 0, 4), x)
			require.ErrorIs(t, collective.Barrier(ctx, c, collective.Using(pipeline{})), schedule.ErrUnsupported)
			return nil
		})
	}
}

func TestAnAlgorithmIsProvedOnceUnlessItChanges(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		x, asked, faulty := []int{1}, 0, false
		using := collective.Using(pipeline{func(s []schedule.Step) []schedule.Step {
			if asked++; faulty {
				s[0].Action = schedule.Recv
			}
			return s
		}})
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Max, using))
		asked = 0
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Max, using))
		require.Equal(t, c.Rank() == 1, asked > 0, "only rank 1 needs rank 1's steps")
		faulty = true
		ranktest.RequireError(t, collective.Allreduce(ctx, c, x, x, collective.Max, using), runtime.ErrArgument, "is faulty")
		return nil
	})
}

func TestAFaultyAlgorithmIsRefusedOnEveryRankBeforeItRuns(t *testing.T) {
	for fault, spoil := range map[string]func([]schedule.Step) []schedule.Step{
		"deadlock":        func(s []schedule.Step) []schedule.Step { s[1], s[2] = s[2], s[1]; return s },
		"a lost input":    func(s []schedule.Step) []schedule.Step { s[0].Action = schedule.Recv; return s },
		"the wrong order": func(s []schedule.Step) []schedule.Step { s[0].Action = schedule.RecvRight; return s },
		"out of bounds":   func(s []schedule.Step) []schedule.Step { s[2].To.Offset = 1; return s },
		"no such peer":    func(s []schedule.Step) []schedule.Step { s[1].Peer = 3; return s },
	} {
		ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
			x := []int{1, 2}
			err := collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(pipeline{spoil}))
			ranktest.RequireError(t, err, runtime.ErrArgument, "algorithm pipeline is faulty")
			require.Equal(t, []int{1, 2}, x, fault)
			return collective.Barrier(ctx, c)
		})
	}
}
