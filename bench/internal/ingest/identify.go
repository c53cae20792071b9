package ingest

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
)

// ncclSubjects are the programs of nccl-tests that tutti has a subject for.
var ncclSubjects = []string{"allreduce", "sendrecv", "reduce", "reduce-scatter", "broadcast", "allgather", "alltoall", "gather", "scatter"}

// settle finds the ranks and the subject of a table of nccl-tests. Releases
// before 2.17 do not print the subject.
func (run *ncclRun) settle(t *table, a *assembly) error {
	if run.own.about != nil {
		run.own.settle(t)
		return nil
	}
	if t.failed && !slices.ContainsFunc(t.points, func(p result.Point) bool { return p.Wrong > 0 }) {
		t.remark("the table at line %d FAILED its check without saying where, so all its rows count as wrong", t.line)
		for i := range t.points {
			t.points[i].Wrong = 1
		}
	}
	t.ranks, t.hosts = len(run.devices), len(slices.Compact(slices.Sorted(maps.Values(run.devices))))
	if run.listed != run.lastRank+1 {
		t.ranks, t.hosts = 0, 0 // the list of devices has gaps
	}
	if t.subject = canonical(run.started); t.subject == "" {
		if err := run.identify(t, a); err != nil {
			return err
		}
	}
	spec, err := subject.Find(t.subject)
	if err != nil {
		return nil
	}
	if t.ranks > 0 && !busFits(t.points, spec, t.ranks) && a.facts.Ranks > 0 {
		t.ranks, t.hosts = 0, 0 // the list of devices was shortened
	}
	t.check = func() {
		if !busFits(t.points, spec, t.ranks) {
			t.remark("the bandwidths of the table at line %d are not those of %s on %d ranks: check --ranks and --subject", t.line, t.subject, t.ranks)
		}
	}
	if slices.ContainsFunc(t.points, func(p result.Point) bool { return !near(p.AlgBW, float64(p.Bytes)/p.Micros/1e3, 0.1) }) {
		t.remark("algbw in the table at line %d is not size over time; the times were kept", t.line)
	}
	if spec.Placing == subject.OutOfPlaceOnly {
		t.points = slices.DeleteFunc(t.points, func(p result.Point) bool { return p.InPlace })
	}
	return nil
}

func (run *ncclRun) identify(t *table, a *assembly) error {
	fitting := func(names []string) (fit []string) {
		for _, name := range names {
			if spec, err := subject.Find(name); err != nil || shapeFits(t, spec) {
				fit = append(fit, canonical(name))
			}
		}
		return fit
	}
	if a.facts.Subject != "" && len(fitting([]string{a.facts.Subject})) > 0 {
		t.subject = a.facts.Subject
		return nil
	}
	found, by := fitting(run.mentioned), "the program that the log names"
	if len(found) != 1 {
		found, by = likeliest(t, fitting(ncclSubjects)), "its columns"
	}
	if len(found) != 1 {
		what := "which collective ran"
		if len(found) > 1 {
			what = "which of " + strings.Join(found, ", ") + " ran"
		}
		return &MissingError{t.line, what, "--subject"}
	}
	t.subject = found[0]
	t.remark("the table at line %d is taken for %s, by %s", t.line, t.subject, by)
	return nil
}

// likeliest narrows subjects that print the same cells. nccl-tests cannot check
// sendrecv and alltoall in place, and sendrecv's two bandwidths are equal.
func likeliest(t *table, names []string) []string {
	checked := func(inPlace bool) bool {
		return slices.ContainsFunc(t.points, func(p result.Point) bool { return p.InPlace == inPlace && p.Wrong != result.Unchecked })
	}
	return slices.DeleteFunc(names, func(name string) bool {
		spec, _ := subject.Find(name)
		if name == "sendrecv" && !busFits(t.points, spec, 2) {
			return true
		}
		return checked(false) && checked(true) == (name == "sendrecv" || name == "alltoall") && slices.ContainsFunc(t.points, isInPlace)
	})
}

func isInPlace(p result.Point) bool { return p.InPlace }

// shapeFits reports whether the subject prints such ops, roots and counts.
func shapeFits(t *table, spec *subject.Spec) bool {
	for _, p := range t.points {
		// sendrecv prints an op, though it reduces nothing.
		if spec.Name != "sendrecv" && spec.Reduces != (p.Op != result.NoOp) || spec.Rooted != (p.Root >= 0) {
			return false
		}
		if size := typeSize(p.Type); size > 0 && t.ranks != 1 && p.Count > 0 && (p.Bytes/size > p.Count) != (spec.Blocks(2) > 1) {
			return false
		}
	}
	return true
}

// busFits reports whether the printed bandwidths have the subject's ratio on so many ranks.
func busFits(points []result.Point, spec *subject.Spec, ranks int) bool {
	return !slices.ContainsFunc(points, func(p result.Point) bool { return !near(p.BusBW, p.AlgBW*spec.BusFactor(ranks), 0.002) })
}

// near compares bandwidths that were printed with two decimals.
func near(x, y, fraction float64) bool { return math.Abs(x-y) <= 0.02+fraction*y }

func (t *table) remark(format string, args ...any) {
	t.remarks = append(t.remarks, fmt.Sprintf(format, args...))
}

// canonical returns tutti's name for a subject, or else the name itself.
func canonical(name string) string {
	if spec, err := subject.Find(name); err == nil {
		return spec.Name
	}
	return strings.TrimSuffix(name, "_perf")
}

// typeSize returns zero for a type that is not known.
func typeSize(name string) int {
	if t, err := subject.FindType(name); err == nil {
		return t.Size
	}
	if strings.HasPrefix(name, "f8") || strings.HasPrefix(name, "fp8") {
		return 1
	}
	return 0
}
