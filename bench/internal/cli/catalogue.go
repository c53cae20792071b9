package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/bench/internal/sweep"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/model"
)

// catalogue holds the algorithms that commands know by name.
type catalogue []schedule.Algorithm

// validate refuses a name that --algo could not give, or results not tell from another's.
func (c catalogue) validate() error {
	taken := []string{"", all, automatic, sweep.Automatic, model.Switch.Name()}
	for _, w := range slices.Concat(subject.Vias, subject.Rivals) {
		taken = append(taken, w.Name)
	}
	for _, a := range c {
		if a == nil {
			return errors.New("an algorithm is nil")
		}
		if _, err := subject.Pick("", a.Name(), taken, func(name string) []string { return []string{name} }); err == nil {
			return fmt.Errorf("the algorithm name %q is taken", a.Name())
		}
		if len(splitNames(a.Name()+",")) != 2 {
			return fmt.Errorf("the algorithm name %q has an open parenthesis, or a comma outside any", a.Name())
		}
		taken = append(taken, a.Name())
	}
	return nil
}

// mayServe is false for a built-in algorithm that lacks the collective. No one schedule
// tells that of a program's own, which sits out the cases for which it has none.
func mayServe(a schedule.Algorithm, c schedule.Collective) bool {
	if !plan.IsBuiltin(a) {
		return true
	}
	p := schedule.Params{Collective: c, Size: 2, Count: 2, ElemSize: 1, SendCounts: []int{2, 2}, RecvCounts: []int{2, 2}}
	_, err := a.Schedule(p)
	return !errors.Is(err, schedule.ErrUnsupported)
}

// able returns the algorithms that may serve the collective.
func (c catalogue) able(which schedule.Collective) []schedule.Algorithm {
	return where(c, func(a schedule.Algorithm) bool { return mayServe(a, which) })
}

// own returns the algorithms that follow the built-in ones.
func (c catalogue) own() []schedule.Algorithm { return c[len(schedule.Builtin()):] }

// find also knows parameters and hierarchies, as [schedule.ByName] does.
func (c catalogue) find(name string, which schedule.Collective) (schedule.Algorithm, error) {
	a, err := schedule.ByName(name, c.own()...)
	if err == nil && mayServe(a, which) || err != nil && strings.ContainsAny(name, "(+") {
		return a, err
	}
	return subject.Pick(which.String()+" algorithm", name, c.able(which), func(a schedule.Algorithm) []string { return []string{a.Name()} })
}

// hierarchies returns both forms of the usual ones, and of the program's algorithms between hosts.
func (c catalogue) hierarchies() []schedule.Algorithm {
	led := func(between schedule.Algorithm) schedule.Algorithm {
		return schedule.Hierarchical(schedule.Tree, between)
	}
	shared := func(between schedule.Algorithm) schedule.Algorithm {
		return schedule.Hierarchical(schedule.Direct, between)
	}
	list := []schedule.Algorithm{
		led(schedule.RecursiveDoubling), led(schedule.Radix(4)),
		shared(schedule.RecursiveDoubling), shared(schedule.Rabenseifner), shared(schedule.Ring), shared(schedule.DoubleTree(8)),
	}
	for _, a := range c.own() {
		list = append(list, led(a), shared(a))
	}
	return list
}

// A field lists the algorithms to compare on a layout of ranks, each once. Nil stands for
// the automatic choice.
type field = func(ranks, hosts int) []schedule.Algorithm

// choose returns the named algorithms for a collective. "all" has the hierarchies where
// there are several hosts, and not one for each rank.
func (c catalogue) choose(names []string, which schedule.Collective) (field, error) {
	var flat, nested []schedule.Algorithm
	for _, name := range names {
		named := []schedule.Algorithm{nil}
		var hierarchies []schedule.Algorithm
		if strings.EqualFold(name, all) {
			named = append(named, c.able(which)...)
			hierarchies = where(c.hierarchies(), func(h schedule.Algorithm) bool {
				_, between := model.Parts(h)
				return mayServe(between, which) && mayServe(schedule.Hierarchical(schedule.Tree, schedule.Tree), which) && !isHierarchy(between)
			})
		} else if !strings.EqualFold(name, automatic) {
			var err error
			if named[0], err = c.find(name, which); err != nil {
				return nil, err
			}
		}
		flat, nested = append(flat, named...), slices.Concat(nested, named, hierarchies)
	}
	flat, nested = distinct(flat, nameOf), distinct(nested, nameOf)
	return func(ranks, hosts int) []schedule.Algorithm {
		if 1 < hosts && hosts < ranks {
			return nested
		}
		return flat
	}, nil
}

func isHierarchy(a schedule.Algorithm) bool {
	within, _ := model.Parts(a)
	return within != nil
}

func nameOf(a schedule.Algorithm) string {
	if a == nil {
		return automatic
	}
	return a.Name()
}

// splitNames cuts a list at the commas that lie outside parentheses.
func splitNames(list string) (names []string) {
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case c == ',' && depth == 0:
			names, start = append(names, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return append(names, strings.TrimSpace(list[start:]))
}

// nameList is a flag that lists algorithms, and may be repeated.
type nameList struct {
	names *[]string
	given bool
}

func algorithmsFlag(set *pflag.FlagSet, names *[]string, fallback []string, usage string) {
	*names = fallback
	set.Var(&nameList{names: names}, "algo", usage)
}

func (l *nameList) Set(list string) error {
	if !l.given {
		*l.names, l.given = nil, true
	}
	*l.names = append(*l.names, where(splitNames(list), func(name string) bool { return name != "" })...)
	return nil
}

func (l *nameList) String() string { return strings.Join(*l.names, ",") }

func (*nameList) Type() string { return "names" }
