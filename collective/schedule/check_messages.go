package schedule

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// An event is one step of one rank, in an order in which all steps can run.
type event struct {
	rank, step int
	// message numbers the message that the step sends or receives.
	message int
}

type envelope struct {
	rank, step int
	// next is the message behind this one from the same sender to the same rank.
	next int
	// heard is the ranks that the sender had heard from, in a barrier.
	heard *big.Int
}

// A queue is the first and last of the messages under way between two ranks.
type queue struct{ first, last int }

// A matcher pairs sends with receives. As sends never wait and receives name
// their peer, every order of running the ranks finds the same pairs.
type matcher struct {
	ranks     []RankReport
	order     []event
	envelopes []envelope
	inboxes   []map[int]queue // by receiver, then sender
	next      []int           // each rank's next step
	clock     []int           // the round of each rank's last receive
	heard     []*big.Int      // nil unless checking a barrier
	ready     []int
}

// match proves that all steps can run, and fills in the rounds of the report.
func match(r *Report, barrier bool) ([]event, error) {
	size, steps := len(r.Ranks), 0
	m := &matcher{
		ranks: r.Ranks, envelopes: make([]envelope, 0, r.Messages), inboxes: make([]map[int]queue, size),
		next: make([]int, size), clock: make([]int, size), heard: make([]*big.Int, size),
	}
	for rank := range size {
		m.ranks[rank].Round = make([]int, len(m.ranks[rank].Steps))
		m.inboxes[rank] = map[int]queue{}
		m.ready = append(m.ready, rank)
		steps += len(m.ranks[rank].Steps)
		if barrier {
			m.heard[rank] = new(big.Int).SetBit(new(big.Int), rank, 1)
		}
	}
	m.order = make([]event, 0, steps)
	for len(m.ready) > 0 {
		rank := m.ready[0]
		m.ready = m.ready[1:]
		if err := m.advance(rank); err != nil {
			return nil, err
		}
		r.Rounds = max(r.Rounds, m.ranks[rank].Rounds)
	}
	for rank := range size {
		if err := m.finished(rank); err != nil {
			return nil, err
		}
	}
	return m.order, m.leftovers()
}

// advance runs a rank until it ends or has to wait.
func (m *matcher) advance(rank int) error {
	r := &m.ranks[rank]
	for ; m.next[rank] < len(r.Steps); m.next[rank]++ {
		e := event{rank: rank, step: m.next[rank]}
		s := r.Steps[e.step]
		r.Round[e.step] = m.clock[rank]
		if s.Action == Send {
			e.message = m.post(e, s.Peer)
			r.Round[e.step]++
		} else if s.Action.receives() {
			var arrived bool
			if e.message, arrived = m.take(rank, s.Peer); !arrived {
				return nil
			}
			if err := m.receive(e, s); err != nil {
				return stepError(rank, e.step, s, err)
			}
			r.Round[e.step] = m.clock[rank]
		}
		r.Rounds = max(r.Rounds, r.Round[e.step])
		m.order = append(m.order, e)
	}
	return nil
}

func (m *matcher) post(e event, to int) (message int) {
	message = len(m.envelopes)
	m.envelopes = append(m.envelopes, envelope{rank: e.rank, step: e.step, heard: m.heard[e.rank]})
	q, waiting := m.inboxes[to][e.rank]
	if waiting {
		m.envelopes[q.last].next = message
	} else {
		q.first = message
		if s, ok := m.pending(to); ok && s.Peer == e.rank {
			m.ready = append(m.ready, to)
		}
	}
	q.last = message
	m.inboxes[to][e.rank] = q
	return message
}

func (m *matcher) take(rank, from int) (message int, ok bool) {
	q, ok := m.inboxes[rank][from]
	if ok && q.first != q.last {
		m.inboxes[rank][from] = queue{m.envelopes[q.first].next, q.last}
	} else {
		delete(m.inboxes[rank], from)
	}
	return q.first, ok
}

func (m *matcher) receive(e event, s Step) error {
	sent := m.envelopes[e.message]
	sender := &m.ranks[sent.rank]
	if count := sender.Steps[sent.step].Count; count != s.Count {
		return fmt.Errorf("expects %d elements, but step %d of rank %d sends %d", s.Count, sent.step, sent.rank, count)
	}
	m.clock[e.rank] = max(m.clock[e.rank], sender.Round[sent.step])
	if sent.heard != nil {
		m.heard[e.rank] = new(big.Int).Or(m.heard[e.rank], sent.heard)
	}
	return nil
}

func (m *matcher) pending(rank int) (s Step, ok bool) {
	if steps := m.ranks[rank].Steps; m.next[rank] < len(steps) {
		return steps[m.next[rank]], true
	}
	return s, false
}

// finished explains why a rank has not ended, by following who waits for whom.
func (m *matcher) finished(rank int) error {
	s, stuck := m.pending(rank)
	if !stuck {
		return nil
	}
	var chain strings.Builder
	for seen, peer := map[int]bool{rank: true}, s.Peer; ; {
		fmt.Fprintf(&chain, "waits for rank %d", peer)
		next, waits := m.pending(peer)
		if !waits {
			chain.WriteString(", which has ended")
		}
		if !waits || seen[peer] {
			return stepError(rank, m.next[rank], s, fmt.Errorf("deadlock: %s", &chain))
		}
		fmt.Fprintf(&chain, ", which at step %d ", m.next[peer])
		seen[peer], peer = true, next.Peer
	}
}

// leftovers finds a message that nobody took, or a barrier that was left early.
func (m *matcher) leftovers() error {
	for rank, inbox := range m.inboxes {
		if len(inbox) > 0 {
			first := len(m.envelopes)
			for _, q := range inbox {
				first = min(first, q.first)
			}
			e := m.envelopes[first]
			return stepError(e.rank, e.step, m.ranks[e.rank].Steps[e.step], fmt.Errorf("rank %d never receives this", rank))
		}
		for other := 0; m.heard[rank] != nil && other < len(m.ranks); other++ {
			if m.heard[rank].Bit(other) == 0 {
				return fmt.Errorf("rank %d can leave the barrier before rank %d has entered", rank, other)
			}
		}
	}
	return nil
}

// connected proves that messages, in either direction, lead from rank 0 to all.
func connected(ranks []RankReport) error {
	reached := make([]bool, len(ranks))
	reached[0] = true
	for todo := []int{0}; len(todo) > 0; todo = todo[1:] {
		for _, s := range ranks[todo[0]].Steps {
			if (s.Action == Send || s.Action.receives()) && !reached[s.Peer] {
				reached[s.Peer], todo = true, append(todo, s.Peer)
			}
		}
	}
	if rank := slices.Index(reached, false); rank >= 0 {
		return fmt.Errorf("no messages link rank 0 with rank %d, so they could disagree unnoticed: send empty ones", rank)
	}
	return nil
}
