package model

import (
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
)

// Loading stops as soon as it is more than stepSlack ahead of the pace at which all
// ranks fit in maxSteps. The slack lets one rank, such as a root, have many steps.
const (
	maxSteps  = 5 << 20
	stepSlack = 1 << 20
)

var errTooLong = fmt.Errorf("the schedules have over %d steps, and no closed form", maxSteps)

// A step is what the model keeps of a [schedule.Step].
type step struct {
	bytes float64
	// link is the peer when loaded, and the number of the message once matched.
	link                              int32
	sends, receives, computes, remote bool
}

// A turn is consecutive steps of one rank.
type turn struct{ rank, from, to int32 }

// A program is the steps of all ranks, and an order in which they can run.
type program struct {
	steps    [][]step
	turns    []turn
	messages int32
	crossing float64
}

func played(j Job) (cost, error) {
	p, err := load(j)
	if err == nil {
		err = p.match()
	}
	return cost{path: p.play, crossing: p.crossing}, err
}

func load(j Job) (*program, error) {
	params := schedule.Params{
		Collective: j.Collective, Size: j.Ranks, Count: j.count(), ElemSize: j.ElemSize,
		Hosts: Hosts(j.Ranks, j.RanksPerHost),
	}
	p, total := &program{}, 0
	leaving, entering := make([]float64, j.Ranks), make([]float64, j.Ranks)
	for s, err := range schedule.Each(j.Algorithm, params) {
		rank := len(p.steps)
		if err != nil {
			return p, err
		}
		if total += len(s.Steps); total > stepSlack+maxSteps/j.Ranks*(rank+1) {
			return p, errTooLong
		}
		steps := make([]step, len(s.Steps))
		for i, full := range s.Steps {
			if steps[i], err = condense(j, rank, full); err != nil {
				return p, err
			}
			if steps[i].sends && steps[i].remote {
				leaving[rank/j.RanksPerHost] += steps[i].bytes
				entering[full.Peer/j.RanksPerHost] += steps[i].bytes
			}
		}
		p.steps = append(p.steps, steps)
	}
	p.crossing = max(slices.Max(leaving), slices.Max(entering))
	return p, nil
}

func condense(j Job, rank int, full schedule.Step) (step, error) {
	s := step{
		bytes:    float64(full.Count) * float64(j.ElemSize),
		sends:    full.Action == schedule.Send,
		computes: full.Action != schedule.Send && full.Action != schedule.Recv,
	}
	if full.Action == schedule.Copy || full.Action == schedule.Combine {
		return s, nil
	}
	if full.Peer < 0 || full.Peer >= j.Ranks {
		return s, fmt.Errorf("rank %d, %q: there is no such peer", rank, full)
	}
	s.link, s.receives, s.remote = int32(full.Peer), !s.sends, full.Peer/j.RanksPerHost != rank/j.RanksPerHost
	return s, nil
}

// match numbers the messages and finds an order in which every receive follows
// its send.
func (p *program) match() error {
	inboxes := make([]inbox, len(p.steps))
	next, ready := make([]int32, len(p.steps)), make([]int32, len(p.steps))
	awaited := slices.Repeat([]int32{-1}, len(p.steps))
	for rank := range ready {
		ready[rank] = int32(rank)
	}
	for ; len(ready) > 0; ready = ready[1:] {
		rank := ready[0]
		from := next[rank]
		for ; int(next[rank]) < len(p.steps[rank]); next[rank]++ {
			s := &p.steps[rank][next[rank]]
			peer := s.link
			if s.sends {
				s.link, p.messages = p.messages, p.messages+1
				inboxes[peer] = append(inboxes[peer], letter{rank, s.link})
				if awaited[peer] == rank {
					awaited[peer], ready = -1, append(ready, peer)
				}
			} else if s.receives && !inboxes[rank].take(peer, &s.link) {
				awaited[rank] = peer
				break
			}
		}
		p.turns = append(p.turns, turn{rank, from, next[rank]})
	}
	if rank := slices.IndexFunc(awaited, func(peer int32) bool { return peer >= 0 }); rank >= 0 {
		return fmt.Errorf("deadlock: at step %d, rank %d waits for rank %d", next[rank], rank, awaited[rank])
	}
	return nil
}

type letter struct{ from, message int32 }

// An inbox holds the messages under way to a rank, oldest first. It is either short
// or read nearly in order, so searching it is quicker than a map.
type inbox []letter

// take moves the oldest message from a rank to *message, if there is one.
func (in *inbox) take(from int32, message *int32) bool {
	letters := *in
	i := slices.IndexFunc(letters, func(l letter) bool { return l.from == from })
	if i < 0 {
		return false
	}
	if *message = letters[i].message; i < len(letters)/2 {
		copy(letters[1:], letters[:i])
		*in = letters[1:]
	} else {
		*in = slices.Delete(letters, i, i+1)
	}
	return true
}

func (p *program) play(m Machine) float64 {
	departure := make([]float64, p.messages)
	clock, portFree := make([]float64, len(p.steps)), make([]float64, len(p.steps))
	for _, t := range p.turns {
		now := clock[t.rank]
		for _, s := range p.steps[t.rank][t.from:t.to] {
			link := m.Within
			if s.remote {
				link = m.Between
			}
			if s.sends {
				departure[s.link] = max(now, portFree[t.rank])
				portFree[t.rank] = departure[s.link] + link.time(s.bytes)
			}
			if s.receives {
				now = max(now, departure[s.link]) + link.time(s.bytes)
			}
			if s.computes {
				now += s.bytes * m.Compute
			}
		}
		clock[t.rank] = now
	}
	return max(slices.Max(clock), slices.Max(portFree))
}
