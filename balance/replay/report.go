package replay

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/internal/loadfile"
	"github.com/tutti/tutti/internal/placement"
)

// report prints a row for each balancer, and ends with a line about the best.
func report(out io.Writer, r loadfile.Recording, results []result) error {
	p := r.Problem
	movable, bound := limits(p)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "phase %d, of %s\n", r.Phase, loadfile.List(r.Phases))
	fmt.Fprintf(w, "ranks: %d; hosts: %d; tasks: %d, of which %d can move; least conceivable imbalance: %.4f\n\n",
		p.Ranks, slices.Max(p.Hosts)+1, len(p.Tasks), movable, bound)

	present := result{name: "(none)", Plan: balance.Plan{After: results[0].Before}}
	for _, t := range p.Tasks {
		present.To = append(present.To, t.Rank)
	}
	fmt.Fprintln(w, "balancer\timbalance\tmoved\tto other hosts\tbytes between ranks\tbetween hosts")
	for _, row := range append([]result{present}, results...) {
		emigrants, betweenRanks, betweenHosts := crossings(p, row.To)
		fmt.Fprintf(w, "%s\t%.4f\t%d\t%d\t%.0f\t%.0f\n", row.name, row.After, row.Moved, emigrants, betweenRanks, betweenHosts)
	}

	best := slices.MinFunc(results, func(a, b result) int { return cmp.Or(cmp.Compare(a.After, b.After), a.Moved-b.Moved) })
	fmt.Fprintln(w)
	if len(results) > 1 {
		fmt.Fprintf(w, "best: %s\n", best.name)
	}
	fmt.Fprintf(w, "imbalance %.4f -> %.4f, %d moved\n", best.Before, best.After, best.Moved)
	return w.Flush()
}

// limits returns how many tasks can move, and the imbalance that pinned loads and the largest task force.
func limits(p balance.Problem) (movable int, bound float64) {
	pinned, largest, total := make([]float64, p.Ranks), 0.0, 0.0
	for _, t := range p.Tasks {
		total += t.Load
		if t.Pinned {
			pinned[t.Rank] += t.Load
		} else {
			movable, largest = movable+1, max(largest, t.Load)
		}
	}
	return movable, placement.Imbalance(placement.Bound(pinned, largest), total, p.Ranks)
}

// crossings returns how many tasks a placement takes off their hosts, and the bytes that it leaves between ranks and hosts.
func crossings(p balance.Problem, to []int) (emigrants int, betweenRanks, betweenHosts float64) {
	for i, t := range p.Tasks {
		if p.Hosts[t.Rank] != p.Hosts[to[i]] {
			emigrants++
		}
	}
	for _, e := range p.Edges {
		if to[e.From] != to[e.To] {
			betweenRanks += e.Bytes
		}
		if p.Hosts[to[e.From]] != p.Hosts[to[e.To]] {
			betweenHosts += e.Bytes
		}
	}
	return emigrants, betweenRanks, betweenHosts
}
