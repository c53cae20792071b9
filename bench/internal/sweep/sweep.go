package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti/tutti/bench/internal/hostmem"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// sweeper is one rank's part in a sweep.
type sweeper struct {
	*Config
	env  *subject.Env
	file *result.File
}

// Run starts the ranks and measures. In the process of rank 0 it returns what
// was measured, even beside an error; elsewhere, nil. Cancelling ctx on any rank
// ends the sweep after the current size, without an error.
func Run(ctx context.Context, cfg *Config, observer Observer) (file *result.File, err error) {
	err = runtime.Run(context.WithoutCancel(ctx), func(live context.Context, world *runtime.Comm) error {
		s := &sweeper{Config: cfg, env: &subject.Env{Ctx: live, Comm: world, MaxBytes: slices.Max(cfg.Sizes)}}
		err := s.run(ctx, observer)
		if world.Rank() == 0 {
			file = s.file
		}
		if err != nil {
			// Releasing is collective, and the other ranks may be anywhere.
			return err
		}
		return s.env.Close()
	}, runtime.Ranks(cfg.Ranks))
	return file, err
}

func (s *sweeper) run(interrupt context.Context, observer Observer) error {
	file, err := s.setUp()
	if err != nil {
		return err
	}
	rows, leads := s.rows(s.env.Comm.Rank(), file.Ranks), s.env.Comm.Rank() == 0
	if err := s.rehearse(rows, file); err != nil {
		return err
	}
	if file.Notes = s.env.Notes; leads {
		if err := observer.Begin(file, len(rows)); err != nil {
			return err
		}
	}
	s.file = file
	for _, row := range rows {
		if stop, err := s.anyRank(interrupt.Err() != nil); stop || err != nil {
			return err
		}
		points, err := s.measureRow(row)
		if err != nil {
			return err
		}
		if file.Points, file.Notes = append(file.Points, points...), s.env.Notes; leads {
			if err := observer.Row(file, points); err != nil {
				return err
			}
		}
	}
	file.Complete = true
	return nil
}

// rehearse refuses a sweep that cannot run, and prepares each kind of case once,
// so that the notes and versions are known before the first row.
func (s *sweeper) rehearse(rows []subject.Case, file *result.File) error {
	if s.Root >= file.Ranks {
		return fmt.Errorf("root %d is not among the %d ranks", s.Root, file.Ranks)
	}
	if err := s.fits(); err != nil {
		return err
	}
	runnable := false
	for i, c := range rows {
		field := s.Field(c.Spec, file.Ranks, file.Hosts)
		if (i+1)%len(s.Sizes) != 0 && !slices.ContainsFunc(field, Contender.mayLackSchedule) {
			continue
		}
		if c.Size < c.MinRanks() {
			return fmt.Errorf("%s needs %d ranks", c.Name, c.MinRanks())
		}
		c.InPlace = s.places(c.Spec)[0]
		c.Seed(0)
		field, _, err := s.prepare(&c, field)
		if err != nil {
			return err
		}
		runnable = runnable || len(field) > 0 && !field[0].Rival
	}
	if !runnable {
		return fmt.Errorf("nothing can be timed: %s", s.env.Notes[len(s.env.Notes)-1])
	}
	return nil
}

// fits refuses buffers that the host could never hold, which Go would crash on.
func (s *sweeper) fits() error {
	need, have := 2*uint64(s.env.MaxBytes)*uint64(len(s.neighbours())), hostmem.Installed()
	if have > 0 && need > have {
		return fmt.Errorf("two buffers of %s for each rank exceed this host's %d MiB of memory", result.Size(s.env.MaxBytes), have>>20)
	}
	return nil
}

// prepare returns the contenders that can run the case, with their trials.
func (s *sweeper) prepare(c *subject.Case, field []Contender) (able []Contender, trials []*subject.Trial, err error) {
	for _, contender := range field {
		var trial *subject.Trial
		err := contender.findSchedule(s.env, c)
		if err == nil {
			trial, err = contender.prepare(s.env, c)
		}
		switch {
		case errors.Is(err, subject.ErrUnsupported):
			s.env.Note(fmt.Sprintf("%s is %v", contender.Name(), err))
		case err != nil:
			return nil, nil, err
		default:
			able, trials = append(able, contender), append(trials, trial)
		}
	}
	return able, trials, nil
}

func (s *sweeper) anyRank(mine bool) (bool, error) {
	vote := []bool{mine}
	err := collective.Allreduce(s.env.Ctx, s.env.Comm, vote, vote, collective.Or)
	return vote[0], err
}
