package model

// A network holds the times from which ports and trunks are free.
type network struct {
	Machine
	ranksPerHost int32
	// Ranks have one port in each direction, and hosts have portsEach.
	rankOut, rankIn, hostOut, hostIn []float64
	portsEach                        int32
	// A message is the first of one in each lane, of which sharers use the same port.
	// The others follow it, and lastLane is when the last of them all arrives.
	lanes, sharers, lastLane float64
	trunks, widths           []float64
	path                     []int32
}

func newNetwork(m Machine, w work) *network {
	ports := max(m.ports()/w.lanes, 1)
	n := &network{
		Machine: m, ranksPerHost: int32(w.RanksPerHost), portsEach: int32(ports),
		lanes: float64(w.lanes), sharers: float64(m.sharers(w.lanes)),
		rankOut: make([]float64, w.Ranks), rankIn: make([]float64, w.Ranks),
		hostOut: make([]float64, w.hosts()*ports), hostIn: make([]float64, w.hosts()*ports),
	}
	if m.Topology != nil && w.hosts() > 1 {
		n.widths = m.Topology.trunks(w.hosts(), m.ports())
		n.trunks = make([]float64, len(n.widths))
	}
	return n
}

// sharers returns how many of a host's messages, sent at once, go through its busiest port.
func (m Machine) sharers(messages int) int { return (messages + m.ports() - 1) / m.ports() }

// occupy takes the port that is free first, and returns from when.
func occupy(ports []float64, now, duration float64) (start float64) {
	first := 0
	for i, free := range ports {
		if free < ports[first] {
			first = i
		}
	}
	start = max(now, ports[first])
	ports[first] = start + duration
	return start
}

func (n *network) portsOf(all []float64, host int32) []float64 {
	return all[host*n.portsEach:][:n.portsEach]
}

// claimPort returns when a message that is ready now can begin to leave.
func (n *network) claimPort(now float64, from int32, m *message) float64 {
	if host := from / n.ranksPerHost; host != m.to/n.ranksPerHost {
		return occupy(n.portsOf(n.hostOut, host), now, n.sharers*n.Between.holding(m.bytes))
	}
	return occupy(n.rankOut[from:][:1], now, n.Within.holding(m.bytes))
}

// carry returns when the last byte arrives of a message that begins to leave now. It cuts
// through, so the slowest of its trunks and ports sets that time.
func (n *network) carry(now float64, from int32, m *message) float64 {
	source, target := from/n.ranksPerHost, m.to/n.ranksPerHost
	if source == target {
		return occupy(n.rankIn[m.to:][:1], now, n.Within.holding(m.bytes)) + n.Within.wire(m.bytes) + n.Within.Latency
	}
	wire, holding := n.Between.wire(m.bytes), n.Between.holding(m.bytes)
	first := occupy(n.portsOf(n.hostIn, target), now, n.sharers*holding) + wire
	last := first + (n.sharers-1)*holding
	if n.Topology != nil {
		n.path = n.Topology.route(n.path[:0], int(source), int(target))
	}
	for _, trunk := range n.path {
		start, each := max(now, n.trunks[trunk]), wire/n.widths[trunk]
		n.trunks[trunk] = start + n.lanes*each
		first, last = max(first, start+each), max(last, n.trunks[trunk])
	}
	latency := n.Between.Latency + float64(len(n.path))*n.Hop
	n.lastLane = max(n.lastLane, last+latency)
	return first + latency
}
