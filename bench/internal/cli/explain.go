package cli

import (
	"bytes"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/explain"
	"github.com/tutti/tutti/internal/model"
	"github.com/tutti/tutti/internal/picture"
	"github.com/tutti/tutti/internal/stored"
)

type explainFlags struct {
	params         schedule.Params
	algorithm, out string
	ranksPerHost   int
}

func explainCommand(known catalogue) *cobra.Command {
	f := explainFlags{params: schedule.Params{ElemSize: 4}}
	cmd := &cobra.Command{
		Use:     "explain COLLECTIVE",
		Short:   "Show one schedule round by round, as text or as a picture",
		Example: "  tutti explain allreduce --algo rabenseifner --ranks 6 --count 8 --out rabenseifner.svg",
		Args:    oneSubject,
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], known) },
	}
	set := cmd.Flags()
	set.StringVar(&f.algorithm, "algo", "", "the algorithm (default: the first that has the collective)")
	set.IntVar(&f.params.Size, "ranks", 4, "number of ranks")
	set.IntVar(&f.params.Count, "count", 8, "elements in the vector, or in one rank's block")
	set.IntVar(&f.params.Root, "root", 0, "the root's rank")
	set.IntVar(&f.ranksPerHost, "ranks-per-host", 0, "ranks on each host (default: all on one)")
	fileFlag(cmd, &f.out, "out", "o", "draw to this SVG, PNG or PDF file instead of printing")
	return cmd
}

func findCollective(name string) (*subject.Spec, error) {
	spec, err := subject.Find(name)
	if err == nil && spec.Kind != subject.Collective {
		err = fmt.Errorf("%s is not a collective, so it has no schedule", spec.Name)
	}
	return spec, err
}

func (f *explainFlags) run(cmd *cobra.Command, name string, known catalogue) error {
	spec, err := findCollective(name)
	if err != nil {
		return err
	}
	p := f.params
	if err := within(bounded{"--ranks", p.Size, 1, model.MaxRanks}, bounded{"--count", p.Count, 0, 1 << 30},
		bounded{"--root", p.Root, 0, p.Size - 1}, bounded{"--ranks-per-host", f.ranksPerHost, 0, model.MaxRanks}); err != nil {
		return err
	}
	p.Collective, p.Hosts = spec.Collective, model.Hosts(p.Size, f.ranksPerHost)
	a := known.able(p.Collective)[0]
	if f.algorithm != "" {
		if a, err = known.find(f.algorithm, p.Collective); err != nil {
			return err
		}
	}
	if f.out == "" {
		return explain.Text(cmd.OutOrStdout(), a, p)
	}
	format, err := picture.Format(f.out)
	if err != nil {
		return err
	}
	var picture bytes.Buffer
	if err := explain.Picture(&picture, format, a, p); err != nil {
		return err
	}
	return stored.Replace(f.out, picture.Bytes())
}
