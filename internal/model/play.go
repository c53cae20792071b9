package model

import "slices"

const none = -1

type message struct {
	// time is when its sender was done with it or, once it has left, when it arrives.
	time  float64
	bytes float64
	to    int32
	// next is the message behind it in its sender's queue.
	next int32
	left bool
}

// A player is a rank. It runs ahead of the play's time until it needs a message that has not
// left. Its own messages queue, and leave in order.
type player struct {
	clock         float64
	segment, step int32
	sent          int32 // in this segment
	awaited       int32
	head, tail    int32
	// hasPort says that the head of the queue has been given its port.
	hasPort bool
}

// A play is one run of a score. Messages leave in order of time, so that they queue
// for ports and links as they would.
type play struct {
	*score
	network  *network
	players  []player
	messages []message
	// bases numbers each segment's first message, and ends says when its last rank was done.
	bases  []int32
	ends   []float64
	agenda agenda
}

func (s *score) play(m Machine) *play {
	p := &play{
		score: s, network: newNetwork(m, s.work), players: make([]player, s.Ranks),
		bases: []int32{0}, ends: make([]float64, len(s.segments)),
	}
	for i, segment := range s.segments {
		p.bases = append(p.bases, p.bases[i]+segment.messages())
	}
	p.messages = make([]message, p.bases[len(s.segments)])
	for rank, arrival := range s.arrivals {
		p.players[rank] = player{clock: arrival, awaited: none, head: none}
		p.advance(int32(rank))
	}
	for len(p.agenda.turns) > 0 {
		p.depart(p.agenda.pop())
	}
	return p
}

// stuck returns a rank that has not ended, or -1.
func (p *play) stuck() int {
	return slices.IndexFunc(p.players, func(r player) bool { return r.awaited != none })
}

func (p *play) advance(rank int32) {
	r, m := &p.players[rank], &p.network.Machine
	for r.awaited = none; int(r.segment) < len(p.segments); r.segment, r.step, r.sent = r.segment+1, 0, 0 {
		segment, base := p.segments[r.segment], p.bases[r.segment]
		for steps := segment.steps[rank]; int(r.step) < len(steps); r.step++ {
			s, overhead := &steps[r.step], m.Within.Overhead
			if s.remote {
				overhead = m.Between.Overhead
			}
			if s.sends {
				r.clock += overhead
				p.post(rank, base+segment.first[rank]+r.sent, s)
				r.sent++
			} else if s.receives {
				arriving := &p.messages[base+s.link]
				if !arriving.left {
					r.awaited = base + s.link
					return
				}
				r.clock = max(r.clock, arriving.time) + overhead
			}
			if s.computes {
				r.clock += s.bytes * m.Compute
			}
		}
		p.ends[r.segment] = max(p.ends[r.segment], r.clock)
	}
}

func (p *play) post(rank, number int32, s *step) {
	r := &p.players[rank]
	p.messages[number] = message{time: r.clock, bytes: s.bytes, to: s.link, next: none}
	if r.head == none {
		r.head = number
		p.agenda.push(r.clock, rank)
	} else {
		p.messages[r.tail].next = number
	}
	r.tail = number
}

// depart sends the head of a rank's queue, or has it wait for a port.
func (p *play) depart(now float64, rank int32) {
	r := &p.players[rank]
	number, m := r.head, &p.messages[r.head]
	if !r.hasPort {
		if start := p.network.claimPort(now, rank, m); start > now {
			r.hasPort = true
			p.agenda.push(start, rank)
			return
		}
	}
	m.time, m.left = p.network.carry(now, rank, m), true
	if r.head, r.hasPort = m.next, false; r.head != none {
		p.agenda.push(max(now, p.messages[r.head].time), rank)
	}
	if p.players[m.to].awaited == number {
		p.advance(m.to)
	}
}

// An agenda is a heap of the ranks that have a message to send: earliest first, and
// then first come. A play spends most of its time here, so it does without container/heap.
type agenda struct {
	turns  []turn
	pushed uint32
}

type turn struct {
	time  float64
	order uint32
	rank  int32
}

func (t turn) before(u turn) bool { return t.time < u.time || t.time == u.time && t.order < u.order }

func (a *agenda) push(time float64, rank int32) {
	a.pushed++
	a.turns = append(a.turns, turn{})
	a.raise(len(a.turns)-1, turn{time, a.pushed, rank})
}

// raise puts t in the hole at i, or above it.
func (a *agenda) raise(i int, t turn) {
	for ; i > 0 && t.before(a.turns[(i-1)/2]); i = (i - 1) / 2 {
		a.turns[i] = a.turns[(i-1)/2]
	}
	a.turns[i] = t
}

func (a *agenda) pop() (time float64, rank int32) {
	first, n, hole := a.turns[0], len(a.turns)-1, 0
	for child := 1; child < n; hole, child = child, 2*child+1 {
		if child+1 < n && a.turns[child+1].before(a.turns[child]) {
			child++
		}
		a.turns[hole] = a.turns[child]
	}
	a.raise(hole, a.turns[n])
	a.turns = a.turns[:n]
	return first.time, first.rank
}
