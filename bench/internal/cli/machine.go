package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti/tutti/internal/model"
)

// parameter is a flag for one of the model's numbers. The model counts seconds
// and seconds per byte, where users give microseconds and GB/s.
type parameter struct {
	flag, usage string
	rate        bool
	field       func(*model.Machine) *float64
}

var parameters = []parameter{
	{"call", "µs for a call that does nothing", false, func(m *model.Machine) *float64 { return &m.Call }},
	{"latency", "µs for a message within a host", false, func(m *model.Machine) *float64 { return &m.Within.Latency }},
	{"bandwidth", "GB/s within a host", true, func(m *model.Machine) *float64 { return &m.Within.PerByte }},
	{"net-latency", "µs for a message between hosts", false, func(m *model.Machine) *float64 { return &m.Between.Latency }},
	{"net-bandwidth", "GB/s between hosts", true, func(m *model.Machine) *float64 { return &m.Between.PerByte }},
	{"compute", "GB/s of a reduction", true, func(m *model.Machine) *float64 { return &m.Compute }},
}

func (p parameter) toUser(x float64) float64 {
	if p.rate {
		return 1e-9 / x
	}
	return x * 1e6
}

func (p parameter) fromUser(x float64) float64 {
	if p.rate {
		return 1e-9 / x
	}
	return x / 1e6
}

// machineFlags override the model's parameters.
type machineFlags struct {
	set    *pflag.FlagSet
	values []float64
}

func (f *machineFlags) register(set *pflag.FlagSet) {
	f.set, f.values = set, make([]float64, len(parameters))
	typical := model.Typical()
	for i, p := range parameters {
		set.Float64Var(&f.values[i], p.flag, 0, fmt.Sprintf("%s (default %.3g)", p.usage, p.toUser(*p.field(&typical))))
	}
}

// apply sets the parameters that were given. It returns a line with all of them as
// flags, and one with those that are still at their defaults.
func (f *machineFlags) apply(m *model.Machine) (notes []string, err error) {
	typical := model.Typical()
	var flags, assumed []string
	for i, p := range parameters {
		switch given := p.fromUser(f.values[i]); {
		case !f.set.Changed(p.flag):
			if *p.field(m) == *p.field(&typical) {
				assumed = append(assumed, p.flag)
			}
		case given >= 0 && !math.IsInf(given, 0):
			*p.field(m) = given
		default:
			return nil, fmt.Errorf("--%s cannot be %g", p.flag, f.values[i])
		}
		flags = append(flags, fmt.Sprintf("--%s %.3g", p.flag, p.toUser(*p.field(m))))
	}
	notes = []string{"parameters, in µs and GB/s: " + strings.Join(flags, " ")}
	if len(assumed) > 0 {
		notes = append(notes, "assumed, neither given nor fitted: "+strings.Join(assumed, ", "))
	}
	return notes, nil
}
