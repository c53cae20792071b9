// Package report prints results as text.
package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
)

// Every line but the rows of the 13 columns starts with '#', as in nccl-tests,
// so that its parsers read this output.
const columns = `#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
`

// Opening prints what is about to be measured, and the heads of the columns.
func Opening(w io.Writer, f *result.File) {
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(f.Versions)) {
		versions = append(versions, name+": "+f.Versions[name])
	}
	lines := []string{
		strings.Join(f.Command, " "),
		fmt.Sprintf("ranks: %d %s; hosts: %d; %v", f.Ranks, f.Start, f.Hosts, f.Machine),
		strings.Join(versions, "; "),
	}
	comment(w, strings.Join(append(lines, f.Notes...), "\n"))
	fmt.Fprint(w, columns)
}

func comment(w io.Writer, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(w, strings.TrimRight("# "+line, " \n"))
	}
}

// Contender says whose rows follow.
func Contender(w io.Writer, name string) { comment(w, "contender: "+name) }

// Row prints the 13 columns of one size. Either half may be nil.
func Row(w io.Writer, outOfPlace, inPlace *result.Point) {
	p := outOfPlace
	if p == nil {
		p = inPlace
	}
	fmt.Fprintf(w, "%12d  %12d  %8s  %6s  %6d%s%s\n", p.Bytes, p.Count, p.Type, p.Op, p.Root, half(outOfPlace), half(inPlace))
}

func half(p *result.Point) string {
	const layout, none = "  %7s  %6s  %6s  %5s", "N/A"
	if p == nil {
		return fmt.Sprintf(layout, none, none, none, none)
	}
	wrong := none
	if p.Wrong != result.Unchecked {
		wrong = strconv.Itoa(p.Wrong)
	}
	return fmt.Sprintf(layout, Micros(p.Micros), fmt.Sprintf("%.2f", p.AlgBW), fmt.Sprintf("%.2f", p.BusBW), wrong)
}

// Micros prints a time with about four significant digits.
func Micros(us float64) string {
	decimals := 3
	for _, limit := range []float64{10, 100, 10000} {
		if us >= limit {
			decimals--
		}
	}
	return strconv.FormatFloat(us, 'f', decimals, 64)
}

// Closing prints the comparison of the contenders, then nccl-tests' two closing
// lines. The mean is over the rows printed, which are the first contender's.
func Closing(w io.Writer, f *result.File) {
	var details strings.Builder
	for _, points := range result.ByCase(f.Points) {
		details.WriteString("\n")
		race(&details, points)
	}
	if !f.Complete {
		details.WriteString("\nInterrupted: the figures above are what was measured.\n")
	}
	comment(w, details.String()+"\n")

	verdict := "OK"
	if f.Wrong() > 0 {
		verdict = "FAILED"
	}
	var total, rows float64
	for _, p := range f.Points {
		if p.Contender == f.Points[0].Contender {
			total, rows = total+p.BusBW, rows+1
		}
	}
	fmt.Fprintf(w, "# Out of bounds values : %d %s\n", f.Wrong(), verdict)
	fmt.Fprintf(w, "# Avg bus bandwidth    : %.6g\n#\n", total/max(rows, 1))
}
