package chart

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
)

// identify names each series by its contender. It adds the file's label only if
// two measurements, or two models, are of the same case on as many ranks.
func identify(m *Metric, sources []Source, o Options) (all []series) {
	type place struct {
		result.Case
		ranks    int
		modelled bool
	}
	first, crowded := map[place]*result.File{}, map[bool]bool{}
	for _, source := range sources {
		f, over := source.File, reference(source.File, o.Over)
		for _, points := range result.AllSeries(f.Points) {
			s := series{points, source, identity{name: points[0].Contender, rival: points[0].Rival, modelled: f.Start == result.Modelled}, over}
			if m == Speedup {
				s.name += " over " + over
			}
			at := place{points[0].Case, f.Ranks, s.modelled}
			if first[at] == nil {
				first[at] = f
			}
			crowded[s.modelled] = crowded[s.modelled] || first[at] != f
			all = append(all, s)
		}
	}
	for i, s := range all {
		if crowded[s.modelled] {
			all[i].source = sourceName(s.Source, sources, o)
		}
	}
	return all
}

var numbers = regexp.MustCompile(`\d+`)

func sourceName(s Source, sources []Source, o Options) string {
	name := s.Label
	if o.ByFile {
		name = ""
	} else if o.ByRanks && !slices.ContainsFunc(sources, func(t Source) bool { return t.Label == s.Label && t.File.Ranks != s.File.Ranks }) {
		// old-4 and old-8 lie on one curve, and new-4 and new-8 on another.
		name = family(s)
	}
	if slices.ContainsFunc(sources, func(t Source) bool {
		return t.Label == s.Label && t.File.Ranks == s.File.Ranks && t.File.Hosts != s.File.Hosts
	}) {
		name = fmt.Sprintf("%s on %d hosts", name, s.File.Hosts)
	}
	return name
}

// family returns the label with N for the last number in it that is the number of ranks.
func family(s Source) string {
	for _, at := range slices.Backward(numbers.FindAllStringIndex(s.Label, -1)) {
		if n, _ := strconv.Atoi(s.Label[at[0]:at[1]]); n == s.File.Ranks {
			return s.Label[:at[0]] + "N" + s.Label[at[1]:]
		}
	}
	return s.Label
}

// inks numbers the curves' colours, in the order of the legend. A model takes
// the colour of the measurement of its algorithm, and follows it in the legend.
func inks(all []*panel) (order []identity, ink map[identity]int) {
	var measured, modelled []*curve
	ink = map[identity]int{}
	for _, p := range all {
		for _, c := range p.curves {
			if _, seen := ink[c.identity]; seen {
				continue
			}
			if ink[c.identity] = -1; c.modelled {
				modelled = append(modelled, c)
			} else {
				measured = append(measured, c)
			}
		}
	}
	twins := map[*curve]*curve{}
	for _, same := range []func(c, model *curve) bool{
		func(c, model *curve) bool { return c.name == model.name },
		func(c, model *curve) bool { return c.algorithm == model.algorithm && c.algorithm != "" },
		// Another library names its algorithm without parameters.
		func(c, model *curve) bool { return strings.HasPrefix(model.algorithm, c.algorithm+"(") },
	} {
		modelled = slices.DeleteFunc(modelled, func(model *curve) bool {
			i := slices.IndexFunc(measured, func(c *curve) bool { return twins[c] == nil && same(c, model) })
			if i >= 0 {
				twins[measured[i]] = model
			}
			return i >= 0
		})
	}
	for i, c := range slices.Concat(measured, modelled) {
		ink[c.identity], order = i, append(order, c.identity)
		if twin := twins[c]; twin != nil {
			ink[twin.identity], order = i, append(order, twin.identity)
		}
	}
	return order, ink
}
