// Package placement improves where tasks are, given all their loads. It is pure: it
// does no I/O, reads no clock and draws no random numbers.
package placement

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

const (
	// tolerance is the imbalance at which balancing stops.
	tolerance = 0.004
	// leastGain is the share of the heaviest rank's load that moves must save to be made.
	leastGain = 0.02
)

// ErrOverflow is the error for loads whose sum is infinite.
var ErrOverflow = errors.New("the loads add up to more than a float64 holds")

// IsAmount reports whether x can be a load or a number of bytes: finite, and not negative.
func IsAmount(x float64) bool { return 0 <= x && x <= math.MaxFloat64 }

// Bound returns a load that some rank must bear, given each rank's pinned load and the largest movable task.
func Bound(pinned []float64, largest float64) float64 {
	return max(slices.Max(pinned), slices.Min(pinned)+largest)
}

// Goal returns the load that no rank need be brought below, if some rank must bear bound.
func Goal(mean, bound float64) float64 { return max(mean*(1+tolerance), bound) }

// Worthwhile reports whether a change in the heaviest rank's load justifies moves.
func Worthwhile(before, after float64) bool { return after < before*(1-leastGain) }

// Imbalance is the heaviest rank's load over the mean, less 1. Without load it is 0.
func Imbalance(heaviest, total float64, ranks int) float64 {
	if total == 0 {
		return 0
	}
	return max(heaviest/total*float64(ranks)-1, 0)
}

// Task is a load that may move, and where it is.
type Task struct {
	Load   float64
	Rank   int
	Pinned bool
}

func (t Task) movable() bool { return !t.Pinned && t.Load > 0 }

// state is a placement that is being improved.
type state struct {
	tasks   []Task
	to      []int    // each task's rank now
	order   []int    // the movable tasks, heaviest first
	loads   *ranking // each rank's load now
	pinned  []float64
	mean    float64
	goal    float64
	traffic *traffic // nil if only loads count
}

func newState(ranks int, tasks []Task, floor float64) *state {
	s := &state{tasks: tasks, pinned: make([]float64, ranks)}
	type entry struct {
		load float64
		task int
	}
	movable := make([]entry, 0, len(tasks))
	largest := 0.0
	for i, t := range tasks {
		s.mean += t.Load / float64(ranks)
		if t.movable() {
			movable = append(movable, entry{t.Load, i})
			largest = max(largest, t.Load)
		} else {
			s.pinned[t.Rank] += t.Load
		}
	}
	slices.SortFunc(movable, func(a, b entry) int { return cmp.Or(cmp.Compare(b.load, a.load), a.task-b.task) })
	s.order = make([]int, len(movable))
	for i, e := range movable {
		s.order[i] = e.task
	}
	s.goal = Goal(s.mean, max(floor, Bound(s.pinned, largest)))
	s.reset()
	return s
}

// reset puts every task where it started.
func (s *state) reset() {
	loads := make([]float64, len(s.pinned))
	s.to = make([]int, len(s.tasks))
	for i, t := range s.tasks {
		s.to[i] = t.Rank
		loads[t.Rank] += t.Load
	}
	s.loads = newRanking(loads)
}

// unmoved returns a state for the same tasks, where they started, in which only loads count.
func (s state) unmoved() *state {
	s.traffic = nil
	s.reset()
	return &s
}

func (s *state) heaviest() float64 { return slices.Max(s.loads.value) }

func (s *state) load(rank int) float64 { return s.loads.value[rank] }

func (s *state) move(task, to int) {
	s.loads.add(s.to[task], -s.tasks[task].Load)
	s.loads.add(to, s.tasks[task].Load)
	s.to[task] = to
}

// spares reports whether a task's rank is overloaded, and would not be left underloaded without it.
func (s *state) spares(task int) bool {
	load := s.load(s.to[task])
	return load > s.goal && load-s.tasks[task].Load >= s.mean*(1-tolerance)
}

func (s *state) fits(task, rank int) bool { return s.load(rank)+s.tasks[task].Load <= s.goal }
