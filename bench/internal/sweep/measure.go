package sweep

import (
	"fmt"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/runtime"
)

func (s *sweeper) measureRow(c subject.Case) (row []result.Point, err error) {
	for _, c.InPlace = range s.places(c.Spec) {
		points, err := s.measure(&c)
		if err != nil {
			return nil, fmt.Errorf("%v, %s: %w", c.Describe(), result.Size(c.Bytes()), err)
		}
		row = append(row, points...)
	}
	return row, nil
}

func (s *sweeper) measure(c *subject.Case) ([]result.Point, error) {
	c.Seed(0)
	field, trials, err := s.prepare(c, s.Field(c.Spec, s.file.Ranks, s.file.Hosts))
	if err != nil || len(field) == 0 || field[0].Rival {
		return nil, err
	}
	runners := make([]race.Runner, len(trials))
	for i, t := range trials {
		runners[i] = t.Runner
	}
	outcomes, err := race.Run(s.env.Ctx, race.Ranks{Comm: s.env.Comm}, s.Rules, runners)
	if err != nil {
		return nil, err
	}
	points := make([]result.Point, len(field))
	for i, contender := range field {
		points[i] = s.point(c, contender, outcomes[i])
		points[i].Speedup = speedups(i, field, outcomes)
		if err := s.examine(c, contender, &points[i]); err != nil {
			return nil, err
		}
	}
	return points, nil
}

func (s *sweeper) point(c *subject.Case, contender Contender, o race.Outcome) result.Point {
	p := c.Point(race.Quartiles(o.Rounds))
	p.Contender, p.Rival, p.Calls, p.Rounds = contender.Name(), contender.Rival, o.Calls, o.Rounds
	if contender.Algorithm != nil {
		p.Algorithm = contender.Algorithm.Name()
	}
	if s.NVLS && c.Name == schedule.Allreduce.String() {
		p.BusBW = result.Round(p.AlgBW * float64(c.Size+1) / float64(c.Size))
	}
	return p
}

// speedups compares one of this library's contenders with the first of them, and with each rival.
func speedups(i int, field []Contender, outcomes []race.Outcome) map[string]float64 {
	if field[i].Rival {
		return nil
	}
	ratios := map[string]float64{}
	for j, other := range field {
		if other.Rival || j == 0 && i > 0 {
			ratios[other.Name()] = result.Round(outcomes[i].Speedup(outcomes[j]))
		}
	}
	return ratios
}

// findings are what one rank saw of untimed calls.
type findings struct {
	Traffic runtime.Traffic
	Wrong   int
	Checked bool
}

// examine calls the contender again, through the loop that timed it, each time
// on new inputs, to learn what it runs, what it sends and whether it is right.
func (s *sweeper) examine(c *subject.Case, contender Contender, p *result.Point) error {
	var mine findings
	for check := range max(s.Checks, 1) {
		c.Seed(uint64(check) + 1)
		t, err := contender.prepare(s.env, c)
		if err != nil {
			return err
		}
		if err := s.callOnce(t, &mine, p); err != nil {
			return err
		}
	}
	all := make([]findings, c.Size)
	if err := collective.Allgather(s.env.Ctx, s.env.Comm, all, []findings{mine}); err != nil {
		return err
	}
	for _, f := range all {
		if f.Checked {
			p.Wrong = max(p.Wrong, 0) + f.Wrong
		}
		if !contender.Rival {
			p.Messages, p.Sent = append(p.Messages, f.Traffic.Messages), append(p.Sent, f.Traffic.Bytes)
		}
	}
	return nil
}

func (s *sweeper) callOnce(t *subject.Trial, mine *findings, p *result.Point) error {
	if mine.Checked = s.Checks > 0 && t.Wrong != nil; mine.Checked {
		if err := t.Poison(); err != nil {
			return err
		}
	}
	// The loop's meetings may be barriers, so look right around the call.
	if loop, ok := t.Loop.(*race.GoLoop); ok {
		call := loop.Call
		loop.Call = func() error {
			before := s.env.Comm.Traffic()
			err := call()
			after := s.env.Comm.Traffic()
			mine.Traffic = runtime.Traffic{Messages: after.Messages - before.Messages, Bytes: after.Bytes - before.Bytes}
			if t.Algorithm != nil {
				p.Algorithm = t.Algorithm()
			}
			return err
		}
	}
	if err := t.Loop.Time(s.env.Ctx, 1, make([]float64, 1)); err != nil || !mine.Checked {
		return err
	}
	wrong, err := t.Wrong()
	mine.Wrong += wrong
	return err
}
