package comm

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/inproc"
)

// rank is a table and what it stands on. One goroutine plays all ranks, without their locks.
type rank struct {
	progress.Driver
	link.Receiver
	*Table
	world *Comm
}

func (r *rank) Sweep(effort progress.Effort) { r.network.Sweep(effort) }

func (r *rank) OnFrame(_ *link.Peer, f *transport.Frame, _ progress.Effort) link.Outcome {
	n, err := wire.Decode[wire.Notice](f.Payload, r.world.Team().Size())
	if err != nil {
		panic(err)
	}
	r.Hear(f.Header, n)
	return link.Taken
}

func connect(size int) (ranks []*rank, settle func()) {
	everyone := team.World(make([]int, size))
	for i, end := range inproc.New(size) {
		r := new(rank)
		loop := progress.New(i, true, end, r)
		loop.Begin(progress.Session{})
		r.Table = NewTable(loop, link.New(loop, r, wire.NewErrors(nil), size, end, everyone.Members()))
		r.world, _ = r.Begin(everyone)
		ranks = append(ranks, r)
	}
	return ranks, func() {
		for _, r := range slices.Concat(ranks, ranks) {
			r.Sweep(progress.Thorough)
		}
	}
}

type part struct{ events []string }

func (p *part) Failed(*fault.Error) { p.events = append(p.events, "failed") }
func (p *part) Closed()             { p.events = append(p.events, "closed") }

var barrier = wire.Signature{Shape: &wire.Shape{Call: "Barrier"}}

func TestRanksDeriveTheSameDistinctIdentifiers(t *testing.T) {
	ranks, _ := connect(2)
	var ids [2][]uint64
	for i, r := range ranks {
		c := r.world
		ids[i] = []uint64{c.ID(), c.Copy().ID(), c.Copy().Copy().ID(), c.NextChild(), c.NextChild(), c.NextEpoch(), c.NextEpoch()}
	}
	require.Equal(t, ids[0], ids[1])
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids[0]))), len(ids[0]))
}

func TestAForgottenCommunicatorIsToldFromOneToCome(t *testing.T) {
	ranks, settle := connect(2)
	here, there := ranks[0], ranks[1]
	outlived := func(c *Comm) bool { return here.Outlived(c.ID(), c.Describe().Lineage) }
	first := there.world.Copy()
	nested := first.Child(first.NextChild(), ".Split(0)", first.Team())
	require.False(t, outlived(first) || outlived(nested), "not made yet")
	here.world.Copy().Close()
	require.False(t, outlived(first), "still known")
	for range fifo.Remembered {
		here.world.Copy().Close()
	}
	require.True(t, outlived(first) && outlived(nested))
	require.False(t, outlived(there.world.Child(there.world.NextChild(), ".Split(0)", first.Team())))

	first.Fail(fault.BadArgument("Scan", 1, "late news"), 1)
	settle()
	require.Nil(t, here.Find(first.ID()))
	require.Equal(t, 2+fifo.Remembered, here.Len())
}

func TestAFailureTakesEffectAtItsCall(t *testing.T) {
	ranks, settle := connect(3)
	failing, level, behind, p := ranks[0].world, ranks[1].world, ranks[2].world, new(part)
	behind.Attach(Messages, p)
	for _, c := range []*Comm{failing, failing, level, level} {
		require.Nil(t, c.Number(t.Context(), barrier))
	}
	failing.Disagree(1, 2, wire.Signature{Shape: &wire.Shape{Call: "Scan"}})
	settle()
	const says = "rank 0 called Barrier, rank 1 called Scan"
	require.ErrorContains(t, ranks[1].Unreported(), says)
	require.ErrorContains(t, level.Unusable("Send"), says)
	require.Nil(t, ranks[1].Unreported())

	require.True(t, behind.Usable() && !behind.Clear())
	require.Nil(t, behind.Number(t.Context(), barrier))
	require.Empty(t, p.events)
	require.ErrorIs(t, behind.Number(t.Context(), barrier), fault.ErrMismatch)
	behind.Close()
	behind.Close()
	require.Equal(t, []string{"failed", "closed"}, p.events)
}

func TestAFailureWaitsForItsCommunicatorToOpen(t *testing.T) {
	ranks, settle := connect(2)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, ranks[0].world.Copy().Number(ctx, barrier), fault.ErrCancelled)
	settle()
	require.ErrorIs(t, ranks[1].world.Copy().Number(t.Context(), barrier), fault.ErrCancelled)
	require.True(t, ranks[1].world.Clear())
}

func TestARefusalFailsACommunicatorUnlessAllRefuse(t *testing.T) {
	ranks, settle := connect(2)
	for i, r := range ranks {
		require.ErrorIs(t, r.world.Refuse(fault.BadArgument("Scan", i, "all are wrong")), fault.ErrArgument)
	}
	settle()
	require.True(t, ranks[0].world.Clear() && ranks[1].world.Clear())

	_ = ranks[0].world.Refuse(fault.BadArgument("Scan", 0, "one is wrong"))
	settle()
	require.ErrorContains(t, ranks[1].world.Number(t.Context(), barrier), "one is wrong")
	settle()
	require.ErrorContains(t, ranks[0].world.Failure(), "one is wrong")
}
