package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/chart"
	"github.com/tutti/tutti/bench/internal/forecast"
	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/model"
)

type modelFlags struct {
	sizeFlags
	outputs                  outputs
	machine                  machineFlags
	ranks                    []int
	ranksPerHost             int
	datatype                 string
	algorithms, fit, against []string
}

func modelCommand(known catalogue) *cobra.Command {
	var f modelFlags
	cmd := &cobra.Command{
		Use:   "model COLLECTIVE",
		Short: "Predict the algorithms' times on a machine of up to 65,536 ranks",
		Long: "Play the real schedules through a model of latency, bandwidth and computation. Its parameters are\n" +
			"round numbers, unless --fit derives them from measured results; a flag overrides either.",
		Example: `  tutti model allreduce --ranks 65536 --ranks-per-host 128 --net-latency 1.5
  tutti model allreduce --fit result.json --ranks 16,4096 --plot model.svg`,
		Args: oneSubject,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args, known) },
	}
	set := cmd.Flags()
	set.IntSliceVar(&f.ranks, "ranks", []int{64}, "numbers of ranks")
	set.IntVar(&f.ranksPerHost, "ranks-per-host", 0, "ranks on each host (default: all on one)")
	set.StringSliceVar(&f.algorithms, "algo", nil, "algorithms, or all (default: recursive doubling, Rabenseifner, ring and tree, where they apply)")
	set.StringVarP(&f.datatype, "datatype", "d", "float", "element type")
	f.register(set)
	set.StringArrayVar(&f.fit, "fit", nil, "fit the parameters to this result file; may be repeated")
	set.StringArrayVar(&f.against, "against", nil, "state the model's error against this result file; may be repeated")
	cobra.CheckErr(errors.Join(cmd.MarkFlagFilename("fit"), cmd.MarkFlagFilename("against")))
	f.machine.register(set)
	f.outputs.register(cmd)
	axisFlag(set, &f.outputs.chart)
	return cmd
}

func (f *modelFlags) run(cmd *cobra.Command, args []string, known catalogue) error {
	question, err := f.question(args[0], known)
	if err != nil {
		return err
	}
	measured, err := loadSources(slices.Concat(f.fit, f.against), nil, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	machine, notes, err := f.calibrate(measured, known)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	for _, note := range notes {
		fmt.Fprintln(out, note)
	}
	var predicted []*result.File
	for _, question.Ranks = range f.ranks {
		file, err := question.Answer(machine)
		if err != nil {
			return err
		}
		fmt.Fprintln(out)
		report.Prediction(out, file)
		file.Command, file.Notes = commandLine(cmd, args), slices.Concat(notes, file.Notes)
		predicted = append(predicted, file)
	}
	return f.outputs.finishModel(predicted, measured)
}

func (f *modelFlags) question(name string, known catalogue) (q forecast.Question, err error) {
	if len(f.ranks) == 0 {
		return q, errors.New("--ranks needs a number")
	}
	err = errors.Join(f.outputs.validate(), within(bounded{"--ranks", slices.Min(f.ranks), 1, model.MaxRanks},
		bounded{"--ranks", slices.Max(f.ranks), 1, model.MaxRanks}, bounded{"--ranks-per-host", f.ranksPerHost, 0, model.MaxRanks}))
	if err != nil {
		return q, err
	}
	q.RanksPerHost = f.ranksPerHost
	if q.Spec, err = findCollective(name); err != nil {
		return q, err
	}
	if q.Type, err = subject.FindType(f.datatype); err != nil {
		return q, err
	}
	if q.Algorithms, err = f.chooseAlgorithms(q.Spec.Collective, known); err != nil {
		return q, err
	}
	q.Sizes, err = f.chooseSizes(q.Spec)
	return q, err
}

func (f *modelFlags) chooseAlgorithms(which schedule.Collective, known catalogue) ([]schedule.Algorithm, error) {
	if len(f.algorithms) == 0 {
		if classic := (catalogue{schedule.RecursiveDoubling, schedule.Rabenseifner, schedule.Ring, schedule.Tree}).able(which); len(classic) > 0 {
			return classic, nil
		}
		return known.able(which), nil
	}
	chosen, err := known.choose(f.algorithms, which)
	if chosen = where(chosen, func(a schedule.Algorithm) bool { return a != nil }); err == nil && len(chosen) == 0 {
		err = errors.New("the model plays named algorithms, not the automatic choice")
	}
	return chosen, err
}

// chooseSizes defaults to few sizes where each takes a while to play.
func (f *modelFlags) chooseSizes(spec *subject.Spec) ([]int, error) {
	const manyRanks = 4096
	switch {
	case spec.Fixed:
		return []int{spec.Bytes}, nil
	case f.given() || f.set.Changed("stepfactor") || f.set.Changed("stepbytes"):
		return f.sizes()
	case slices.Max(f.ranks) > manyRanks:
		return []int{8, 64 << 20}, nil
	}
	return []int{8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20, 64 << 20}, nil
}

// calibrate returns the machine, and lines that say where it comes from and how far it errs.
func (f *modelFlags) calibrate(sources []chart.Source, known catalogue) (machine model.Machine, notes []string, err error) {
	evidence := make([]forecast.Evidence, len(sources))
	for i, source := range sources {
		if evidence[i], err = forecast.Gather(source.File, known.find); err != nil {
			return machine, nil, fmt.Errorf("%s: %w", source.Path, err)
		}
	}
	// A file may hold several launches.
	fitted := len(sources)
	if i := slices.IndexFunc(sources, func(s chart.Source) bool { return !slices.Contains(f.fit, s.Path) }); i >= 0 {
		fitted = i
	}
	machine = model.Typical()
	if len(f.fit) > 0 {
		if machine, err = forecast.Fit(evidence[:fitted], machine); err != nil {
			return machine, nil, err
		}
	}
	if notes, err = f.machine.apply(&machine); err != nil {
		return machine, nil, err
	}
	for i, e := range evidence {
		verdict, err := e.Judge(machine)
		if err != nil {
			return machine, nil, err
		}
		role := map[bool]string{true: "fitted to", false: "against"}[i < fitted]
		notes = append(notes, fmt.Sprintf("%s %s: %s", role, sources[i].Label, verdict))
	}
	if len(evidence) == 0 {
		notes = append(notes, "error unknown: no measurements were given with --fit or --against")
	}
	return machine, notes, nil
}
