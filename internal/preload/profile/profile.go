// Package profile counts a program's MPI collectives, for TUTTI_PROFILE.
package profile

import (
	"fmt"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/tutti/tutti/internal/preload/rules"
)

// Profile may be used by several threads at once. The zero value is empty.
type Profile struct {
	rows [rules.Functions]struct {
		calls [rules.Reasons]atomic.Int64
		spent atomic.Int64
	}
}

// Note records a call that has returned.
func (p *Profile) Note(f rules.Function, why rules.Reason, took time.Duration) {
	p.rows[f].calls[why].Add(1)
	p.rows[f].spent.Add(int64(took))
}

// String returns a table with a row for each function that was called.
func (p *Profile) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "call\tcount\tseconds\tserved\tto MPI\twhy")
	for f := range rules.Functions {
		row, passed, why := &p.rows[f], int64(0), []string(nil)
		for reason := rules.Served + 1; reason < rules.Reasons; reason++ {
			if n := row.calls[reason].Load(); n > 0 {
				passed, why = passed+n, append(why, fmt.Sprintf("%v: %d", reason, n))
			}
		}
		if why == nil {
			why = []string{"-"}
		}
		if served := row.calls[rules.Served].Load(); served+passed > 0 {
			fmt.Fprintf(table, "%v\t%d\t%.6f\t%d\t%d\t%s\n",
				f, served+passed, time.Duration(row.spent.Load()).Seconds(), served, passed, strings.Join(why, ", "))
		}
	}
	_ = table.Flush() // a Builder takes everything
	return text.String()
}
