// Package forecast joins the cost model to result files: it fits the model to
// measured ones, and states its predictions as modelled ones.
package forecast

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/model"
)

// modelled is the Start of a file that holds predictions.
const modelled = "model"

// Question asks for the times of some algorithms at some sizes.
type Question struct {
	Spec                *subject.Spec
	Type                *subject.Type
	Algorithms          []schedule.Algorithm
	Sizes               []int
	Ranks, RanksPerHost int
}

// Answer predicts every algorithm at every size, and compares each with the first.
func (q Question) Answer(machine model.Machine) (*result.File, error) {
	jobs := q.jobs()
	predictions, failures := make([]model.Prediction, len(jobs)), make([]error, len(jobs))
	// A play of many ranks holds all their schedules, so few run at once.
	turns := make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))
	var wg sync.WaitGroup
	for i, job := range jobs {
		turns <- struct{}{}
		wg.Go(func() {
			predictions[i], failures[i] = machine.Predict(job)
			<-turns
		})
	}
	wg.Wait()
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	perHost := cmp.Or(q.RanksPerHost, q.Ranks)
	f := &result.File{
		Started: time.Now().UTC().Truncate(time.Second), Complete: true, Start: modelled,
		Ranks: q.Ranks, Hosts: (q.Ranks + perHost - 1) / perHost,
	}
	for i, job := range jobs {
		p := q.point(job, predictions[i])
		if first := i - i%len(q.Algorithms); i > first {
			p.Speedup = map[string]float64{f.Points[first].Contender: result.Round(f.Points[first].Micros / p.Micros)}
		}
		f.Points = append(f.Points, p)
		if note := p.Contender + " is predicted by its closed form"; predictions[i].ClosedForm && !slices.Contains(f.Notes, note) {
			f.Notes = append(f.Notes, note)
		}
	}
	return f, nil
}

func (q Question) jobs() (jobs []model.Job) {
	// Each rank's block has at least one element.
	unit := q.Type.Size * q.Spec.Blocks(q.Ranks)
	sizes := make([]int, len(q.Sizes))
	for i, size := range q.Sizes {
		sizes[i] = max(size/unit, min(size, 1)) * unit
	}
	for _, size := range slices.Compact(sizes) {
		for _, a := range q.Algorithms {
			jobs = append(jobs, model.Job{
				Algorithm: a, Collective: q.Spec.Collective, Ranks: q.Ranks, RanksPerHost: q.RanksPerHost, Bytes: size, ElemSize: q.Type.Size,
			})
		}
	}
	return jobs
}

func (q Question) point(job model.Job, prediction model.Prediction) result.Point {
	c := subject.Case{Spec: q.Spec, Type: q.Type, Op: subject.Ops[0], Size: q.Ranks, Count: job.Bytes / q.Type.Size / q.Spec.Blocks(q.Ranks)}
	ns := max(prediction.Seconds*1e9, 1)
	p := c.Point(ns, ns, ns)
	p.Contender, p.Algorithm = job.Algorithm.Name(), job.Algorithm.Name()
	return p
}

// Evidence is the measured points of a file that the model can play.
type Evidence struct {
	points  []model.Point
	crowded bool
}

// Gather picks the points of named algorithms. The automatic choice may take a
// path that is no schedule, so its points count only if there are no others.
func Gather(f *result.File, find func(string, schedule.Collective) (schedule.Algorithm, error)) (Evidence, error) {
	if f.Start == modelled {
		return Evidence{}, errors.New("it holds predictions, not measurements")
	}
	var named, chosen []model.Point
	for _, p := range f.Points {
		spec, specErr := subject.Find(p.Subject)
		t, typeErr := subject.FindType(p.Type)
		if p.Rival || specErr != nil || typeErr != nil || spec.Kind != subject.Collective {
			continue
		}
		job := model.Job{Collective: spec.Collective, Ranks: f.Ranks, RanksPerHost: (f.Ranks + f.Hosts - 1) / f.Hosts, Bytes: p.Bytes, ElemSize: t.Size}
		var err error
		if job.Algorithm, err = find(p.Named(), spec.Collective); err == nil {
			named = append(named, model.Point{Job: job, Seconds: p.Micros / 1e6})
		} else if job.Algorithm, err = find(p.Algorithm, spec.Collective); err == nil {
			chosen = append(chosen, model.Point{Job: job, Seconds: p.Micros / 1e6})
		}
	}
	if len(named) == 0 {
		named = chosen
	}
	if len(named) == 0 {
		return Evidence{}, errors.New("no point is of an algorithm that the model knows: measure with --algo")
	}
	return Evidence{named, f.Ranks > f.Hosts*f.Machine.Cores}, nil
}

// Fit returns the machine that best explains the evidence. Parameters that no
// point depends on keep their values in start.
func Fit(evidence []Evidence, start model.Machine) (model.Machine, error) {
	var points []model.Point
	for _, e := range evidence {
		points = append(points, e.points...)
	}
	fitted, err := model.Fit(points, start)
	return fitted.Machine, err
}

// Judge states how far the machine's predictions are from the evidence.
func (e Evidence) Judge(machine model.Machine) (string, error) {
	median, worst, err := machine.Errors(e.points)
	verdict := fmt.Sprintf("error %.0f%% in the median and %.0f%% at worst, over %d points on %d ranks",
		100*median, 100*worst, len(e.points), e.points[0].Ranks)
	if e.crowded {
		verdict += ", which shared cores, as the model's ranks do not"
	}
	return verdict, err
}
