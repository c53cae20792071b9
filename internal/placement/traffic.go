package placement

// A byte between hosts costs so many times one between the ranks of a host.
const hostFactor = 4

// Edge is the bytes that one task sent another. Tasks are given by their indices.
type Edge struct {
	From, To int
	Bytes    float64
}

type link struct {
	task  int
	bytes float64
}

// traffic is the undirected graph of who talks to whom, and the ranks' hosts.
type traffic struct {
	hosts []int
	first []int // where each task's links begin in all
	all   []link
	usual float64 // the bytes of the mean task
}

func newTraffic(hosts []int, tasks int, edges []Edge) *traffic {
	g := &traffic{hosts: hosts, first: make([]int, tasks+1)}
	for _, e := range edges {
		if e.From != e.To {
			g.first[e.From]++
			g.first[e.To]++
			g.usual += 2 * e.Bytes / float64(tasks)
		}
	}
	for task := range tasks {
		g.first[task+1] += g.first[task]
	}
	g.all = make([]link, g.first[tasks])
	for _, e := range edges {
		if e.From != e.To {
			g.first[e.From]--
			g.first[e.To]--
			g.all[g.first[e.From]], g.all[g.first[e.To]] = link{e.To, e.Bytes}, link{e.From, e.Bytes}
		}
	}
	return g
}

func (g *traffic) links(task int) []link { return g.all[g.first[task]:g.first[task+1]] }

func (g *traffic) distance(a, b int) float64 {
	switch {
	case a == b:
		return 0
	case g.hosts[a] == g.hosts[b]:
		return 1
	}
	return hostFactor
}

// saving returns how much cheaper a task's traffic would be on another rank.
func (g *traffic) saving(placed []int, task, to int) (saved float64) {
	for _, l := range g.links(task) {
		saved += l.bytes * (g.distance(placed[task], placed[l.task]) - g.distance(to, placed[l.task]))
	}
	return saved
}

// cost returns the weighted bytes of a placement, and how many tasks it takes off their hosts.
func (g *traffic) cost(tasks []Task, placed []int) (bytes, emigrants float64) {
	for task, rank := range placed {
		for _, l := range g.links(task) {
			bytes += l.bytes * g.distance(rank, placed[l.task])
		}
		if g.hosts[rank] != g.hosts[tasks[task].Rank] {
			emigrants++
		}
	}
	return bytes, emigrants
}

// price states a move's cost in moves: parting a usual task from all its partners
// counts as one more, and so does leaving the host.
func (g *traffic) price(placed []int, task, to int) (price float64) {
	if g.hosts[placed[task]] != g.hosts[to] {
		price = 1
	}
	if g.usual > 0 {
		price -= g.saving(placed, task, to) / g.usual
	}
	return price
}
