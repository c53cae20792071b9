package model

import (
	"math/bits"

	"github.com/tutti/tutti/collective/schedule"
)

// maxQuadraticRanks is the most ranks on which a schedule that has a quadratic form
// is still played.
const maxQuadraticRanks = 512

// quadratic is the closed form of a built-in schedule whose steps grow with the square
// of the ranks, and nil for any other. It takes the time of the busiest rank, port or
// link, and misses the waiting that arises when ranks get out of step.
func (w work) quadratic() formula {
	switch c := w.Collective; w.Algorithm {
	case schedule.Ring:
		return w.halves(w.ring)
	case schedule.Direct:
		return w.direct()
	case schedule.Mesh:
		if c == schedule.Allreduce || c == schedule.Barrier {
			return w.exchange(float64(w.bytes()), true)
		}
	case schedule.Bruck:
		if c == schedule.Alltoall {
			return w.bruck()
		}
	}
	return nil
}

func sequence(stages ...formula) formula {
	return func(m Machine) (seconds float64) {
		for _, stage := range stages {
			seconds += stage(m)
		}
		return seconds
	}
}

func times(n int, f formula) formula { return func(m Machine) float64 { return float64(n) * f(m) } }

func compute(bytes float64) formula { return func(m Machine) float64 { return bytes * m.Compute } }

// share returns the bytes of one rank's block, or of its share of the vector.
func (w work) share() float64 { return float64(w.bytes()) / float64(w.Ranks) }

// hops counts the links of the topology between two hosts.
func (w work) hops(from, to int) float64 {
	if w.topology == nil {
		return 0
	}
	return float64(len(w.topology.route(nil, from, to)))
}

// halves returns the time of a collective that consists of a reduce-scatter, an
// allgather or both, given what either takes to move its shares.
func (w work) halves(move func(bytes float64, combines bool) formula) formula {
	switch w.Collective {
	case schedule.Allreduce:
		return sequence(move(w.share(), true), move(w.share(), false))
	case schedule.ReduceScatter:
		return move(w.share(), true)
	case schedule.Allgather:
		return move(w.share(), false)
	}
	return nil
}

// ring passes a share from every rank all the way round. Shares do not wait for each other,
// so the pace is the mean of the links, unless a port or a rank cannot keep it.
func (w work) ring(bytes float64, combines bool) formula {
	remote, hops := 0, 0.0
	for ; w.hosts() > 1 && remote < w.hosts(); remote++ {
		hops += w.hops(remote, (remote+1)%w.hosts())
	}
	return times(w.Ranks-1, func(m Machine) float64 {
		combining, sharers := 0.0, float64(m.sharers(w.lanes))
		if combines {
			combining = bytes * m.Compute
		}
		way := float64(w.Ranks-remote)*m.Within.time(bytes) + float64(remote)*m.Between.time(bytes) + hops*m.Hop
		pace := way/float64(w.Ranks) + combining
		if remote > 0 {
			pace = max(pace, sharers*m.Between.holding(bytes), m.Between.Overhead+m.Within.Overhead+combining)
		}
		if remote < w.Ranks {
			pace = max(pace, m.Within.holding(bytes))
		}
		return pace
	})
}

// exchange has every rank send as many bytes to every other.
func (w work) exchange(bytes float64, combines bool) formula {
	near, far, farthest := float64(w.RanksPerHost-1), float64(w.Ranks-w.RanksPerHost), 0.0
	for host := range w.hosts() {
		farthest = max(farthest, w.hops(0, host))
	}
	return func(m Machine) float64 {
		busy := 2 * (near*m.Within.Overhead + far*m.Between.Overhead)
		if combines {
			busy += (near + far) * bytes * m.Compute
		}
		if far == 0 {
			return m.Within.Latency + max(busy, near*m.Within.holding(bytes))
		}
		senders := float64(w.RanksPerHost * w.lanes)
		ports := near*m.Within.holding(bytes) + senders*far*m.Between.holding(bytes)/float64(m.ports())
		if w.topology != nil {
			ports = max(ports, w.topology.allToAll(w.hosts(), m.ports())*senders*float64(w.RanksPerHost)*m.Between.wire(bytes))
		}
		return m.Between.Latency + farthest*m.Hop + max(busy, ports)
	}
}

func (w work) direct() formula {
	move, inputs := w.exchange(w.share(), false), w.Ranks
	switch w.Collective {
	case schedule.Alltoall, schedule.Barrier:
		return move
	case schedule.Reduce:
		gather := func(m Machine) float64 {
			near, far := float64(w.RanksPerHost-1), float64((w.Ranks-w.RanksPerHost)*w.lanes)
			return max(near*m.Within.holding(w.share()), far*m.Between.holding(w.share())/float64(m.ports()))
		}
		return sequence(w.exchange(w.share(), true), gather)
	case schedule.ExclusiveScan:
		inputs--
		fallthrough
	case schedule.Scan:
		shares := 2 // A rank copies its own share in and out.
		for d := 1; d < inputs; d *= 2 {
			shares += inputs - d
		}
		return sequence(move, compute(float64(shares)*w.share()), move)
	}
	return w.halves(w.exchange)
}

// bruck has few messages. Only its copies are many, so it is played with those merged.
func (w work) bruck() formula {
	p := &program{steps: make([][]step, w.Ranks), first: make([]int32, w.Ranks+1)}
	for rank := range w.Ranks {
		add := func(action schedule.Action, peer, blocks int) {
			full := schedule.Step{Action: action, Peer: peer % w.Ranks, Count: blocks * w.count}
			p.steps[rank] = append(p.steps[rank], w.condense(rank, full))
		}
		add(schedule.Copy, 0, w.Ranks)
		for d := 1; d < w.Ranks; d *= 2 {
			blocks := w.Ranks/(2*d)*d + max(0, w.Ranks%(2*d)-d)
			if blocks > 1 {
				add(schedule.Copy, 0, blocks)
			}
			add(schedule.Send, rank+d, blocks)
			add(schedule.Recv, rank+w.Ranks-d, blocks)
		}
		p.first[rank+1] = p.first[rank] + int32(bits.Len(uint(w.Ranks-1)))
	}
	if p.match() != nil {
		return nil
	}
	return (&score{work: w, arrivals: make([]float64, w.Ranks), segments: []*program{p}, played: 1}).seconds
}
