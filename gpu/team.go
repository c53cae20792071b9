package gpu

import (
	"fmt"
	"sync/atomic"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/engine"
)

// cacheLimit bounds the teams of a device, and the routes of a team.
const cacheLimit = 512

// team says how the ranks of a communicator lie on GPUs.
type team struct {
	rank  int
	world []int   // the world rank of each rank
	gpus  [][]int // the ranks on each GPU; the first is its leader
	gpuOf []int
	// leaders holds their world ranks, and partners those of the other GPUs.
	leaders, partners []int
	// link is common to all teams with these leaders.
	link *atomic.Pointer[link]
	// sharing says that some GPU has several ranks, and clash that NCCL would
	// refuse two leaders.
	sharing, clash bool
	// The trees over all ranks, over this GPU's ranks and over the GPUs.
	whole, within, between *fused.Tree

	key    engine.Team
	routes map[routeKey]*route // guarded by Device.mu
}

func (t *team) gpu() int          { return t.gpuOf[t.rank] }
func (t *team) neighbours() []int { return t.gpus[t.gpu()] }
func (t *team) leads() bool       { return t.neighbours()[0] == t.rank }

func (d *Device) teamOf(c *engine.Comm) (*team, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.teams[c.Team()]; t != nil {
		return t, nil
	}
	if !c.SameRank(d.comm) {
		return nil, fmt.Errorf("the GPU buffer is on a device that rank %d opened, or that another Run did", d.rank)
	}
	t := &team{key: c.Team(), rank: c.Rank(), world: c.WorldRanks(), routes: map[routeKey]*route{}}
	numbers, cards := map[seat]int{}, map[card]bool{}
	for rank, worldRank := range t.world {
		s, served := d.seats[worldRank]
		if !served {
			return nil, fmt.Errorf("the GPU buffer's device was opened on a communicator without rank %d", worldRank)
		}
		seen := s.card
		if d.path != NCCL { // NCCL_HOSTID splits one GPU only for a program that wants NCCL
			s.card.hostID = card{}.hostID
		}
		if _, known := numbers[s]; !known {
			numbers[s] = len(t.gpus)
			t.gpus, t.leaders = append(t.gpus, nil), append(t.leaders, worldRank)
			t.clash, cards[seen] = t.clash || cards[seen], true
		}
		t.gpus[numbers[s]], t.gpuOf = append(t.gpus[numbers[s]], rank), append(t.gpuOf, numbers[s])
	}
	key := fmt.Sprint(t.leaders)
	if d.links[key] == nil {
		d.links[key] = new(atomic.Pointer[link])
	}
	t.link, t.sharing = d.links[key], len(t.gpus) < len(t.world)
	t.partners = without(t.leaders, t.gpu())
	t.whole = fused.NewTree(c.Hosts())
	t.within, t.between = fused.NewTree(make([]int, len(t.neighbours()))), fused.NewTree(make([]int, len(t.gpus)))
	if len(d.teams) == cacheLimit {
		clear(d.teams)
	}
	d.teams[c.Team()] = t
	return t, nil
}
