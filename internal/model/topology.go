package model

import (
	"errors"
	"fmt"
	"math"
)

// Topology is a [Torus] or a [FatTree]. Its links are full duplex, and each has the
// bandwidth of a port.
type Topology interface {
	// holds checks the topology, and that it has room for the hosts.
	holds(hosts int) error
	// trunks returns the number of links in each trunk: a bundle in one direction, over
	// which traffic spreads evenly.
	trunks(hosts, ports int) []float64
	// route appends the trunks from one host to another.
	route(trunks []int32, from, to int) []int32
	// allToAll returns about how many messages cross the busiest link, if every host sends
	// one to every other.
	allToAll(hosts, ports int) float64
}

// Torus gives the number of hosts along each dimension. Consecutive hosts are neighbours in
// the first. A message crosses the dimensions in order, each the shorter way round.
type Torus []int

const maxTorusSide, maxTorusHosts = 1024, 1 << 18

func (t Torus) holds(hosts int) error {
	room := 1
	for _, side := range t {
		if room *= side; side < 2 || side > maxTorusSide || room > maxTorusHosts {
			return fmt.Errorf("a torus has 2 to %d hosts along each dimension, and at most %d in all", maxTorusSide, maxTorusHosts)
		}
	}
	if hosts > room {
		return fmt.Errorf("%d hosts do not fit in a torus of %d", hosts, room)
	}
	return nil
}

func (t Torus) trunks(int, int) []float64 {
	n := 2 * len(t)
	for _, side := range t {
		n *= side
	}
	widths := make([]float64, n)
	for i := range widths {
		widths[i] = 1
	}
	return widths
}

func (t Torus) route(trunks []int32, from, to int) []int32 {
	stride := 1
	for dimension, side := range t {
		at := from / stride % side
		hops, direction, step := (to/stride%side-at+side)%side, 0, 1
		if 2*hops > side || 2*hops == side && at%2 == 1 { // half of the ties go each way
			hops, direction, step = side-hops, 1, side-1
		}
		for range hops {
			trunks = append(trunks, int32(2*(from*len(t)+dimension)+direction))
			next := at + step
			if next >= side {
				next -= side
			}
			from, at = from+(next-at)*stride, next
		}
		stride *= side
	}
	return trunks
}

func (t Torus) allToAll(hosts, _ int) (busiest float64) {
	stride := 1
	for _, side := range t {
		// A ring of which at most half is in use is a line.
		used := min((hosts+stride-1)/stride, side)
		pairs := min(float64(used*used/4), max(float64(side*side/4)/2, 1))
		busiest, stride = max(busiest, pairs*float64(hosts)/float64(used)), stride*side
	}
	return busiest
}

// FatTree lists the levels of switches from the leaves up. One more level joins them all.
type FatTree []Level

// Level describes the switches of one level of a [FatTree].
type Level struct {
	// Children counts the hosts of a leaf, or else the groups of the level below.
	Children int
	// Taper is the bandwidth from below over that to above.
	Taper float64
}

const maxLevels = 8

func (t FatTree) holds(int) error {
	if len(t) == 0 || len(t) > maxLevels {
		return fmt.Errorf("a fat tree has 1 to %d levels below its top", maxLevels)
	}
	for _, l := range t {
		if l.Children < 1 || l.Children > MaxRanks {
			return fmt.Errorf("a switch of a fat tree has 1 to %d children", MaxRanks)
		}
		if !(l.Taper >= 1) || math.IsInf(l.Taper, 0) {
			return errors.New("a fat tree's taper is finite and at least 1")
		}
	}
	return nil
}

// width returns the links from a group of the given level upwards: at least one.
func (t FatTree) width(level, ports int) float64 {
	width := float64(ports)
	for _, l := range t[:level+1] {
		width *= float64(l.Children) / l.Taper
	}
	return max(width, 1)
}

func (t FatTree) trunks(hosts, ports int) []float64 {
	widths := make([]float64, 2*hosts*len(t))
	for i := range widths {
		widths[i] = t.width(i/2%len(t), ports)
	}
	return widths
}

func (t FatTree) route(trunks []int32, from, to int) []int32 {
	for level, l := range t {
		if from, to = from/l.Children, to/l.Children; from == to {
			break
		}
		trunks = append(trunks, int32(2*(from*len(t)+level)), int32(2*(to*len(t)+level)+1))
	}
	return trunks
}

func (t FatTree) allToAll(hosts, ports int) (busiest float64) {
	below := 1
	for level, l := range t {
		below = min(below*l.Children, hosts)
		busiest = max(busiest, float64(below*(hosts-below))/t.width(level, ports))
	}
	return busiest
}
