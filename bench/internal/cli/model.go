package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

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
	arrivals                 arrivalFlags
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
		Long: "Play the real schedules through LogGP, with contention for ports and links. Its parameters are\n" +
			"round numbers, unless --fit derives them from measured results; a flag overrides either.",
		Example: `  tutti model allreduce --ranks 65536 --ranks-per-host 128 --net-latency 1.5
  tutti model allreduce --algo 'radix(k=2),radix(k=4),ring' --ranks 256 --torus 16x16 --ports 4
  tutti model allreduce --fit result.json --ranks 16,4096 --plot model.svg`,
		Args: oneSubject,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args, known) },
	}
	set := cmd.Flags()
	set.IntSliceVar(&f.ranks, "ranks", []int{64}, "numbers of ranks")
	set.IntVar(&f.ranksPerHost, "ranks-per-host", 0, "ranks on each host (default: all on one; with --torus or --fat-tree, 1)")
	algorithmsFlag(set, &f.algorithms, nil, "algorithms, switch or all (default: recursive doubling, Rabenseifner, ring and tree, where they apply)")
	set.StringVarP(&f.datatype, "datatype", "d", "float", "element type")
	f.register(set)
	set.StringArrayVar(&f.fit, "fit", nil, "fit the parameters to this result file; may be repeated")
	set.StringArrayVar(&f.against, "against", nil, "state the model's error against this result file; may be repeated")
	cobra.CheckErr(errors.Join(cmd.MarkFlagFilename("fit"), cmd.MarkFlagFilename("against")))
	f.machine.register(set)
	f.arrivals.register(set)
	f.outputs.register(cmd)
	axisFlag(set, &f.outputs.chart)
	return cmd
}

func (f *modelFlags) run(cmd *cobra.Command, args []string, known catalogue) error {
	question, err := f.question(args[0], known)
	if err != nil {
		return err
	}
	measured, err := loadSources(distinct(slices.Concat(f.fit, f.against), func(path string) string { return path }), nil, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	machine, notes, err := f.calibrate(question, measured, known)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	notes = append(notes, f.machine.idle(slices.Max(f.ranks), question.RanksPerHost)...)
	if most := slices.Max(f.ranks); f.set.Changed("switch-bandwidth") && !slices.ContainsFunc(question.Algorithms(most, most), model.UsesSwitch) {
		notes = append(notes, "no effect of --switch-bandwidth: no algorithm reduces in the switch; --algo names one")
	}
	for _, note := range notes {
		fmt.Fprintln(out, note)
	}
	var predicted []*result.File
	for _, question.Ranks = range distinct(f.ranks, strconv.Itoa) {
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
	err = errors.Join(f.outputs.validate(slices.Concat(f.fit, f.against)...), within(bounded{"--ranks", slices.Min(f.ranks), 1, model.MaxRanks},
		bounded{"--ranks", slices.Max(f.ranks), 1, model.MaxRanks}, bounded{"--ranks-per-host", f.ranksPerHost, 0, model.MaxRanks}))
	if err != nil {
		return q, err
	}
	if q.RanksPerHost = f.ranksPerHost; q.RanksPerHost == 0 && f.machine.hasTopology() {
		q.RanksPerHost = 1
	}
	if q.Arrivals, err = f.arrivals.parse(); err != nil {
		return q, err
	}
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

func (f *modelFlags) chooseAlgorithms(which schedule.Collective, known catalogue) (field, error) {
	if len(f.algorithms) == 0 {
		return func(int, int) []schedule.Algorithm { return classic(which) }, nil
	}
	if !slices.ContainsFunc(f.algorithms, func(name string) bool { return !strings.EqualFold(name, automatic) }) {
		return nil, errors.New("the model plays named algorithms, not the automatic choice")
	}
	choose, err := append(slices.Clone(known), model.Switch).choose(f.algorithms, which)
	// "all" has a switch only if the user has said that there is one.
	wantsSwitch := f.set.Changed("switch-bandwidth") || strings.Contains(strings.ToLower(strings.Join(f.algorithms, ",")), model.Switch.Name())
	return func(ranks, hosts int) []schedule.Algorithm {
		return where(choose(ranks, hosts), func(a schedule.Algorithm) bool { return a != nil && (wantsSwitch || !model.UsesSwitch(a)) })
	}, err
}

// classic returns the best-known algorithms for a collective.
func classic(which schedule.Collective) []schedule.Algorithm {
	if known := (catalogue{schedule.RecursiveDoubling, schedule.Rabenseifner, schedule.Ring, schedule.Tree}).able(which); len(known) > 0 {
		return known
	}
	return catalogue(schedule.Builtin()).able(which)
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
