// Package explain shows one schedule round by round, as text or as a picture.
package explain

import (
	"fmt"
	"io"
	"strings"

	"github.com/tutti/tutti/collective/schedule"
)

// The most ranks that [Text] and [Picture] show.
const (
	MaxTextRanks    = 256
	MaxPictureRanks = 32
)

// proved checks the schedule, which also finds its rounds.
func proved(a schedule.Algorithm, p schedule.Params, maxRanks int) (schedule.Report, error) {
	if p.Size > maxRanks {
		return schedule.Report{}, fmt.Errorf("%d ranks are too many to show: the limit is %d", p.Size, maxRanks)
	}
	return schedule.Check(a, p)
}

func title(a schedule.Algorithm, p schedule.Params) string {
	text := fmt.Sprintf("%v by %s: %s", p.Collective, a.Name(), plural(p.Size, "rank"))
	if p.Collective == schedule.Barrier {
		return text
	}
	if p.Collective.Rooted() {
		text += fmt.Sprintf(", root %d", p.Root)
	}
	return fmt.Sprintf("%s, count %d", text, p.Count)
}

func totals(c schedule.Cost) string {
	return fmt.Sprintf("%s, %s, %s sent", plural(c.Rounds, "round"), plural(c.Messages, "message"), plural(c.Elements, "element"))
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Text writes every rank's steps, grouped by round, and what they cost. It shows
// only schedules that pass [schedule.Check].
func Text(w io.Writer, a schedule.Algorithm, p schedule.Params) error {
	report, err := proved(a, p, MaxTextRanks)
	if err != nil {
		return err
	}
	var out strings.Builder
	fmt.Fprintln(&out, title(a, p))
	if p.Hosts != nil {
		fmt.Fprintln(&out, "hosts of the ranks:", p.Hosts)
	}
	fmt.Fprintln(&out, totals(report.Cost))
	if p.Collective.Reduces() {
		fmt.Fprintln(&out, association(report))
	}
	if report.Divergence != "" {
		fmt.Fprintf(&out, "ranks combine in different orders: %s\n%s\n", report.Divergence, verdictOnFloats(report))
	}
	for round, lines := range linesByRound(report) {
		if len(lines) > 0 {
			fmt.Fprintf(&out, "\nround %d\n%s\n", round, strings.Join(lines, "\n"))
		}
	}
	_, err = io.WriteString(w, out.String())
	return err
}

// verdictOnFloats says what becomes of a schedule that has a Divergence.
func verdictOnFloats(report schedule.Report) string {
	if report.RanksMayDiffer {
		return "on floats, ranks may get different bits, as the algorithm declares"
	}
	return "refused on floats, where ranks would get different bits, unless it declares RanksMayDiffer"
}

// association describes the result of the last rank that has a single tree.
func association(report schedule.Report) string {
	text := "not in rank order"
	if report.RankOrder {
		text = "in rank order"
	}
	for rank := len(report.Ranks) - 1; rank >= 0; rank-- {
		if tree := report.Ranks[rank].Tree; tree != "" {
			return fmt.Sprintf("%s; rank %d gets %s", text, rank, tree)
		}
	}
	return text
}

// linesByRound gives each rank one line in each round in which it has steps.
func linesByRound(report schedule.Report) [][]string {
	rounds := make([][]string, max(1, report.Rounds)+1)
	width := len(fmt.Sprint(len(report.Ranks) - 1))
	for rank, r := range report.Ranks {
		steps := make([][]string, len(rounds))
		for i, s := range r.Steps {
			round := max(1, r.Round[i])
			steps[round] = append(steps[round], s.String())
		}
		for round, list := range steps {
			if len(list) > 0 {
				rounds[round] = append(rounds[round], fmt.Sprintf("  rank %*d: %s", width, rank, strings.Join(list, "; ")))
			}
		}
	}
	return rounds
}
