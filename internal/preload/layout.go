package preload

import "github.com/tutti/tutti/internal/preload/rules"

// layout is where a communicator's ranks are.
type layout struct {
	// hosts lists the ranks of each host. Both are in the communicator's order.
	hosts [][]int
	seats []seat // by rank
	// host and place are this rank's.
	host, place int
	// even says that all hosts have as many ranks, and inOrder that each has a run of them.
	even, inOrder bool
}

type seat struct{ host, place int32 }

// newLayout is given the hosts of the ranks, under any numbers.
func newLayout(hostOf []int, rank int) *layout {
	l, numbers := &layout{even: true, inOrder: true}, map[int]int{}
	for r, name := range hostOf {
		host, known := numbers[name]
		if !known {
			host, l.hosts = len(l.hosts), append(l.hosts, nil)
			numbers[name] = host
		}
		l.seats = append(l.seats, seat{int32(host), int32(len(l.hosts[host]))})
		l.hosts[host] = append(l.hosts[host], r)
		l.inOrder = l.inOrder && host == len(l.hosts)-1
	}
	for _, ranks := range l.hosts {
		l.even = l.even && len(ranks) == len(l.hosts[0])
	}
	l.host, l.place = l.locate(rank)
	return l
}

func (l *layout) locate(rank int) (host, place int) {
	return int(l.seats[rank].host), int(l.seats[rank].place)
}

func (l *layout) shape(gpu bool) rules.Shape {
	return rules.Shape{Ranks: len(l.seats), Hosts: len(l.hosts), Regular: l.even && l.inOrder, GPU: gpu}
}
