package profile

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Summary puts the ranks' reports together. The zero value has none.
type Summary struct {
	lines map[lineKey]*line
	waits []Waits
}

type lineKey struct{ call, site string }

// line holds the greatest figures of any rank. Its Busy includes Waiting.
type line struct {
	Tally
	ranks int
}

// Add takes the report of the next rank.
func (s *Summary) Add(r Report) {
	if s.lines == nil {
		s.lines = map[lineKey]*line{}
	}
	s.waits = append(s.waits, r.Waits)
	own := map[lineKey]Tally{} // one line of source may be compiled into several places
	for _, t := range r.Tallies {
		key := lineKey{t.Call, t.Site}
		o := own[key]
		own[key] = Tally{
			Algorithms: append(o.Algorithms, t.Algorithms...),
			Count:      o.Count + t.Count, Bytes: o.Bytes + t.Bytes, Waiting: o.Waiting + t.Waiting, Busy: o.Busy + t.Busy + t.Waiting,
		}
	}
	for key, t := range own {
		l := s.lines[key]
		if l == nil {
			l = &line{Tally: Tally{Call: key.call, Site: key.site}}
			s.lines[key] = l
		}
		l.ranks++
		l.Count, l.Bytes, l.Waiting, l.Busy = max(l.Count, t.Count), max(l.Bytes, t.Bytes), max(l.Waiting, t.Waiting), max(l.Busy, t.Busy)
		for _, algorithm := range t.Algorithms {
			l.add(algorithm)
		}
	}
}

// table returns what write writes, with its tabs turned into columns.
func table(write func(io.Writer)) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	write(w)
	_ = w.Flush() // a Builder takes everything
	return text.String()
}

// Calls returns a table with a row for each call at each site, the slowest first.
func (s *Summary) Calls() string {
	lines := slices.SortedFunc(maps.Values(s.lines), func(a, b *line) int {
		return cmp.Or(cmp.Compare(b.Busy, a.Busy), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Call, b.Call))
	})
	return table(func(w io.Writer) {
		fmt.Fprintln(w, "call\tcount\tseconds\twaiting\tbytes\tranks\talgorithm\tsite")
		for _, l := range lines {
			fmt.Fprintf(w, "%s\t%d\t%.6f\t%.6f\t%d\t%d\t%s\t%s\n", l.Call, l.Count, l.Busy.Seconds(), l.Waiting.Seconds(),
				l.Bytes, l.ranks, cmp.Or(strings.Join(l.Algorithms, ","), "-"), l.Site)
		}
	})
}

// ranksShown is how many ranks have a row of their own.
const ranksShown = 16

// Causes returns a table of the ranks that the others have waited for, the worst first. It is
// empty if none has. The summary must have the reports of all ranks.
func (s *Summary) Causes() string {
	blame := Assign(s.waits)
	total := sum(blame.Caused) + blame.Mutual
	if total == 0 {
		return ""
	}
	order := make([]int, len(s.waits))
	for rank := range order {
		order[rank] = rank
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(blame.Caused[b], blame.Caused[a]) })
	shown, rest := order[:min(len(order), ranksShown)], order[min(len(order), ranksShown):]
	return table(func(w io.Writer) {
		row := func(cause string, caused time.Duration, waited string) {
			fmt.Fprintf(w, "%s\t%.1f%%\t%.6f\t%s\n", cause, 100*float64(caused)/float64(total), caused.Seconds(), waited)
		}
		ranks := func(cause string, ranks ...int) {
			var caused, waited time.Duration
			for _, rank := range ranks {
				caused, waited = caused+blame.Caused[rank], waited+sum(s.waits[rank].Totals[:])
			}
			row(cause, caused, fmt.Sprintf("%.6f", waited.Seconds()))
		}
		fmt.Fprintln(w, "\nfirst cause\tblame\tothers waited\titself waited")
		for _, rank := range shown {
			ranks(fmt.Sprint("rank ", rank), rank)
		}
		if len(rest) > 0 {
			ranks(fmt.Sprint(len(rest), " more"), rest...)
		}
		row("mutual", blame.Mutual, "-")
	})
}
