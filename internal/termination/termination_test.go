package termination

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// simulation delivers the events of nested epochs in a random order.
type simulation struct {
	t      *testing.T
	random *rand.Rand
	ranks  int
	events []func()
	budget int // messages left to send
}

type epoch struct {
	*simulation
	members     int // ranks below this
	nodes       []Node
	entered     []bool
	outstanding int // the truth that the detector must find
	unready     int // members whose function has not returned
	waves       Waves
	done        func()
}

func (s *simulation) later(event func()) { s.events = append(s.events, event) }

func (s *simulation) run() {
	for steps := 0; len(s.events) > 0; steps++ {
		require.Less(s.t, steps, 10_000_000, "termination was missed")
		i, last := s.random.IntN(len(s.events)), len(s.events)-1
		if s.random.IntN(2) == 0 { // favour new events, so that old ones lag far behind
			i = last
		}
		event := s.events[i]
		s.events[i], s.events = s.events[last], s.events[:last]
		event()
	}
}

// start runs an epoch, in which rank 0 runs depth more before its function returns.
func (s *simulation) start(members, depth int, done func()) {
	e := &epoch{
		simulation: s, members: members, unready: members, done: done,
		nodes: make([]Node, s.ranks), entered: make([]bool, s.ranks),
	}
	for rank := range members {
		s.later(func() {
			e.nodes[rank].Join()
			e.entered[rank] = true
			e.spawn(rank)
			if rank == 0 && depth > 0 {
				s.start(1+s.random.IntN(members), depth-1, func() { e.spawn(0); e.ready() })
			} else {
				e.ready()
			}
		})
	}
}

func (e *epoch) ready() {
	if e.unready--; e.unready == 0 {
		e.wave()
	}
}

func (e *epoch) spawn(from int) {
	for range min(e.random.IntN(4), e.budget) {
		e.budget--
		e.outstanding++
		e.send(from, e.random.IntN(e.ranks))
	}
}

func (e *epoch) send(from, to int) {
	counted := e.entered[from] && to < e.members
	if counted {
		e.nodes[from].SendCounted()
	} else {
		e.nodes[from].Begin()
	}
	e.later(func() {
		e.spawn(to)
		e.outstanding--
		if counted {
			e.nodes[to].HandledCounted()
		} else if e.nodes[to].Handled(from) {
			e.acknowledge(from)
		}
		e.forget(to)
	})
}

func (e *epoch) acknowledge(rank int) {
	e.later(func() {
		if parent, ok := e.nodes[rank].End(); ok {
			e.acknowledge(parent)
		}
		e.forget(rank)
	})
}

func (e *epoch) forget(rank int) {
	if e.nodes[rank].Disposable() {
		e.nodes[rank] = Node{}
	}
}

// wave reads each member's counts at a moment of its own.
func (e *epoch) wave() {
	var sum Counts
	left := e.members
	for rank := range e.members {
		e.later(func() {
			sum.Started += e.nodes[rank].Counts().Started
			sum.Finished += e.nodes[rank].Counts().Finished
			if left--; left > 0 {
				return
			}
			if e.waves.Observe(sum) != Done {
				e.later(e.wave)
				return
			}
			require.Zero(e.t, e.outstanding, "termination was early")
			e.done()
		})
	}
}

func TestEndsExactlyWhenWorkHas(t *testing.T) {
	for _, scale := range []struct{ ranks, seeds, messages int }{{1, 20, 20}, {3, 3000, 12}, {20, 200, 300}, {1000, 6, 10_000}} {
		for seed := range scale.seeds {
			random := rand.New(rand.NewPCG(uint64(scale.ranks), uint64(seed)))
			s := &simulation{t: t, random: random, ranks: scale.ranks, budget: scale.messages}
			members := []int{scale.ranks, 1, 1 + random.IntN(scale.ranks)}[seed%3]
			ended := 0
			s.start(members, seed%4, func() { ended++ })
			s.run()
			require.Equal(t, 1, ended)
		}
	}
}

func TestOneBalancedWaveIsNotEnough(t *testing.T) {
	var w Waves
	require.Equal(t, Balanced, w.Observe(Counts{}))
	require.Equal(t, Balanced, w.Observe(Counts{1, 1}))
	require.Equal(t, Busy, w.Observe(Counts{3, 2}))
	require.Equal(t, Unchanged, w.Observe(Counts{3, 2}))
	require.Equal(t, Balanced, w.Observe(Counts{3, 3}))
	require.Equal(t, Done, w.Observe(Counts{3, 3}))
}
