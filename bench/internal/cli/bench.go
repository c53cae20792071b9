package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/bench/internal/sweep"
	"github.com/tutti/tutti/collective/schedule"
)

type benchFlags struct {
	measureFlags
	outputs                              outputs
	types, ops, algorithms, vias, rivals []string
	root, place                          string
	nvls, gpu                            bool
}

func benchCommand(known catalogue) *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench SUBJECT",
		Short: "Time and check an operation, beside other algorithms or MPI",
		Long:  benchHelp(),
		Example: `  tutti bench allreduce -b 8 -e 64M -f 2 -d float -o sum
  tutti bench allreduce --algo all --ranks 4 --plot race.svg
  mpirun -n 2 tutti bench allreduce --vs mpi --json result.json`,
		Args: oneSubject,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args, known) },
	}
	set := cmd.Flags()
	f.register(set)
	set.StringSliceVarP(&f.types, "datatype", "d", []string{"float"}, "element types, or all")
	set.StringSliceVarP(&f.ops, "op", "o", []string{"sum"}, "reductions, or all")
	set.StringVarP(&f.root, "root", "r", "0", "the root's rank, or all")
	set.StringVar(&f.place, "place", "both", "out, in or both")
	algorithmsFlag(set, &f.algorithms, []string{automatic}, "algorithms to race, such as ring,radix(k=8); auto or all")
	set.StringSliceVar(&f.vias, "via", []string{subject.Vias[0].Name}, "ways to call")
	set.BoolVar(&f.gpu, "gpu", false, "on GPU buffers: short for --via gpu")
	cmd.MarkFlagsMutuallyExclusive("gpu", "via")
	set.StringSliceVar(&f.rivals, "vs", nil, "rivals")
	set.BoolVar(&f.nvls, "nvls", false, "derive allreduce's busbw as for a reduction in the switch: algbw = busbw * p/(p+1)")
	f.outputs.register(cmd)
	return cmd
}

func oneSubject(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one subject, such as allreduce; there are %d arguments", len(args))
	}
	return nil
}

func benchHelp() string {
	var help strings.Builder
	help.WriteString("Time and check an operation. The flags and the 13 columns are those of nccl-tests.\n" +
		"Contenders alternate within the launch, and lists are separated by commas.\n\nSubjects:\n")
	for _, s := range subject.Specs {
		fmt.Fprintf(&help, "  %-15s %s\n", s.Name, s.Summary)
	}
	for i, ways := range [][]*subject.Way{subject.Vias, subject.Rivals} {
		help.WriteString([]string{"\nWays to call (--via):\n", "\nRivals (--vs):\n"}[i])
		for _, w := range ways {
			fmt.Fprintf(&help, "  %-15s %s\n", w.Name, w.Summary)
		}
	}
	return help.String()
}

func (f *benchFlags) run(cmd *cobra.Command, args []string, known catalogue) error {
	cfg, err := f.config(cmd, args)
	if err != nil {
		return err
	}
	spec, err := subject.Find(args[0])
	if err != nil {
		return err
	}
	if err := errors.Join(f.chooseCases(cfg, spec), f.chooseField(cfg, spec, known), f.outputs.validate()); err != nil {
		return err
	}
	watcher := &printer{out: cmd.OutOrStdout(), progress: progress{out: cmd.ErrOrStderr()}, spec: spec, outputs: &f.outputs}
	if len(cfg.Sizes) == 1 && f.linear() && f.max > f.min {
		watcher.hint = "sizes rise by -i, as in nccl-tests, so there is only one: -f 2 doubles them"
	}
	file, err := measure(cmd, cfg, watcher)
	if file == nil {
		return err
	}
	watcher.progress.clear()
	report.Closing(cmd.OutOrStdout(), file)
	if err == nil {
		err = verdict(file)
	}
	return errors.Join(err, f.outputs.finish(file))
}

func (f *benchFlags) chooseCases(cfg *sweep.Config, spec *subject.Spec) (err error) {
	cfg.Subjects, cfg.NVLS = []*subject.Spec{spec}, f.nvls
	if spec.Fixed || spec.Bytes > 0 && !f.given() {
		cfg.Sizes = []int{spec.Bytes}
	}
	if cfg.Types, cfg.Ops, err = typesAndOps(f.types, f.ops); err != nil {
		return err
	}
	if spec.Type != "" {
		cfg.Types = where(subject.Types, func(t *subject.Type) bool { return t.Names[0] == spec.Type })
	}
	if spec.Reduces && !slices.ContainsFunc(cfg.Ops, func(op *subject.Op) bool { return slices.ContainsFunc(cfg.Types, op.Takes) }) {
		return fmt.Errorf("%s takes integers, not %s", cfg.Ops[0].Name, cfg.Types[0].Names[0])
	}
	places, ok := map[string][]bool{"out": {false}, "in": {true}, "both": {false, true}}[strings.ToLower(f.place)]
	if cfg.Places = places; !ok {
		return fmt.Errorf("unknown place %q: choose among out, in, both", f.place)
	}
	if strings.EqualFold(f.root, all) {
		cfg.Root = sweep.EveryRoot
	} else if cfg.Root, err = strconv.Atoi(f.root); err != nil || cfg.Root < sweep.EveryRoot {
		return fmt.Errorf("the root is %q: it must be a rank, or all", f.root)
	}
	return nil
}

func typesAndOps(typeNames, opNames []string) (types []*subject.Type, ops []*subject.Op, err error) {
	if len(typeNames) == 0 || len(opNames) == 0 {
		return nil, nil, errors.New("-d and -o each need a name")
	}
	types, err = findEach(typeNames, subject.FindType, where(subject.Types, func(t *subject.Type) bool { return t.Standard }))
	if err != nil {
		return nil, nil, err
	}
	ops, err = findEach(opNames, subject.FindOp, where(subject.Ops, func(op *subject.Op) bool { return !op.Bitwise }))
	return types, ops, err
}

func (f *benchFlags) chooseField(cfg *sweep.Config, spec *subject.Spec, known catalogue) (err error) {
	if len(f.vias) == 0 || len(f.algorithms) == 0 {
		return errors.New("--via and --algo each need a name")
	}
	choose := func(int, int) []schedule.Algorithm { return []schedule.Algorithm{nil} }
	if spec.Kind == subject.Collective {
		if choose, err = known.choose(f.algorithms, spec.Collective); err != nil {
			return err
		}
	} else if f.set.Changed("algo") {
		return fmt.Errorf("%s has no algorithms to choose among", spec.Name)
	}
	if f.gpu {
		f.vias = []string{"gpu"}
	}
	vias, err := findWays("way to call", f.vias, subject.Vias)
	if err != nil {
		return err
	}
	rivals, err := findWays("rival", f.rivals, subject.Rivals)
	for _, rival := range rivals {
		rival.BeforeLaunch()
	}
	cfg.Field = func(_ *subject.Spec, ranks, hosts int) (field []sweep.Contender) {
		for _, via := range vias {
			for _, a := range choose(ranks, hosts) {
				field = append(field, sweep.Contender{Way: via, Algorithm: a})
			}
		}
		for _, rival := range rivals {
			field = append(field, sweep.Contender{Way: rival, Rival: true})
		}
		return field
	}
	return err
}

func findWays(what string, names []string, ways []*subject.Way) ([]*subject.Way, error) {
	return findEach(names, func(name string) (*subject.Way, error) { return subject.FindWay(what, name, ways) }, nil)
}
