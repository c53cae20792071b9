// Package sweep runs a benchmark: every case at every size, timed and checked.
package sweep

import (
	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
)

// Config says what to measure.
type Config struct {
	Command  []string
	Subjects []*subject.Spec
	// Sizes are in bytes, and rise.
	Sizes []int
	Types []*subject.Type
	Ops   []*subject.Op
	// Root is the root of rooted subjects, or EveryRoot.
	Root int
	// Places, if set, narrows the values of InPlace for subjects that have both.
	Places []bool
	// Field lists the contenders for a subject on a layout of ranks, this library's first.
	Field func(s *subject.Spec, ranks, hosts int) []Contender
	Rules race.Rules
	// Checks is the number of checked calls of each contender at each size.
	Checks int
	// Ranks is the number of goroutine ranks, where no launcher decides.
	Ranks int
	// NVLS derives allreduce's bus bandwidth as for a reduction in the switch.
	NVLS bool
}

// EveryRoot is the Root that asks for each rank in turn.
const EveryRoot = -1

// Contender is one column of a race.
type Contender struct {
	Way *subject.Way
	// Algorithm is nil for the automatic choice.
	Algorithm schedule.Algorithm
	Rival     bool
}

// Automatic is the name of the default contender: the automatic choice, on slices.
const Automatic = "tutti"

// Name labels the contender in results.
func (c Contender) Name() string {
	plain := c.Way == subject.Vias[0]
	switch {
	case c.Algorithm == nil && plain:
		return Automatic
	case c.Algorithm == nil:
		return c.Way.Name
	case plain:
		return c.Algorithm.Name()
	}
	return c.Way.Name + "/" + c.Algorithm.Name()
}

func (c Contender) prepare(e *subject.Env, cs *subject.Case) (*subject.Trial, error) {
	if c.Algorithm == nil {
		return c.Way.Prepare(e, cs, nil)
	}
	return c.Way.Prepare(e, cs, []collective.Option{collective.Using(c.Algorithm)})
}

// Observer follows a sweep, on rank 0.
type Observer interface {
	// Begin is called before anything is timed, with the number of rows to come.
	Begin(f *result.File, rows int) error
	// Row is called with the points just added to f: those of one case at one
	// size, out of place and in place.
	Row(f *result.File, points []result.Point) error
}

// rows lists the cases to measure, with InPlace and the inputs still unset.
func (cfg *Config) rows(rank, ranks int) (rows []subject.Case) {
	for _, s := range cfg.Subjects {
		for _, t := range cfg.Types {
			for _, op := range cfg.ops(s, t) {
				for _, root := range cfg.roots(s, ranks) {
					for _, size := range cfg.Sizes {
						count := size / t.Size / s.Blocks(ranks)
						rows = append(rows, subject.Case{Spec: s, Type: t, Op: op, Root: root, Rank: rank, Size: ranks, Count: count})
					}
				}
			}
		}
	}
	return rows
}

func (cfg *Config) ops(s *subject.Spec, t *subject.Type) (ops []*subject.Op) {
	if !s.Reduces {
		return subject.Ops[:1]
	}
	for _, op := range cfg.Ops {
		if op.Takes(t) {
			ops = append(ops, op)
		}
	}
	return ops
}

func (cfg *Config) roots(s *subject.Spec, ranks int) (roots []int) {
	for root := range ranks {
		if s.Rooted && (cfg.Root == EveryRoot || cfg.Root == root) || !s.Rooted && root == 0 {
			roots = append(roots, root)
		}
	}
	return roots
}

func (cfg *Config) places(s *subject.Spec) []bool {
	if s.Placing == subject.EitherPlace && cfg.Places != nil {
		return cfg.Places
	}
	return s.Places()
}
