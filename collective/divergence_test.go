package collective_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/explain"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// exchanges is an allreduce for a power of two of ranks. In each round a rank adds a
// partner's whole vector to the right of its own.
type exchanges struct {
	// swing chooses the partners of Swing's short form, and not those of recursive doubling.
	swing    bool
	declared func(rank int) bool
}

func (exchanges) Name() string { return "exchanges" }

func (a exchanges) Schedule(p schedule.Params) (schedule.Schedule, error) {
	s := schedule.Schedule{RanksMayDiffer: a.declared != nil && a.declared(p.Rank)}
	from, to := schedule.Place{Buffer: schedule.Src}, schedule.Place{Buffer: schedule.Work}
	for bit, distance := 1, 1; bit < p.Size; bit, distance = 2*bit, 1-2*distance {
		peer := p.Rank ^ bit
		if a.swing {
			peer = (p.Rank + p.Size + distance*(1-p.Rank%2*2)) % p.Size
		}
		if 2*bit == p.Size {
			to.Buffer = schedule.Dst
		}
		s.Steps = append(s.Steps, schedule.Step{Action: schedule.Send, Peer: peer, Count: p.Count, From: from},
			schedule.Step{Action: schedule.RecvRight, Peer: peer, Count: p.Count, From: from, To: to})
		from = to
	}
	return s, nil
}

func everyRank(int) bool { return true }

func reduceOne[T any](ctx context.Context, c *runtime.Comm, x T, op collective.Op, a collective.Algorithm) (T, error) {
	dst := make([]T, 1)
	err := collective.Allreduce(ctx, c, dst, []T{x}, op, collective.Using(a))
	return dst[0], err
}

func TestRanksThatWouldRoundDifferentlyAreRefused(t *testing.T) {
	ranktest.Run(t, 8, func(ctx context.Context, c *runtime.Comm) error {
		swing, x := exchanges{swing: true}, float64(c.Rank())
		sum, err := reduceOne(ctx, c, c.Rank(), collective.Sum, swing)
		require.NoError(t, err, "integers do not round")
		require.Equal(t, 28, sum)
		greatest, err := reduceOne(ctx, c, x, collective.Max, swing)
		require.NoError(t, err, "nor does Max")
		require.Equal(t, 7, int(greatest))

		for _, op := range []collective.Op{collective.Sum, collective.Prod, collective.Avg} {
			_, err := reduceOne(ctx, c, x, op, swing)
			ranktest.RequireError(t, err, runtime.ErrArgument, "different bits of float64", "dst[0] is ", "RanksMayDiffer")
		}
		_, err = reduceOne(ctx, c, complex(x, x), collective.Sum, swing)
		ranktest.RequireError(t, err, runtime.ErrArgument, "different bits of complex128")

		for _, a := range []exchanges{{swing: true, declared: everyRank}, {}} {
			sum, err := reduceOne(ctx, c, x, collective.Sum, a)
			require.NoError(t, err, "it is declared, or operands are only swapped")
			require.Equal(t, 28, int(sum))
		}
		return nil
	})
}

// brackets is an allreduce of three ranks in rank order, which rank 2 associates to the right.
type brackets struct{}

func (brackets) Name() string { return "brackets" }

func (brackets) Schedule(p schedule.Params) (schedule.Schedule, error) {
	operand := func(rank int) schedule.Place { return schedule.Place{Buffer: schedule.Work, Offset: rank * p.Count} }
	steps := []schedule.Step{{Action: schedule.Copy, To: operand(p.Rank)}}
	for _, peer := range []int{(p.Rank + 1) % 3, (p.Rank + 2) % 3} {
		steps = append(steps, schedule.Step{Action: schedule.Send, Peer: peer})
	}
	for _, peer := range []int{(p.Rank + 1) % 3, (p.Rank + 2) % 3} {
		steps = append(steps, schedule.Step{Action: schedule.Recv, Peer: peer, To: operand(peer)})
	}
	first := p.Rank / 2
	steps = append(steps, schedule.Step{Action: schedule.Combine, From: operand(first), With: operand(first + 1), To: operand(first)},
		schedule.Step{Action: schedule.Combine, From: operand(0), With: operand(2 - first), To: schedule.Place{Buffer: schedule.Dst}})
	for i := range steps {
		steps[i].Count = p.Count
	}
	return schedule.Schedule{Steps: steps, RankOrder: true}, nil
}

func TestAFuncOnFloatsMayRoundToo(t *testing.T) {
	type weight struct{ Grams float32 }
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		_, err := reduceOne(ctx, c, weight{1}, collective.Func(func(a, b weight) weight { return weight{a.Grams + b.Grams} }), brackets{})
		ranktest.RequireError(t, err, runtime.ErrArgument, "dst[0] is ((0+1)+2) on rank 0, but (0+(1+2)) on rank 2")
		digits, err := reduceOne(ctx, c, 1<<c.Rank(), collective.Func(func(a, b int) int { return a + b }), brackets{})
		require.Equal(t, 0b111, digits)
		return err
	})
}

func TestExplainSaysWhetherRanksRoundAlike(t *testing.T) {
	text := func(a schedule.Algorithm) string {
		var out strings.Builder
		require.NoError(t, explain.Text(&out, a, schedule.Params{Size: 8, Count: 2}))
		return out.String()
	}
	require.Regexp(t, "different orders: dst.0. is .*\nrefused on floats", text(exchanges{swing: true}))
	require.Regexp(t, "different orders: .*\n.*as the algorithm declares", text(exchanges{swing: true, declared: everyRank}))
	require.NotContains(t, text(exchanges{}), "different")
}

func TestAllRanksMustDeclareAlike(t *testing.T) {
	_, err := schedule.Check(exchanges{declared: func(rank int) bool { return rank == 1 }}, schedule.Params{Size: 2, Count: 1})
	require.ErrorContains(t, err, "rank 0 and rank 1 differ in RanksMayDiffer")
}

func TestTheLibrarysAlgorithmsRoundAlikeOnAllRanks(t *testing.T) {
	all := append(schedule.Builtin(), schedule.Hierarchical(schedule.Ring, schedule.Circulant), schedule.Hierarchical(schedule.Mesh, schedule.Mesh))
	for _, a := range all {
		for size := 1; size <= 13 && a != schedule.Bruck; size++ {
			hosts := make([]int, size)
			for rank := range hosts {
				hosts[rank] = rank % 3
			}
			report, err := schedule.Check(a, schedule.Params{Size: size, Count: 29, Hosts: hosts})
			require.NoError(t, err)
			require.Empty(t, report.Divergence, "%s on %d ranks", a.Name(), size)
		}
	}
}
