package cli

import (
	"fmt"
	"slices"

	"github.com/tutti/tutti/bench/internal/chart"
	"github.com/tutti/tutti/bench/internal/forecast"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/model"
)

// calibrate returns the machine, and lines that say where it comes from and how far it errs.
func (f *modelFlags) calibrate(q forecast.Question, sources []chart.Source, known catalogue) (machine model.Machine, notes []string, err error) {
	evidence, err := f.gather(q, sources, known)
	if err != nil {
		return machine, nil, err
	}
	imported := len(sources) > 0 && !slices.ContainsFunc(sources, func(s chart.Source) bool { return s.File.Start != result.Imported })
	// The flags describe the measured machine too, in all that the fit leaves alone.
	if machine, err = f.machine.machine(imported); err != nil {
		return machine, nil, err
	}
	var fitted []forecast.Evidence
	for i, source := range sources {
		if slices.Contains(f.fit, source.Path) {
			fitted = append(fitted, evidence[i])
		}
	}
	if len(fitted) > 0 {
		if machine, err = forecast.Fit(fitted, machine); err != nil {
			return machine, nil, err
		}
		f.machine.override(&machine)
	}
	notes = f.machine.describe(machine)
	for i, e := range evidence {
		verdict, err := e.Judge(machine)
		if err != nil {
			return machine, nil, fmt.Errorf("%s: %w", sources[i].Path, err)
		}
		role := map[bool]string{true: "fitted to", false: "against"}[slices.Contains(f.fit, sources[i].Path)]
		notes = append(notes, fmt.Sprintf("%s %s: %s", role, sources[i].Label, verdict))
	}
	if len(evidence) == 0 {
		notes = append(notes, "error unknown: no measurements were given with --fit or --against")
	}
	return machine, notes, nil
}

// gather returns the evidence of each launch. Every file must have some.
func (f *modelFlags) gather(q forecast.Question, sources []chart.Source, known catalogue) ([]forecast.Evidence, error) {
	reader := forecast.Reader{Find: known.find, Asked: q.Spec.Collective}
	reader.Guess = func(which schedule.Collective, ranks, hosts int) []schedule.Algorithm {
		if which == q.Spec.Collective && len(f.algorithms) > 0 {
			return q.Algorithms(ranks, hosts)
		}
		guesses := classic(which)
		if 1 < hosts && hosts < ranks {
			guesses = append(guesses, catalogue{
				schedule.Hierarchical(schedule.Tree, schedule.RecursiveDoubling), schedule.Hierarchical(schedule.Direct, schedule.Rabenseifner),
			}.able(which)...)
		}
		return guesses
	}
	evidence, usable := make([]forecast.Evidence, len(sources)), map[string]bool{}
	for i, source := range sources {
		var err error
		if evidence[i], err = reader.Gather(source.File); err != nil {
			return nil, fmt.Errorf("%s: %w", source.Path, err)
		}
		usable[source.Path] = usable[source.Path] || !evidence[i].Empty()
	}
	for i, source := range sources {
		if !usable[source.Path] {
			return nil, fmt.Errorf("%s: no point is of an algorithm that the model knows%s: measure with --algo", source.Path, evidence[i].Omissions())
		}
	}
	return evidence, nil
}
