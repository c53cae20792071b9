package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/model"
)

// parameter is a flag for one of the model's numbers. The model counts seconds
// and seconds per byte, where users give microseconds and GB/s.
type parameter struct {
	flag, usage string
	field       func(*model.Machine) *float64
}

var parameters = []parameter{
	{"call", "µs for a call that does nothing", func(m *model.Machine) *float64 { return &m.Call }},
	{"latency", "µs that a message is under way within a host: L", func(m *model.Machine) *float64 { return &m.Within.Latency }},
	{"overhead", "µs that it takes of the sender, and of the receiver: o", func(m *model.Machine) *float64 { return &m.Within.Overhead }},
	{"gap", "µs between a rank's messages within a host: g", func(m *model.Machine) *float64 { return &m.Within.Gap }},
	{"bandwidth", "GB/s within a host: 1/G", func(m *model.Machine) *float64 { return &m.Within.PerByte }},
	{"net-latency", "µs of L between hosts", func(m *model.Machine) *float64 { return &m.Between.Latency }},
	{"net-overhead", "µs of o between hosts", func(m *model.Machine) *float64 { return &m.Between.Overhead }},
	{"net-gap", "µs of g at a host's port", func(m *model.Machine) *float64 { return &m.Between.Gap }},
	{"net-bandwidth", "GB/s of a host's port, and of a link", func(m *model.Machine) *float64 { return &m.Between.PerByte }},
	{"compute", "GB/s of a reduction", func(m *model.Machine) *float64 { return &m.Compute }},
	{"hop-latency", "µs for each link of a torus, or between switches", func(m *model.Machine) *float64 { return &m.Hop }},
	{"switch-bandwidth", "GB/s of a reduction in the switch", func(m *model.Machine) *float64 { return &m.SwitchCompute }},
}

func (p parameter) rate() bool { return strings.HasPrefix(p.usage, "GB/s") }

func (p parameter) toUser(x float64) float64 {
	if p.rate() {
		return 1e-9 / x
	}
	return x * 1e6
}

func (p parameter) fromUser(x float64) float64 {
	if p.rate() {
		return 1e-9 / x
	}
	return x / 1e6
}

// machineFlags describe the modelled machine.
type machineFlags struct {
	set       *pflag.FlagSet
	values    []float64
	ports     int
	torus     string
	fatTree   []int
	taper     []float64
	coreCache size
	whole     bool
}

func (f *machineFlags) register(set *pflag.FlagSet) {
	f.set, f.values = set, make([]float64, len(parameters))
	typical := model.Typical()
	for i, p := range parameters {
		set.Float64Var(&f.values[i], p.flag, 0, fmt.Sprintf("%s (default %.3g)", p.usage, p.toUser(*p.field(&typical))))
	}
	set.IntVar(&f.ports, "ports", 1, "a host's ports: how many messages it sends at once, and receives")
	set.StringVar(&f.torus, "torus", "", "join the hosts in a torus, such as 16x16x8")
	set.IntSliceVar(&f.fatTree, "fat-tree", nil, "join them in a fat tree: hosts on a leaf switch, then leaves in a pod, and so on")
	set.Float64SliceVar(&f.taper, "taper", nil, "bandwidth from below over that to above, at each of those levels (default 1)")
	set.Var(&f.coreCache, "core-cache", "a core's own cache, by which vectors are cut into segments (default: this machine's)")
	set.BoolVar(&f.whole, "whole", false, "play vectors whole, not in tutti's segments (default: if all measurements are imported)")
}

func (f *machineFlags) hasTopology() bool { return f.torus != "" || len(f.fatTree) > 0 }

// machine returns the typical one, with all that the flags say.
func (f *machineFlags) machine(imported bool) (m model.Machine, err error) {
	for i, p := range parameters {
		if given := p.fromUser(f.values[i]); f.set.Changed(p.flag) && (!(given >= 0) || math.IsInf(given, 0)) {
			return m, fmt.Errorf("--%s cannot be %g", p.flag, f.values[i])
		}
	}
	m = model.Typical()
	f.override(&m)
	if m.Ports, m.CoreCache = f.ports, int(f.coreCache); !f.set.Changed("core-cache") {
		m.CoreCache = machine.OfGoroutines(1).CoreCache
	}
	m.Whole = f.whole || imported && !f.set.Changed("whole")
	m.Topology, err = f.topology()
	return m, errors.Join(err, within(bounded{"--ports", f.ports, 1, model.MaxPorts}))
}

