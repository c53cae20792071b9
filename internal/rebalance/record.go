package rebalance

import (
	"context"
	"fmt"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/loadfile"
	"github.com/tutti/tutti/runtime"
)

// Recorder writes one rank's load file. It keeps no file open, so it needs no closing.
type Recorder struct {
	stem   string
	phase  int
	writer *loadfile.Writer
}

// NewRecorder returns a recorder whose first Record replaces STEM.RANK.json.
func NewRecorder(stem string) *Recorder { return &Recorder{stem: stem} }

// Record is collective, and adds a phase to each rank's file. If any rank cannot
// write, it fails on all, and their files keep the phases that they had.
func (r *Recorder) Record(ctx context.Context, c *runtime.Comm, tasks []Task, edges []Edge) error {
	if err := agree(ctx, c, fmt.Sprintf("phase %d of the load files", r.phase), check(tasks, edges)); err != nil {
		return err
	}
	phase := loadfile.Phase{ID: r.phase, Tasks: make([]loadfile.Task, len(tasks))}
	for i, t := range tasks {
		phase.Tasks[i] = loadfile.Task{ID: t.ID, Home: t.Home, Time: t.Load, Pinned: t.Pinned}
	}
	homes, err := findHomes(ctx, c, tasks, edges)
	if err != nil {
		return err
	}
	for _, e := range edges {
		from, sender := homes[e.From]
		to, receiver := homes[e.To]
		if sender && receiver {
			phase.Edges = append(phase.Edges, loadfile.Edge{From: from, To: to, Bytes: e.Bytes, Messages: e.Messages})
		}
	}
	if r.writer == nil {
		r.writer = loadfile.NewWriter(r.stem, c.Rank(), c.Hosts())
	}
	failure := r.writer.Append(phase)
	if err := agree(ctx, c, "", failure); err != nil {
		if failure == nil {
			r.writer.Undo()
		}
		return err
	}
	r.phase++
	return nil
}

// findHomes looks up the tasks at both ends of the edges, since vt's tools want their
// homes, and refuse an edge to a task that is gone. Each rank answers for some of the IDs.
func findHomes(ctx context.Context, c *runtime.Comm, tasks []Task, edges []Edge) (map[uint64]loadfile.Task, error) {
	count := []int{len(edges)}
	if err := collective.Allreduce(ctx, c, count, count, collective.Max); err != nil || count[0] == 0 {
		return nil, err
	}
	keeper := func(id uint64) int { return int(id % uint64(c.Size())) }
	known, entries, questions := map[uint64]loadfile.Task{}, map[int][]loadfile.Task{}, map[int][]uint64{}
	for _, t := range tasks {
		known[t.ID] = loadfile.Task{ID: t.ID, Home: t.Home, Pinned: t.Pinned}
		entries[keeper(t.ID)] = append(entries[keeper(t.ID)], known[t.ID])
	}
	for _, e := range edges {
		if _, ok := known[e.To]; !ok {
			questions[keeper(e.To)] = append(questions[keeper(e.To)], e.To)
		}
	}
	learn := func(out map[int][]loadfile.Task) error {
		in, err := collective.Exchange(ctx, c, out)
		for _, list := range in {
			for _, t := range list {
				known[t.ID] = t
			}
		}
		return err
	}
	if err := learn(entries); err != nil {
		return nil, err
	}
	asked, err := collective.Exchange(ctx, c, questions)
	if err != nil {
		return nil, err
	}
	answers := map[int][]loadfile.Task{}
	for rank, ids := range asked {
		for _, id := range ids {
			if t, ok := known[id]; ok {
				answers[rank] = append(answers[rank], t)
			}
		}
	}
	return known, learn(answers)
}
