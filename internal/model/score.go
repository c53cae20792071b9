package model

import (
	"fmt"
	"slices"

	"github.com/tutti/tutti/internal/engine/plan"
)

// A play takes from two to maxPlayed whole segments, as many as fit in playedSteps.
const maxPlayed, playedSteps = 32, 1 << 18

// A score is the segments of a call, ready to be played.
type score struct {
	work
	arrivals []float64
	// segments begin with the whole ones that are played. The skipped ones, all whole,
	// each take as long as the later of those did.
	segments        []*program
	played, skipped int
}

// newScore takes a whole segment, of which there are several, and perhaps a last one.
func newScore(pieces []work, wholes int) (*score, error) {
	s := &score{work: pieces[0], arrivals: pieces[0].Arrivals.times(pieces[0].Ranks)}
	for _, piece := range pieces {
		p, err := piece.load()
		if err != nil {
			return nil, err
		}
		s.segments = append(s.segments, p)
	}
	if s.Ranks > plan.CheckedRanks && !plan.IsBuiltin(s.Algorithm) {
		if rank := s.play(Machine{}).stuck(); rank >= 0 {
			return nil, faulty(fmt.Errorf("deadlock: rank %d never ends", rank))
		}
	}
	s.played = min(wholes, max(min(playedSteps/max(s.segments[0].length, 1), maxPlayed), 2))
	s.segments, s.skipped = slices.Concat(slices.Repeat(s.segments[:1], s.played), s.segments[1:]), wholes-s.played
	return s, nil
}

func (s *score) seconds(m Machine) float64 {
	p := s.play(m)
	ends := p.ends
	seconds := max(ends[len(ends)-1], p.network.lastLane)
	if s.skipped > 0 {
		later := s.played / 2
		seconds += float64(s.skipped) * (ends[s.played-1] - ends[s.played-1-later]) / float64(later)
	}
	return seconds
}

// length counts the steps that the score holds.
func (s *score) length() int {
	if last := s.segments[len(s.segments)-1]; last != s.segments[0] {
		return s.segments[0].length + last.length
	}
	return s.segments[0].length
}

func (s *score) traffic() (messages, bytes []int64) {
	messages, bytes = make([]int64, s.Ranks), make([]int64, s.Ranks)
	for i, p := range s.segments[s.played-1:] {
		times := int64(1)
		if i == 0 {
			times = int64(s.played + s.skipped)
		}
		for rank, steps := range p.steps {
			for _, step := range steps {
				if step.sends {
					messages[rank] += times
					bytes[rank] += times * int64(step.bytes)
				}
			}
		}
	}
	return messages, bytes
}
