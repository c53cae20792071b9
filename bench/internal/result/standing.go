package result

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// margin is the ratio of times below which two contenders count as level.
	margin = 1.05
	// chance is how often luck may pass for a lead at one size. A sweep has dozens.
	chance = 1e-4
	// maxPooled is the most neighbouring sizes whose rounds are judged together.
	maxPooled = 8
)

// Standing says who is the fastest in one case.
type Standing struct {
	// Leads holds the points at which a contender becomes the fastest.
	Leads []Point
	// Tied lists the contenders that a lone leader has nowhere clearly beaten.
	Tied []string
	// Doubtful lists the sizes at which another seemed faster than the leader, but not clearly.
	Doubtful []int
}

// fields holds the contenders' points at each size, by rising size.
type fields [][]Point

// Stand ranks the points of one case. The lead changes hands only on evidence
// that noise is unlikely to give.
func Stand(points []Point) (s Standing) {
	var measured []Point
	for _, series := range AllSeries(points) {
		measured = append(measured, series...)
	}
	slices.SortStableFunc(measured, func(a, b Point) int { return cmp.Compare(a.Bytes, b.Bytes) })
	sizes := fields(Group(measured, func(p Point) int { return p.Bytes }))
	for i, field := range sizes {
		best := slices.MinFunc(field, func(a, b Point) int { return cmp.Compare(a.Micros, b.Micros) })
		if i == 0 {
			s.Leads = []Point{best}
			continue
		}
		holder, races := entry(field, s.Leads[len(s.Leads)-1].Contender)
		switch {
		case !races:
			s.Leads = append(s.Leads, best)
		case sizes[i:].beats(best.Contender, holder.Contender):
			// Being first at the first size may have been luck.
			if level, ok := entry(sizes[0], best.Contender); ok && len(s.Leads) == 1 && !sizes[:i].everBeats(holder.Contender, best.Contender) {
				s.Leads, best = nil, level
			}
			s.Leads = append(s.Leads, best)
		case holder.Micros > margin*margin*best.Micros:
			s.Doubtful = append(s.Doubtful, best.Bytes)
		}
	}
	if len(s.Leads) == 1 && len(s.Leads[0].Rounds) > 0 {
		leader := s.Leads[0].Contender
		s.Tied = slices.DeleteFunc(Contenders(measured), func(other string) bool { return other == leader || sizes.everBeats(leader, other) })
	}
	return s
}

func entry(field []Point, contender string) (Point, bool) {
	i := slices.IndexFunc(field, func(p Point) bool { return p.Contender == contender })
	return field[max(i, 0)], i >= 0
}

func (sizes fields) everBeats(winner, loser string) bool {
	for i := range sizes {
		if sizes[i:].beats(winner, loser) {
			return true
		}
	}
	return false
}

// beats reports whether winner is clearly the faster at the first size. Its
// quartiles must be clear of the loser's. If rounds were timed, they must bear
// that out, together with those of the next sizes at which it stays ahead.
func (sizes fields) beats(winner, loser string) bool {
	var gains []float64
	for _, field := range sizes[:min(len(sizes), maxPooled)] {
		w, winnerRaces := entry(field, winner)
		l, loserRaces := entry(field, loser)
		if !winnerRaces || !loserRaces || w.High >= l.Low {
			return false
		}
		if len(w.Rounds) == 0 {
			return true
		}
		for round := range w.Rounds {
			gains = append(gains, math.Log(l.Rounds[round]/w.Rounds[round]/margin))
		}
		if positive(gains) {
			return true
		}
	}
	return false
}

// positive reports whether values lie above zero by more than chance: by the sign
// test, which shrugs off interruptions, or by Student's, which needs fewer values.
func positive(values []float64) bool {
	const fewest = 5
	if len(values) < fewest {
		return false
	}
	n, above := float64(len(values)), 0.0
	for _, v := range values {
		if v > 0 {
			above++
		}
	}
	mean, deviation := stat.MeanStdDev(values, nil)
	critical := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(1 - chance)
	return distuv.Binomial{N: n, P: 0.5}.Survival(above-1) < chance || mean > critical*deviation/math.Sqrt(n)
}
