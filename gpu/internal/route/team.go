package route

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/engine"
)

// Seat says which GPU a rank has.
type Seat struct {
	// Ranks with an equal Host and UUID can share a GPU.
	Host int
	UUID [16]byte
	Card Card
}

// Card is a GPU as NCCL sees it: it refuses two ranks with equal ones.
type Card struct {
	Machine int
	Bus     [16]byte
	HostID  [sha256.Size]byte
}

// Team says how the ranks of a communicator lie on GPUs.
type Team struct {
	Rank  int
	World []int   // the world rank of each rank
	GPUs  [][]int // the ranks on each GPU; the first is its leader
	GPUOf []int
	// Leaders holds their world ranks, and Partners those of the other GPUs.
	Leaders, Partners []int
	// Link is common to all teams with these leaders.
	Link string
	// Sharing says that some GPU has several ranks, and clash that NCCL would
	// refuse two leaders.
	Sharing, clash bool
	// The trees over all ranks, over this GPU's ranks and over the GPUs.
	Whole, Within, Between *fused.Tree

	key    engine.Team
	routes map[Key]*Route // guarded by Table.mu
}

// GPU returns the number of this rank's.
func (t *Team) GPU() int { return t.GPUOf[t.Rank] }

// Neighbours returns the ranks on this rank's GPU, itself included.
func (t *Team) Neighbours() []int { return t.GPUs[t.GPU()] }

// Team returns that of a communicator.
func (b *Table) Team(c *engine.Comm) (*Team, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.teams[c.Team()]; t != nil {
		return t, nil
	}
	if !c.SameRank(b.Comm) {
		return nil, fmt.Errorf("the GPU buffer is on a device that rank %d opened, or that another Run did", b.Comm.WorldRanks()[b.Comm.Rank()])
	}
	t := &Team{key: c.Team(), Rank: c.Rank(), World: c.WorldRanks(), routes: map[Key]*Route{}}
	numbers, cards := map[Seat]int{}, map[Card]bool{}
	for rank, worldRank := range t.World {
		s, served := b.Seats[worldRank]
		if !served {
			return nil, fmt.Errorf("the GPU buffer's device was opened on a communicator without rank %d", worldRank)
		}
		seen := s.Card
		if b.Path != NCCL { // NCCL_HOSTID splits one GPU only for a program that wants NCCL
			s.Card.HostID = Card{}.HostID
		}
		if _, known := numbers[s]; !known {
			numbers[s] = len(t.GPUs)
			t.GPUs, t.Leaders = append(t.GPUs, nil), append(t.Leaders, worldRank)
			t.clash, cards[seen] = t.clash || cards[seen], true
		}
		t.GPUs[numbers[s]], t.GPUOf = append(t.GPUs[numbers[s]], rank), append(t.GPUOf, numbers[s])
	}
	t.Link, t.Sharing = fmt.Sprint(t.Leaders), len(t.GPUs) < len(t.World)
	t.Partners = slices.Concat(t.Leaders[:t.GPU()], t.Leaders[t.GPU()+1:])
	t.Whole = fused.NewTree(c.Hosts())
	t.Within, t.Between = fused.NewTree(make([]int, len(t.Neighbours()))), fused.NewTree(make([]int, len(t.GPUs)))
	if b.teams == nil || len(b.teams) == cacheLimit {
		b.teams = map[engine.Team]*Team{}
	}
	b.teams[c.Team()] = t
	return t, nil
}
