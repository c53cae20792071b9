package race

import (
	"context"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// Ranks are those of a communicator, as a Team and a Meeter.
type Ranks struct{ Comm *runtime.Comm }

// Meet implements [Meeter].
func (r Ranks) Meet(ctx context.Context) (int64, error) { return 0, collective.Barrier(ctx, r.Comm) }

// Combine implements [Team].
func (r Ranks) Combine(ctx context.Context, values []float64, over Over) error {
	if over == RankZero {
		return collective.Broadcast(ctx, r.Comm, values, 0)
	}
	op := map[Over]collective.Op{Mean: collective.Avg, Fastest: collective.Min, Slowest: collective.Max}[over]
	return collective.Allreduce(ctx, r.Comm, values, values, op)
}
