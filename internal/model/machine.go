package model

import (
	"fmt"
	"math"
	"time"

	"github.com/tutti/tutti/internal/engine/machine"
)

// Link holds LogGP's L, o, g and G, in seconds.
type Link struct{ Latency, Overhead, Gap, PerByte float64 }

// wire returns the time from a message's first byte to its last.
func (l Link) wire(bytes float64) float64 { return max(bytes-1, 0) * l.PerByte }

// holding returns for how long a message keeps the next from a port.
func (l Link) holding(bytes float64) float64 { return l.wire(bytes) + l.Gap }

// time returns what a message takes when nothing is in its way.
func (l Link) time(bytes float64) float64 { return 2*l.Overhead + l.wire(bytes) + l.Latency }

// MaxPorts is the most ports that a host may have.
const MaxPorts = 64

// Machine holds the model's parameters. Times are in seconds.
type Machine struct {
	// Call is paid once for each collective.
	Call float64
	// Compute is paid for each byte that a step combines or copies.
	Compute float64
	// Within links two ranks of one host, and Between those of different hosts.
	Within, Between Link
	// Ports is how many messages a host can send at once, and receive. Zero means 1.
	Ports int
	// Topology joins the hosts. Nil is one switch, in which messages never meet.
	Topology Topology
	// Hop adds to the latency for each link of the Topology that a message crosses.
	Hop float64
	// SwitchCompute is what [Switch] takes for each byte of the vector.
	SwitchCompute float64
	// CoreCache is the size of a core's own cache, by which the executor cuts segments.
	CoreCache int
	// Whole plays a vector in one piece, for libraries whose segments are not known.
	Whole bool
}

// Typical returns round numbers, not measurements: 0.2 µs and 10 GB/s within a
// host, 2 µs and 100 Gbit/s between hosts, and 20 GB/s of computation.
func Typical() Machine {
	return Machine{
		Call: 50e-9, Compute: 1 / 20e9, Hop: 0.1e-6, Ports: 1, CoreCache: 1 << 20,
		Within:  Link{Latency: 0.2e-6, Gap: 0.05e-6, PerByte: 1 / 10e9},
		Between: Link{Latency: 2e-6, Gap: 0.2e-6, PerByte: 8 / 100e9},
	}
}

// A parameter is one of the times that [Fit] finds.
type parameter int

const (
	callTime parameter = iota
	computePerByte
	withinLatency
	withinOverhead
	withinGap
	withinPerByte
	betweenLatency
	betweenOverhead
	betweenGap
	betweenPerByte
)

func (m *Machine) parameters() []*float64 {
	w, b := &m.Within, &m.Between
	return []*float64{
		callTime: &m.Call, computePerByte: &m.Compute,
		withinLatency: &w.Latency, withinOverhead: &w.Overhead, withinGap: &w.Gap, withinPerByte: &w.PerByte,
		betweenLatency: &b.Latency, betweenOverhead: &b.Overhead, betweenGap: &b.Gap, betweenPerByte: &b.PerByte,
	}
}

// scale returns a typical value, which is not zero.
func (p parameter) scale() float64 {
	m := Typical()
	m.Within.Overhead, m.Between.Overhead = m.Within.Gap, m.Between.Gap
	return *m.parameters()[p]
}

func isTime(seconds float64) bool { return seconds >= 0 && !math.IsInf(seconds, 0) }

func (m Machine) validate() error {
	for _, value := range append(m.parameters(), &m.Hop, &m.SwitchCompute) {
		if !isTime(*value) {
			return fmt.Errorf("the model's parameters must be finite and not negative: %+v", m)
		}
	}
	if m.Ports < 0 || m.Ports > MaxPorts {
		return fmt.Errorf("%d ports: the model takes 1 to %d", m.Ports, MaxPorts)
	}
	return nil
}

func (m Machine) ports() int { return max(m.Ports, 1) }

// executor returns what the library would learn of the machine.
func (m Machine) executor() *machine.Machine {
	latency := time.Duration(min(m.Between.time(0), 1) * float64(time.Second))
	return &machine.Machine{Crowding: 1, CoreCache: m.CoreCache, Link: machine.LinkOf(latency)}
}
