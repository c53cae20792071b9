package status

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/fault"
)

// job is the part of one that runs on this host.
type job struct {
	program string
	size    int
	ranks   map[int]Rank
	pids    map[int]int
	reports diagnose.Reports
}

// Show writes a table for each job that the processes belong to.
func Show(out io.Writer, processes []Process) error {
	jobs := map[uint64]*job{}
	for _, p := range processes {
		for _, r := range p.Ranks {
			if jobs[r.Job] == nil {
				jobs[r.Job] = &job{filepath.Base(p.Program), r.Ranks, map[int]Rank{}, map[int]int{}, diagnose.Reports{}}
			}
			j := jobs[r.Job]
			j.ranks[r.Rank], j.pids[r.Rank], j.reports[r.Rank] = r, p.PID, r.Report
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, id := range slices.Sorted(maps.Keys(jobs)) {
		if i > 0 {
			fmt.Fprintln(table)
		}
		jobs[id].show(table)
	}
	return table.Flush()
}

func (j *job) show(out io.Writer) {
	fmt.Fprintf(out, "%q: %d of %d ranks\nRANK\tPID\tFOR\tSTATE\n", j.program, len(j.ranks), j.size)
	awaited := map[int]bool{}
	for _, rank := range slices.Sorted(maps.Keys(j.ranks)) {
		state, age := j.ranks[rank].state()
		fmt.Fprintf(out, "%d\t%d\t%v\t%s\n", rank, j.pids[rank], age.Round(100*time.Millisecond), state)
		if len(awaited) < len(j.ranks) || !slices.ContainsFunc(j.reports[rank].Waits, func(b diagnose.Brief) bool { return b.For == nil }) {
			for _, other := range j.reports.Awaited(rank) {
				awaited[other] = true
			}
		}
	}
	var busy, unseen []int
	var causes []string
	for _, knot := range j.reports.Knots() {
		switch r := j.reports[knot[0]]; {
		case len(knot) > 1:
			causes = append(causes, fault.Ranks(knot)+", which wait for each other")
		case r == nil:
			unseen = append(unseen, knot[0])
		case awaited[knot[0]] || len(r.Waits) > 0:
			busy = append(busy, knot[0])
		}
	}
	if busy != nil {
		causes = append(causes, fault.Ranks(busy))
	}
	if unseen != nil {
		causes = append(causes, fault.Ranks(unseen)+", not seen on this host")
	}
	if causes != nil {
		fmt.Fprintln(out, "held up by", strings.Join(causes, "; and by "))
	}
}

func (r Rank) state() (string, time.Duration) {
	state := "runs"
	switch {
	case len(r.Report.Waits) > 0:
		return r.Report.String(), r.Report.Age
	case r.Report.Handler != "":
		state = "runs handler " + r.Report.Handler
	case r.Report.Returned:
		state = "has returned, but runs"
	}
	if r.Site != "" {
		state += " at " + r.Site
	}
	return state, r.Quiet
}
