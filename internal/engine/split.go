package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
)

// Split returns the communicator of the ranks that give the same color, ordered
// by key and then by rank, or nil for a negative color.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	type wish struct{ color, key, rank int }
	wishes := make([]wish, c.Size())
	e := c.engine
	if err := exchange(ctx, c, "Split", schedule.Allgather, 0, wishes, []wish{{color, key, e.Rank}}); err != nil {
		return nil, err
	}
	e.lock()
	defer e.unlock()
	id := c.child() // a rank that stays out must count it too
	if color < 0 {
		return nil, nil
	}
	wishes = slices.DeleteFunc(wishes, func(w wish) bool { return w.color != color })
	slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(a.key, b.key) })
	members := make([]int, len(wishes))
	for i, w := range wishes {
		members[i] = w.rank
	}
	d := c.derive(mix(id, uint64(color)), origin{Parent: c.id, Child: c.children}, fmt.Sprintf("%s.Split(%d)", c.name, color), e.newTeam(members))
	d.team.programs.owner = d
	return d, nil
}

// child returns a fresh identifier for what a collective call has just made.
func (c *Comm) child() uint64 {
	c.children++
	return mix(mix(c.id, childrenOf), c.children)
}

// These keep the identifiers that one parent derives apart.
const (
	childrenOf = iota + 1
	copiesOf
	epochsOf
	localEpochsOf
	closingOf
)
