// Package team numbers ordered sets of ranks. A Team is immutable and names no rank
// as its own, so ranks that are goroutines share one.
package team

import "slices"

// Team is the members of a communicator and of its copies.
type Team struct {
	members   []int       // world ranks
	positions map[int]int // the inverse of members; nil if that is the identity
	hosts     []int       // numbered in order of first appearance
	byHost    [][]int     // world ranks
	// hostsInOrder says that each host's ranks are consecutive.
	hostsInOrder bool
}

// World returns the team of all ranks, given their hosts.
func World(hosts []int) *Team {
	everyone := make([]int, len(hosts))
	for rank := range everyone {
		everyone[rank] = rank
	}
	return group(everyone, hosts)
}

// Sub returns the team of the given ranks of a world, in that order.
func (t *Team) Sub(members []int) *Team {
	sub := group(members, t.hosts)
	sub.positions = make(map[int]int, len(members))
	for position, rank := range members {
		sub.positions[rank] = position
	}
	return sub
}

func group(members, worldHosts []int) *Team {
	t, numbers := &Team{members: members, hosts: make([]int, len(members))}, map[int]int{}
	for position, rank := range members {
		host, ok := numbers[worldHosts[rank]]
		if !ok {
			host, t.byHost = len(numbers), append(t.byHost, nil)
			numbers[worldHosts[rank]] = host
		}
		t.hosts[position], t.byHost[host] = host, append(t.byHost[host], rank)
	}
	t.hostsInOrder = slices.IsSorted(t.hosts)
	return t
}

// Size returns the number of members.
func (t *Team) Size() int { return len(t.members) }

// Members returns the world rank at each position. It must not be changed.
func (t *Team) Members() []int { return t.members }

// Hosts returns the host at each position. It must not be changed.
func (t *Team) Hosts() []int { return t.hosts }

// HostCount returns the number of hosts.
func (t *Team) HostCount() int { return len(t.byHost) }

// HostsInOrder reports whether each host's members are consecutive.
func (t *Team) HostsInOrder() bool { return t.hostsInOrder }

// Neighbours returns the world ranks on the host of a position. It must not be changed.
func (t *Team) Neighbours(position int) []int { return t.byHost[t.hosts[position]] }

// Position returns where a world rank stands, if it is a member.
func (t *Team) Position(rank int) (int, bool) {
	if t.positions == nil {
		return rank, true
	}
	position, ok := t.positions[rank]
	return position, ok
}

// Has reports whether a world rank is a member.
func (t *Team) Has(rank int) bool {
	_, ok := t.Position(rank)
	return ok
}

// Without returns the members other than the one at a position.
func (t *Team) Without(position int) []int {
	return slices.Concat(t.members[:position], t.members[position+1:])
}
