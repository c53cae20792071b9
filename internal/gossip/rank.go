package gossip

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/tutti/tutti/internal/placement"
)

const (
	// maxRumours bounds what a rank remembers and passes on.
	maxRumours = 16
	// So many ranks are asked to volunteer, and so many more for each mean load of
	// excess. Without a limit, all would write to a lone overloaded rank.
	volunteers = 128
)

// Rank is one rank's part. Tasks travel as notes; the real ones move once, afterwards.
type Rank struct {
	// To has a rank for each task given to NewRank.
	To []int

	rank      int
	pinned    float64
	held      []Note // the tasks that can move, and are here by now
	transfers int

	survey  survey
	random  *rand.Rand
	rumours []Note // a sample of the overloaded ranks, whose loads add up to the excess heard of
	takers  []Note // this iteration's volunteers
}

// NewRank returns a rank that starts with the given tasks.
func NewRank(rank int, tasks []placement.Task) *Rank {
	r := &Rank{
		rank: rank, To: slices.Repeat([]int{rank}, len(tasks)),
		random: rand.New(rand.NewPCG(uint64(rank)*0x9e3779b97f4a7c15, 1)),
	}
	for i, t := range tasks {
		if t.Pinned {
			r.pinned += t.Load
		} else {
			r.held = append(r.held, Note{rank, i, t.Load})
		}
	}
	return r
}

func sum(notes []Note) (total float64) {
	for _, n := range notes {
		total += n.Load
	}
	return total
}

func (r *Rank) load() float64 { return r.pinned + sum(r.held) }

// bound returns the greatest load here that cannot be split.
func (r *Rank) bound() float64 {
	most := r.pinned
	for _, n := range r.held {
		most = max(most, n.Load)
	}
	return most
}

// begin starts a rumour if the rank is overloaded. Near the end only the worst ranks do,
// so that each has many volunteers to choose from.
func (r *Rank) begin(s survey) {
	r.survey, r.rumours = s, nil
	if load := r.load(); load > max(s.goal, s.mean+min((s.heaviest-s.mean)/3, s.mean/4)) {
		r.rumours = []Note{{Rank: r.rank, Load: load - s.mean}}
	}
}

// spread passes the rumours on. With strides of 1, radix, radix² and so on, they can reach every rank.
func (r *Rank) spread(stride int) (out []Parcel) {
	for step := stride; step < min(radix*stride, r.survey.size) && len(r.rumours) > 0; step += stride {
		out = append(out, Parcel{(r.rank + step) % r.survey.size, r.rumours})
	}
	return out
}

func (r *Rank) hear(in []Parcel) {
	heard := append(make([]Note, 0, radix*maxRumours), r.rumours...)
	for _, p := range in {
		heard = append(heard, p.Notes...)
	}
	r.rumours = r.sample(heard, maxRumours)
}

// sample returns at most n rumours, in which each rank's expected share of the excess is
// unchanged. It draws at even spaces, which varies far less than drawing each anew.
func (r *Rank) sample(rumours []Note, n int) []Note {
	kept := make([]Note, 0, min(n, len(rumours)))
	if len(rumours) <= n {
		return append(kept, rumours...)
	}
	total, next := sum(rumours), r.random.Float64()
	for _, rumour := range rumours {
		draws := 0.0
		for next -= rumour.Load / total * float64(n); next < 0; next++ {
			draws++
		}
		if draws > 0 {
			kept = append(kept, Note{Rank: rumour.Rank, Load: total / float64(n) * draws})
		}
	}
	return kept
}

func (r *Rank) volunteer() []Parcel {
	load, wanted := r.load(), volunteers*(1+sum(r.rumours)/r.survey.mean)
	if load >= r.survey.mean || r.random.Float64()*float64(r.survey.size) > wanted {
		return nil
	}
	chosen := r.sample(r.rumours, 1)
	if len(chosen) == 0 {
		return nil
	}
	return []Parcel{{chosen[0].Rank, []Note{{Rank: r.rank, Load: load}}}}
}

func (r *Rank) enlist(in []Parcel) {
	r.takers = r.takers[:0]
	for _, p := range in {
		r.takers = append(r.takers, p.Notes...)
	}
}

// share balances this rank and its volunteers, whose own tasks stay where they are.
func (r *Rank) share() []Parcel {
	if len(r.takers) == 0 {
		return nil
	}
	tasks := make([]placement.Task, 0, len(r.held)+1+len(r.takers))
	for _, n := range r.held {
		tasks = append(tasks, placement.Task{Load: n.Load})
	}
	tasks = append(tasks, placement.Task{Load: r.pinned, Pinned: true})
	for i, h := range r.takers {
		tasks = append(tasks, placement.Task{Load: h.Load, Rank: 1 + i, Pinned: true})
	}
	to := placement.Refine(1+len(r.takers), tasks, r.survey.goal)
	given, kept := map[int][]Note{}, r.held[:0]
	for i, n := range r.held {
		if to[i] == 0 {
			kept = append(kept, n)
			continue
		}
		peer := r.takers[to[i]-1].Rank
		given[peer] = append(given[peer], n)
		r.transfers++
	}
	r.held = kept
	return Parcels(given)
}

func (r *Rank) adopt(in []Parcel) {
	for _, p := range in {
		r.held = append(r.held, p.Notes...)
	}
}

// report tells the ranks where tasks started that they have ended here.
func (r *Rank) report() []Parcel {
	guests := map[int][]Note{}
	for _, n := range r.held {
		if n.Rank != r.rank {
			guests[n.Rank] = append(guests[n.Rank], n)
		}
	}
	return Parcels(guests)
}

func (r *Rank) learn(in []Parcel) {
	for _, p := range in {
		for _, n := range p.Notes {
			r.To[n.Index] = p.Peer
		}
	}
}

// Parcels returns a parcel for each peer, in ascending order.
func Parcels(notes map[int][]Note) []Parcel {
	all := make([]Parcel, 0, len(notes))
	for _, peer := range slices.Sorted(maps.Keys(notes)) {
		all = append(all, Parcel{peer, notes[peer]})
	}
	return all
}
