package placement

import (
	"container/heap"
	"slices"
)

const (
	// A task is put back in the queue at most so often, and tries so many of its
	// partners' ranks. That keeps the time linear when a task has very many partners.
	maxLooks, maxTargets = 8, 8
	// slack is the factor of traffic that a slightly better balance is worth.
	slack = 1.1
)

// Nearby is Refine that keeps tasks near those they talk to, and on their hosts. hosts
// has a host for each rank, numbered from 0.
func Nearby(hosts []int, tasks []Task, edges []Edge) []int {
	s := newState(len(hosts), tasks, 0)
	before := s.heaviest()
	s.traffic = newTraffic(hosts, len(tasks), edges)
	s.grow(hosts)
	if slices.Max(hosts) > 0 {
		s.grow(make([]int, len(hosts)))
	}
	s.finish(before)

	// With few tasks on a rank there is little to choose, and the search may stall early.
	plain := s.unmoved()
	plain.finish(before)
	if s.losesTo(plain) {
		return plain.to
	}
	return s.to
}

// losesTo reports whether a placement that ignored traffic is better all the same.
func (s *state) losesTo(plain *state) bool {
	own, other := max(s.heaviest(), s.goal), max(plain.heaviest(), s.goal)
	ownCost, ownEmigrants := s.traffic.cost(s.tasks, s.to)
	cost, emigrants := s.traffic.cost(s.tasks, plain.to)
	switch {
	case Worthwhile(own, other):
		return true
	case other < own:
		return cost <= slack*ownCost && emigrants <= slack*ownEmigrants
	}
	return other == own && cost < ownCost && emigrants <= ownEmigrants
}

// grower moves tasks off overloaded ranks, those first whose traffic gains most. A task
// that has moved draws its partners after it, so receivers get connected regions.
type grower struct {
	*state
	zones   []int      // each rank's zone; tasks stay within theirs
	members [][]int    // each zone's ranks
	seat    []int      // each rank's place among the members
	light   []*ranking // the loads of each zone's members
	queue   queue
	targets []int // scratch
}

func (s *state) grow(zones []int) {
	g := grower{state: s, zones: zones, members: make([][]int, slices.Max(zones)+1), seat: make([]int, len(zones))}
	loads := make([][]float64, len(g.members))
	for rank, zone := range zones {
		g.seat[rank] = len(g.members[zone])
		g.members[zone], loads[zone] = append(g.members[zone], rank), append(loads[zone], s.load(rank))
	}
	for _, l := range loads {
		g.light = append(g.light, newRanking(l))
	}
	g.queue.at = slices.Repeat([]int{none}, len(s.tasks))
	for turn, task := range s.order {
		if to, saved := g.destination(task); to != none {
			g.queue.Push(candidate{task: task, turn: turn, saved: saved})
		}
	}
	heap.Init(&g.queue)
	for turn := -len(s.tasks) - len(s.traffic.all); g.queue.Len() > 0; {
		next := &g.queue.heap[0]
		task := next.task
		to, saved := g.destination(task)
		if to != none && saved < next.saved && next.looks < maxLooks {
			next.saved, next.looks = saved, next.looks+1
			heap.Fix(&g.queue, 0)
			continue
		}
		heap.Pop(&g.queue)
		if to != none {
			turn = g.hand(task, to, turn)
		}
	}
}

// hand moves a task, and promotes its partners. Their savings are guesses until they
// reach the head of the queue. They get early turns, so that a region stays round.
func (g *grower) hand(task, to, turn int) (nextTurn int) {
	from := g.to[task]
	g.move(task, to)
	light := g.light[g.zones[to]]
	light.set(g.seat[from], g.load(from))
	light.set(g.seat[to], g.load(to))
	for _, l := range g.traffic.links(task) {
		if at := g.queue.at[l.task]; at != none {
			c := &g.queue.heap[at]
			c.saved += 2 * l.bytes * g.traffic.distance(from, to)
			c.turn, turn = min(c.turn, turn), turn+1
			heap.Fix(&g.queue, at)
		}
	}
	return turn
}

// destination returns the best rank with room for a task, among its partners' and the
// lightest of its zone, or none if the task should stay.
func (g *grower) destination(task int) (best int, saved float64) {
	if !g.spares(task) {
		return none, 0
	}
	zone := g.zones[g.to[task]]
	lightest := g.members[zone][g.light[zone].least()]
	if !g.fits(task, lightest) {
		return none, 0
	}
	g.targets = g.targets[:0]
	for _, l := range g.traffic.links(task) {
		rank := g.to[l.task]
		if len(g.targets) < maxTargets && g.zones[rank] == zone && g.fits(task, rank) && !slices.Contains(g.targets, rank) {
			g.targets = append(g.targets, rank)
		}
	}
	best, saved = lightest, g.traffic.saving(g.to, task, lightest)
	for _, rank := range g.targets {
		if s := g.traffic.saving(g.to, task, rank); s > saved {
			best, saved = rank, s
		}
	}
	return best, saved
}

type candidate struct {
	task, turn, looks int
	saved             float64
}

// queue is a heap of tasks: the greatest saving first, and then the earliest turn.
type queue struct {
	heap []candidate
	at   []int // each task's place in heap, or none
}

func (q *queue) Len() int { return len(q.heap) }

func (q *queue) Less(i, j int) bool {
	a, b := &q.heap[i], &q.heap[j]
	return a.saved > b.saved || a.saved == b.saved && a.turn < b.turn
}

func (q *queue) Swap(i, j int) {
	q.heap[i], q.heap[j] = q.heap[j], q.heap[i]
	q.at[q.heap[i].task], q.at[q.heap[j].task] = i, j
}

func (q *queue) Push(x any) {
	c := x.(candidate)
	q.at[c.task], q.heap = len(q.heap), append(q.heap, c)
}

func (q *queue) Pop() any {
	last := len(q.heap) - 1
	q.at[q.heap[last].task], q.heap = none, q.heap[:last]
	return nil
}