func (f *machineFlags) override(m *model.Machine) {
	for i, p := range parameters {
		if f.set.Changed(p.flag) {
			*p.field(m) = p.fromUser(f.values[i])
		}
	}
}

func (f *machineFlags) topology() (model.Topology, error) {
	switch {
	case f.torus != "" && len(f.fatTree) > 0:
		return nil, errors.New("give --torus or --fat-tree, not both")
	case len(f.taper) > len(f.fatTree):
		return nil, fmt.Errorf("--taper has %d levels, and --fat-tree %d", len(f.taper), len(f.fatTree))
	case len(f.fatTree) > 0:
		tree := make(model.FatTree, len(f.fatTree))
		for i, children := range f.fatTree {
			if tree[i] = (model.Level{Children: children, Taper: 1}); i < len(f.taper) {
				tree[i].Taper = f.taper[i]
			}
		}
		return tree, nil
	case f.torus == "":
		return nil, nil
	}
	var torus model.Torus
	for text := range strings.SplitSeq(strings.ToLower(f.torus), "x") {
		side, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("--torus is %q: give the hosts along each dimension, as in 16x16", f.torus)
		}
		torus = append(torus, side)
	}
	return torus, nil
}

// describe returns a line with the parameters as flags, and one with those that are still
// at their defaults.
func (f *machineFlags) describe(m model.Machine) []string {
	typical := model.Typical()
	var flags, assumed []string
	for _, p := range parameters {
		given := f.set.Changed(p.flag)
		if !given && (p.flag == "switch-bandwidth" || p.flag == "hop-latency" && m.Topology == nil) {
			continue
		}
		if !given && *p.field(&m) == *p.field(&typical) {
			assumed = append(assumed, p.flag)
		}
		flags = append(flags, fmt.Sprintf("--%s %.3g", p.flag, p.toUser(*p.field(&m))))
	}
	segments := fmt.Sprintf("--core-cache %dK", m.CoreCache>>10)
	if m.Whole {
		segments = "--whole"
	}
	flags = append(flags, segments)
	for _, name := range []string{"ports", "torus", "fat-tree", "taper"} {
		if flag := f.set.Lookup(name); flag.Changed {
			flags = append(flags, "--"+name+" "+flagText(flag.Value))
		}
	}
	notes := []string{"parameters, in µs and GB/s: " + strings.Join(flags, " ")}
	if len(assumed) > 0 {
		notes = append(notes, "assumed, neither given nor fitted: "+strings.Join(assumed, ", "))
	}
	return notes
}

// idle names the flags that were given, but that no prediction on up to ranks depends on.
func (f *machineFlags) idle(ranks, ranksPerHost int) (notes []string) {
	note := func(reason string, flags ...string) {
		if given := where(flags, f.set.Changed); len(given) > 0 {
			notes = append(notes, fmt.Sprintf("no effect of --%s: %s", strings.Join(given, ", --"), reason))
		}
	}
	if ranksPerHost == 0 || ranksPerHost >= ranks {
		note("all ranks are on one host; --ranks-per-host spreads them",
			"net-latency", "net-overhead", "net-gap", "net-bandwidth", "ports", "torus", "fat-tree", "taper")
	} else if ranksPerHost == 1 {
		note("no two ranks share a host; the flags for the network begin with --net-", "latency", "overhead", "gap", "bandwidth")
	}
	if !f.hasTopology() {
		note("there is no --torus or --fat-tree", "hop-latency")
	}
	return notes
}

// arrivalFlags make ranks late.
type arrivalFlags struct {
	late []string
	skew float64
}

func (f *arrivalFlags) register(set *pflag.FlagSet) {
	set.StringSliceVar(&f.late, "late", nil, "ranks that make the call late, each as RANK=µs")
	set.Float64Var(&f.skew, "skew", 0, "µs over which the calls of all ranks are spread at random")
}

func (f *arrivalFlags) parse() (model.Arrivals, error) {
	a := model.Arrivals{Late: map[int]float64{}, Skew: f.skew / 1e6}
	if !(f.skew >= 0) || math.IsInf(f.skew, 0) {
		return a, fmt.Errorf("--skew cannot be %g", f.skew)
	}
	for _, item := range f.late {
		rankText, delayText, _ := strings.Cut(item, "=")
		rank, rankErr := strconv.Atoi(rankText)
		delay, err := strconv.ParseFloat(delayText, 64)
		if rankErr != nil || err != nil || !(delay >= 0) || math.IsInf(delay, 0) {
			return a, fmt.Errorf("--late has %q: give a rank and its delay in µs, as in 3=50", item)
		}
		a.Late[rank] = delay / 1e6
	}
	return a, nil
}
