package placement

import "slices"

// Refine returns a rank for each task, with few moves. It brings no rank below floor
// for the sake of balance, and leaves the heaviest rank no heavier.
func Refine(ranks int, tasks []Task, floor float64) []int {
	s := newState(ranks, tasks, floor)
	s.finish(s.heaviest())
	return s.to
}

// finish does what is left to do, and undoes everything unless that beats the given load.
func (s *state) finish(before float64) {
	s.shed()
	s.polish()
	if s.heaviest() < before {
		s.retreat(max(s.heaviest(), s.goal))
	} else {
		s.reset()
	}
}

// shed settles the tasks, heaviest first, since those do most for one move. A task
// leaves if its rank can spare it and it fits on the lightest. It also leaves if the
// tasks settled before it have filled its rank; the receiver then sheds lighter ones.
// So the result has the worst-case bound of placing the longest task first.
func (s *state) shed() {
	settled := newRanking(slices.Clone(s.pinned))
	for _, task := range s.order {
		load, from, to := s.tasks[task].Load, s.to[task], s.loads.least()
		switch {
		case s.spares(task) && s.fits(task, to):
		case settled.value[from]+load <= s.goal:
			to = from
		case settled.value[to]+load <= s.goal:
		case settled.value[settled.least()] < settled.value[from]:
			to = settled.least()
		default:
			to = from
		}
		if to != from {
			s.move(task, to)
		}
		settled.add(to, load)
	}
}

// retreat takes back the moves that the heaviest rank's load does not depend on.
func (s *state) retreat(limit float64) {
	for _, task := range slices.Backward(s.order) {
		t := s.tasks[task]
		if s.to[task] == t.Rank || s.load(t.Rank)+t.Load > limit {
			continue
		}
		// Traffic may weigh more than the move that is saved.
		if s.traffic == nil || 2*s.traffic.saving(s.to, task, t.Rank) >= -s.traffic.usual {
			s.move(task, t.Rank)
		}
	}
}
