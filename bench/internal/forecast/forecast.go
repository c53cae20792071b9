// Package forecast joins the cost model to result files: it fits the model to
// measured ones, and states its predictions as modelled ones.
package forecast

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/model"
)

// Question asks for the times of some algorithms at some sizes.
type Question struct {
	Spec                *subject.Spec
	Type                *subject.Type
	Algorithms          func(ranks, hosts int) []schedule.Algorithm
	Sizes               []int
	Ranks, RanksPerHost int
	Arrivals            model.Arrivals
}

// trafficRanks is the most ranks whose messages and bytes a point lists.
const trafficRanks = 1024

// Answer predicts every algorithm at every size, and compares each with the first. One that
// has no schedule for a size sits it out, and a note says so.
func (q Question) Answer(machine model.Machine) (*result.File, error) {
	perHost := cmp.Or(q.RanksPerHost, q.Ranks)
	f := &result.File{
		Started: time.Now().UTC().Truncate(time.Second), Complete: true, Start: result.Modelled,
		Ranks: q.Ranks, Hosts: (q.Ranks + perHost - 1) / perHost,
	}
	jobs := q.jobs(f.Hosts)
	predictions, failures := predictAll(machine, jobs)
	var absences []absence
	var first result.Point
	for i, job := range jobs {
		if model.SitsOut(failures[i]) {
			absences = addAbsence(absences, job, failures[i])
			continue
		} else if failures[i] != nil {
			return nil, failures[i]
		}
		p := q.point(job, predictions[i])
		if len(f.Points) == 0 || p.Bytes != first.Bytes {
			first = p
		} else {
			p.Speedup = map[string]float64{first.Contender: result.Round(first.Micros / p.Micros)}
		}
		if p.Validate() != nil {
			return nil, fmt.Errorf("%s would take %.3g µs for %s, which no result can hold: check the parameters", p.Contender, p.Micros, result.Size(p.Bytes))
		}
		f.Points = append(f.Points, p)
		if note := p.Contender + " is predicted by its closed form"; predictions[i].ClosedForm && !slices.Contains(f.Notes, note) {
			f.Notes = append(f.Notes, note)
		}
	}
	if len(f.Points) == 0 {
		return nil, cmp.Or(failures...)
	}
	for _, a := range absences {
		f.Notes = append(f.Notes, fmt.Sprintf("%s sits out %s: %v", a.name, strings.Join(a.sizes, ", "), a.reason))
	}
	return f, nil
}

// An absence is the sizes that an algorithm sits out, and the reason at the first.
type absence struct {
	name   string
	sizes  []string
	reason error
}

func addAbsence(all []absence, job model.Job, reason error) []absence {
	i := slices.IndexFunc(all, func(a absence) bool { return a.name == job.Algorithm.Name() })
	if i < 0 {
		i, all = len(all), append(all, absence{name: job.Algorithm.Name(), reason: reason})
	}
	all[i].sizes = append(all[i].sizes, result.Size(job.Bytes))
	return all
}

func predictAll(machine model.Machine, jobs []model.Job) ([]model.Prediction, []error) {
	predictions, failures := make([]model.Prediction, len(jobs)), make([]error, len(jobs))
	// A play of many ranks holds all their schedules, so few run at once.
	turns := make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))
	var wg sync.WaitGroup
	for i, job := range jobs {
		turns <- struct{}{}
		wg.Go(func() {
			if predictions[i], failures[i] = machine.Predict(job); job.Ranks > trafficRanks {
				predictions[i].Messages, predictions[i].Sent = nil, nil
			}
			<-turns
		})
	}
	wg.Wait()
	return predictions, failures
}

func (q Question) jobs(hosts int) (jobs []model.Job) {
	// Each rank's block has at least one element.
	unit := q.Type.Size * q.Spec.Blocks(q.Ranks)
	sizes := make([]int, len(q.Sizes))
	for i, size := range q.Sizes {
		sizes[i] = max(size/unit, min(size, 1)) * unit
	}
	job := newJob(q.Spec, q.Type)
	job.Ranks, job.RanksPerHost, job.Arrivals = q.Ranks, q.RanksPerHost, q.Arrivals
	for _, job.Bytes = range slices.Compact(sizes) {
		for _, job.Algorithm = range q.Algorithms(q.Ranks, hosts) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func newJob(spec *subject.Spec, t *subject.Type) model.Job {
	job := model.Job{Collective: spec.Collective, ElemSize: t.Size}
	if spec.Reduces {
		job.AccSize = t.SumSize()
	}
	return job
}

func (q Question) point(job model.Job, prediction model.Prediction) result.Point {
	c := subject.Case{Spec: q.Spec, Type: q.Type, Op: subject.Ops[0], Size: q.Ranks, Count: job.Bytes / q.Type.Size / q.Spec.Blocks(q.Ranks)}
	c.InPlace = q.Spec.Places()[0]
	ns := max(prediction.Seconds*1e9, 1)
	p := c.Point(ns, ns, ns)
	p.Contender, p.Algorithm, p.Messages, p.Sent = job.Algorithm.Name(), job.Algorithm.Name(), prediction.Messages, prediction.Sent
	return p
}
