package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
)

// maxRemarks bounds what is said of one file.
const maxRemarks = 100

type pointKey struct {
	result.Case
	contender string
	bytes     int
}

func keyOf(p result.Point) pointKey { return pointKey{p.Case, p.Contender, p.Bytes} }

type placedKey struct {
	result.Layout
	pointKey
}

// assembly turns a log's tables into launches.
type assembly struct {
	Reading
	facts Facts
	// agreed holds the facts that some table took, or says too.
	agreed   Facts
	byLayout map[result.Layout]*result.File
	// runs holds the number of the last run that measured each point.
	runs map[placedKey]int
}

func newAssembly(facts Facts) *assembly {
	facts.Subject = canonical(facts.Subject)
	return &assembly{facts: facts, byLayout: map[result.Layout]*result.File{}, runs: map[placedKey]int{}}
}

func (r *Reading) remark(format string, args ...any) {
	switch text := fmt.Sprintf(format, args...); {
	case slices.Contains(r.Remarks, text):
	case len(r.Remarks) < maxRemarks:
		r.Remarks = append(r.Remarks, text)
	case len(r.Remarks) == maxRemarks:
		r.Remarks = append(r.Remarks, "further remarks are left out")
	}
}

func (a *assembly) assemble(tables []*table) (Reading, error) {
	separateCounted(tables)
	complete := true
	for _, t := range tables {
		if len(t.points) > 0 {
			if err := a.add(t); err != nil {
				return Reading{}, err
			}
		}
		for _, text := range t.remarks {
			a.remark("%s", text)
		}
		if len(t.damaged) > 0 {
			a.remark("left out what is cut short or garbled at %s", lines(t.damaged))
		}
		if len(t.points) == 0 {
			a.remark("the table of %s at line %d has no rows", t.program, t.line)
		} else if !t.finished {
			a.remark("the table of %s at line %d is of a run that did not finish", t.program, t.line)
		}
		complete = complete && t.finished && len(t.points) > 0 && len(t.damaged) == 0
	}
	if len(a.Launches) == 0 {
		return Reading{}, errors.New(cmp.Or(strings.Join(a.Remarks, "; "),
			"it is no result file or CSV of tutti's, and holds no table of nccl-tests, rccl-tests, OSU, IMB or tutti bench, with its column heads"))
	}
	for _, f := range a.Launches {
		f.Complete, f.Notes = complete, a.Remarks
	}
	return a.Reading, a.contradiction()
}

// separateCounted keeps MPI_Reduce_scatter apart from MPI_Reduce_scatter_block where a
// program timed both, as IMB does by default. Either one alone is tutti's reduce-scatter.
func separateCounted(tables []*table) {
	timedBlocks := map[string]bool{}
	for _, t := range tables {
		timedBlocks[t.program] = timedBlocks[t.program] || t.subject == "reduce-scatter"
	}
	for _, t := range tables {
		if t.subject == "reduce_scatter" && timedBlocks[t.program] {
			t.alias = "reduce-scatterv"
			t.remark("%s's Reduce_scatter_block is named reduce-scatter, and its Reduce_scatter %s", t.program, t.alias)
		}
	}
}

func lines(numbers []int) string {
	const most = 5
	var named []string
	for _, n := range numbers[:min(len(numbers), most)] {
		named = append(named, strconv.Itoa(n))
	}
	if len(numbers) == 1 {
		return "line " + named[0]
	} else if len(numbers) > most {
		return fmt.Sprintf("lines %s and %d more", strings.Join(named, ", "), len(numbers)-most)
	}
	return "lines " + strings.Join(named, ", ")
}

// contradiction refuses a fact that every table denies.
func (a *assembly) contradiction() error {
	f := a.Launches[0]
	switch {
	case a.facts.Ranks != a.agreed.Ranks:
		return fmt.Errorf("--ranks is %d, but the file says %d", a.facts.Ranks, f.Ranks)
	case a.facts.Hosts != a.agreed.Hosts:
		return fmt.Errorf("--hosts is %d, but the file says %d, with %d ranks", a.facts.Hosts, f.Hosts, f.Ranks)
	case a.facts.Subject != a.agreed.Subject:
		return fmt.Errorf("--subject is %s, but the file holds %s", a.facts.Subject, f.Points[0].Subject)
	}
	return nil
}

func (a *assembly) add(t *table) error {
	if t.settle != nil {
		if err := t.settle(a); err != nil {
			return err
		}
	}
	if err := a.complete(t); err != nil {
		return err
	}
	if t.check != nil {
		t.check()
	}
	layout := result.Layout{Ranks: t.ranks, Hosts: t.hosts}
	if err := layout.Validate(); err != nil {
		return fmt.Errorf("the table at line %d: %w", t.line, err)
	}
	if t.points = merged(t, a.describe(t)); len(t.points) == 0 {
		return nil
	}
	a.number(t, layout)
	f := a.launch(layout, t.about)
	f.Points = append(f.Points, t.points...)
	return nil
}

