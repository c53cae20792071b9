// Package result holds what a benchmark measured: its files, and the summaries
// drawn from them.
package result

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tutti/tutti/internal/stored"
)

// File is the outcome of one launch.
type File struct {
	stored.Header
	// Command is the benchmark's command line, without the launcher.
	Command []string  `json:"command,omitzero"`
	Started time.Time `json:"started,omitzero"`
	// Complete is false if the sweep was interrupted.
	Complete bool    `json:"complete"`
	Machine  Machine `json:"machine,omitzero"`
	// Versions maps "tutti", "go" and any library raced to its version.
	Versions map[string]string `json:"versions"`
	Ranks    int               `json:"ranks"`
	Hosts    int               `json:"hosts"`
	// Start is "goroutines" or "processes", or else Modelled or Imported.
	Start string `json:"start"`
	// Notes say how the figures were taken, and what could not be.
	Notes  []string `json:"notes"`
	Points []Point  `json:"points"`
}

// The values of Start for what tutti did not measure.
const (
	Modelled = "model"
	Imported = "imported"
)

// Machine describes the host of rank 0.
type Machine struct {
	CPU string `json:"cpu"`
	// Cores counts the cores that the host's ranks may use.
	Cores  int    `json:"cores"`
	System string `json:"system"`
	// Kernels is the instruction set of the reductions.
	Kernels string `json:"kernels"`
}

func (m Machine) String() string {
	return fmt.Sprintf("%s, %d cores, %s, %s kernels", m.CPU, m.Cores, m.System, m.Kernels)
}

// Case is what was asked of all contenders, at any size.
type Case struct {
	Subject string `json:"subject"`
	Type    string `json:"type"`
	// Op is "none" where nothing is reduced.
	Op string `json:"op"`
	// Root is -1 where there is none.
	Root    int  `json:"root"`
	InPlace bool `json:"in_place"`
}

// NoOp is the Op of a case that reduces nothing.
const NoOp = "none"

func (c Case) String() string {
	words := []string{c.Subject, c.Type}
	if c.Op != NoOp {
		words = append(words, c.Op)
	}
	if c.Root >= 0 {
		words = append(words, fmt.Sprint("root ", c.Root))
	}
	if c.InPlace {
		words = append(words, "in place")
	}
	return strings.Join(words, " ")
}

// Unchecked is the Wrong of a point whose output was not checked.
const Unchecked = -1

// Point is one contender's result for one case at one size.
type Point struct {
	Case
	// Bytes is the size of the larger buffer. Count is the number of elements
	// in the vector, or in one rank's block.
	Bytes     int    `json:"bytes"`
	Count     int    `json:"count"`
	Contender string `json:"contender"`
	// Rival marks a contender that is there to be compared with.
	Rival bool `json:"rival,omitempty"`
	// Algorithm is the one that really ran, where the library tells.
	Algorithm string `json:"algorithm,omitempty"`
	// Micros is the median over the rounds, and Low and High are the quartiles.
	Micros float64 `json:"us"`
	Low    float64 `json:"us_low"`
	High   float64 `json:"us_high"`
	Calls  int     `json:"calls"`
	// AlgBW and BusBW are in GB/s.
	AlgBW float64 `json:"algbw"`
	BusBW float64 `json:"busbw"`
	// Wrong counts wrong elements over all ranks and checks.
	Wrong int `json:"wrong"`
	// Messages and Sent give, by rank, the messages and bytes sent in one call.
	Messages []int64 `json:"messages,omitempty"`
	Sent     []int64 `json:"sent,omitempty"`
	// Speedup maps another contender to the median ratio of its time to this one's.
	Speedup map[string]float64 `json:"speedup,omitempty"`
	// Rounds holds the time of each round, which all contenders took in turn. It is not stored.
	Rounds []float64 `json:"-"`
}

// Named returns the algorithm in a contender's name of the form WAY/ALGORITHM,
// or else the whole name. An algorithm's own name may hold a slash.
func (p Point) Named() string {
	if p.Algorithm != "" && strings.HasSuffix(p.Contender, "/"+p.Algorithm) {
		return p.Algorithm
	}
	return p.Contender
}

// Spread returns half the interquartile range, as a fraction of the median.
func (p Point) Spread() float64 { return (p.High - p.Low) / 2 / p.Micros }

// plausible bounds times and ratios, so that their logarithms and quotients are finite.
func plausible(x float64) bool { return 1e-12 <= x && x <= 1e12 }

// Validate refuses figures that nothing can have measured.
func (p Point) Validate() error {
	switch {
	case p.Subject == "" || p.Contender == "":
		return errors.New("the subject or the contender is missing")
	case p.Bytes < 0 || p.Count < 0 || !(0 <= min(p.AlgBW, p.BusBW) && max(p.AlgBW, p.BusBW) <= math.MaxFloat64):
		return errors.New("a size or a bandwidth is negative or infinite")
	case !plausible(p.Low) || !plausible(p.High) || !(p.Low <= p.Micros && p.Micros <= p.High):
		return fmt.Errorf("%g, %g and %g µs are not a median between its quartiles", p.Low, p.Micros, p.High)
	}
	for other, ratio := range p.Speedup {
		if !plausible(ratio) {
			return fmt.Errorf("the speed-up over %s is %g", other, ratio)
		}
	}
	return nil
}

// Wrong counts the wrong elements of all contenders but the rivals.
func (f *File) Wrong() (n int) {
	for _, p := range f.Points {
		if !p.Rival {
			n += max(p.Wrong, 0)
		}
	}
	return n
}
