// Package split divides a communicator's ranks by color.
package split

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/team"
)

var label = &plan.Label{Call: "Split"}

type wish struct{ color, key, rank int }

// Team is collective, and is called without the lock. It returns the ranks of the channel that
// give the same color, ordered by key and then by rank, or nil for a negative color.
//
// Processes tell each other their wishes. Goroutine ranks, which bring their commons, write
// them on one sheet instead, and share the teams: otherwise their one process would do work
// that grows with the square of their number. meeting identifies the call among them.
func Team(ctx context.Context, ch *coll.Channel, world *team.Team, shared *commons.Commons, meeting uint64, color, key int) (*team.Team, error) {
	c := ch.Comm()
	size, own := c.Team().Size(), wish{color, key, c.Team().Members()[c.Rank()]}
	if shared == nil {
		wishes := make([]wish, size)
		if err := coll.Exchange(ctx, ch, plan.Spec{Collective: schedule.Allgather, Label: label, Rare: true}, wishes, []wish{own}); err != nil {
			return nil, err
		}
		return divide(world, slices.DeleteFunc(wishes, func(w wish) bool { return w.color != color }))[color], nil
	}
	s := commons.Meet(shared, meeting, size, func() *sheet { return &sheet{wishes: make([]wish, size)} })
	s.write(c.Rank(), own)
	if err := ch.Run(ctx, &coll.Call{Spec: plan.Spec{Collective: schedule.Barrier, Label: label, Rare: true}}); err != nil {
		return nil, err
	}
	return s.teamOf(world, color), nil
}

type sheet struct {
	mu     sync.Mutex
	wishes []wish
	teams  map[int]*team.Team
}

func (s *sheet) write(position int, w wish) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wishes[position] = w
}

func (s *sheet) teamOf(world *team.Team, color int) *team.Team {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.teams == nil {
		s.teams = divide(world, s.wishes)
	}
	return s.teams[color]
}

// divide returns the team of each color that is not negative.
func divide(world *team.Team, wishes []wish) map[int]*team.Team {
	slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(a.key, b.key) })
	members, teams := map[int][]int{}, map[int]*team.Team{}
	for _, w := range wishes {
		members[w.color] = append(members[w.color], w.rank)
	}
	for color, ranks := range members {
		if color >= 0 {
			teams[color] = world.Sub(ranks)
		}
	}
	return teams
}