// complete fills in what the table does not say.
func (a *assembly) complete(t *table) error {
	if t.subject = canonical(cmp.Or(t.subject, a.facts.Subject)); t.subject == "" {
		return &MissingError{t.line, "which collective ran", "--subject"}
	}
	if t.ranks = cmp.Or(t.ranks, a.facts.Ranks); t.ranks == 0 {
		return &MissingError{t.line, "how many ranks ran", "--ranks"}
	}
	jobRanks := max(t.jobRanks, t.ranks)
	switch {
	case t.hosts > 0:
	case a.facts.Hosts == 0:
		t.hosts = 1
		t.remark("%s does not say how many hosts ran, so one is assumed: tutti import --hosts gives the number", t.program)
	default:
		perHost := (jobRanks + a.facts.Hosts - 1) / a.facts.Hosts
		if t.hosts = min(a.facts.Hosts, t.ranks); t.ranks < jobRanks {
			t.hosts = (t.ranks + perHost - 1) / perHost
			t.remark("where only the first ranks ran, they are taken to fill the hosts in order")
		}
		if a.facts.Hosts <= jobRanks {
			a.agreed.Hosts = a.facts.Hosts
		}
	}
	if t.subject == a.facts.Subject {
		a.agreed.Subject = t.subject
	}
	if t.ranks == a.facts.Ranks || jobRanks == a.facts.Ranks {
		a.agreed.Ranks = a.facts.Ranks
	}
	if t.hosts == a.facts.Hosts {
		a.agreed.Hosts = t.hosts
	}
	return nil
}

// describe returns the table's points in tutti's terms: its names, the size of
// the larger buffer, and bandwidths that are not rounded to two decimals.
func (a *assembly) describe(t *table) (points []result.Point) {
	spec, err := subject.Find(t.subject)
	if err != nil {
		spec = &subject.Spec{Name: t.subject, Placing: subject.OutOfPlaceOnly}
	}
	blocks, foreign := spec.Blocks(t.ranks), t.about == nil || t.about.Start == ""
	if t.perRank && blocks > 1 {
		t.remark("%s's sizes for %s are one rank's block, and were multiplied by the ranks", t.program, t.subject)
	}
	for _, p := range t.points {
		if t.typeOf != nil {
			p.Type, p.InPlace = cmp.Or(spec.Type, t.typeOf(spec.Reduces)), spec.Places()[0]
			p.Op, p.Root = cmp.Or(p.Op, "sum"), map[bool]int{true: 0, false: -1}[spec.Rooted]
		}
		if t.perRank {
			p.Bytes = int(min(float64(p.Bytes)*float64(blocks), 1e18))
		}
		if !spec.Reduces && (err == nil || t.typeOf != nil) {
			p.Op = result.NoOp
		}
		if known, err := subject.FindType(p.Type); err == nil {
			p.Type, p.Count = known.Names[0], p.Bytes/known.Size/blocks
		}
		if p.Subject, p.Contender = cmp.Or(t.alias, t.subject), cmp.Or(p.Contender, t.contender); foreign {
			p.Contender, p.Algorithm = cmp.Or(a.facts.Name, p.Contender), cmp.Or(a.facts.Algorithm, p.Algorithm)
		}
		factor := spec.BusFactor(t.ranks)
		if err != nil && p.AlgBW > 0 {
			factor = p.BusBW / p.AlgBW
		}
		bandwidth := float64(p.Bytes) / p.Micros / 1e3
		if p.AlgBW, p.BusBW = result.Round(bandwidth), result.Round(bandwidth*factor); p.Validate() != nil {
			t.remark("left out %s from the table at line %d: its time is %g", result.Size(p.Bytes), t.line, p.Micros)
			continue
		}
		points = append(points, p)
	}
	return points
}

// merged joins the rows of one table that repeat a size into their median and quartiles.
func merged(t *table, points []result.Point) (distinct []result.Point) {
	repeated := false
	for _, repeats := range result.Group(points, keyOf) {
		slices.SortStableFunc(repeats, func(a, b result.Point) int { return cmp.Compare(a.Micros, b.Micros) })
		p := repeats[(len(repeats)-1)/2]
		if len(repeats) > 1 {
			var times []float64
			for _, q := range repeats {
				times, p.Wrong = append(times, q.Micros), max(p.Wrong, q.Wrong)
			}
			p.Low, _, p.High = race.Quartiles(times)
			repeated = repeated || p.Bytes > 0
		}
		distinct = append(distinct, p)
	}
	if repeated {
		t.remark("the table at line %d repeats sizes: each is now their median, with quartiles", t.line)
	}
	return distinct
}

// number renames the contenders of a table that measures again what an earlier one did.
func (a *assembly) number(t *table, layout result.Layout) {
	run := 1
	for _, p := range t.points {
		if p.Bytes > 0 || len(t.points) == 1 {
			run = max(run, a.runs[placedKey{layout, keyOf(p)}]+1)
		}
	}
	for i := range t.points {
		p := &t.points[i]
		if a.runs[placedKey{layout, keyOf(*p)}] = run; run == 1 {
			continue
		}
		suffix, speedups := fmt.Sprint(" #", run), map[string]float64{}
		for other, ratio := range p.Speedup {
			speedups[other+suffix] = ratio
		}
		p.Contender, p.Speedup = p.Contender+suffix, speedups
	}
	if run > 1 {
		t.remark("the table at line %d measures again what an earlier one did, so it is named %q", t.line, t.points[0].Contender)
	}
}

func (a *assembly) launch(layout result.Layout, about *result.File) *result.File {
	f := a.byLayout[layout]
	if f == nil {
		f = &result.File{Ranks: layout.Ranks, Hosts: layout.Hosts, Start: result.Imported, Versions: map[string]string{}}
		a.byLayout[layout], a.Launches = f, append(a.Launches, f)
	}
	if about != nil {
		maps.Copy(f.Versions, about.Versions)
		if len(f.Points) == 0 && about.Start != "" {
			f.Command, f.Machine, f.Start = about.Command, about.Machine, about.Start
		}
	}
	return f
}
