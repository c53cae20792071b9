// Package trace records what a rank spends its time on, in the JSON trace-event
// format that Perfetto opens.
package trace

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
)

// Limit is how many spans a rank records. Later ones are counted and dropped.
const Limit = 1 << 20

// Recorder holds one rank's spans. It is not safe for concurrent use.
type Recorder struct {
	spans   []span
	dropped int
}

type span struct {
	category, name, detail string
	begin, end             time.Time
}

// Add records a span that ends now.
func (r *Recorder) Add(category, name, detail string, begin time.Time) {
	if len(r.spans) == Limit {
		r.dropped++
		return
	}
	r.spans = append(r.spans, span{category, name, detail, begin, time.Now()})
}

type event struct {
	Name     string            `json:"name"`
	Category string            `json:"cat,omitempty"`
	Phase    string            `json:"ph"`
	Begin    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Rank     int               `json:"pid"`
	Track    int               `json:"tid"`
	Args     map[string]string `json:"args,omitempty"`
}

// Encode returns the rank's events, separated by commas, timed from origin.
func (r *Recorder) Encode(rank int, origin time.Time) []byte {
	name := fmt.Sprintf("rank %d", rank)
	if r.dropped > 0 {
		name += fmt.Sprintf(" (%d later spans dropped)", r.dropped)
	}
	text, _ := json.Marshal(event{Name: "process_name", Phase: "M", Rank: rank, Args: map[string]string{"name": name}})
	slices.SortFunc(r.spans, func(a, b span) int {
		if order := a.begin.Compare(b.begin); order != 0 {
			return order
		}
		return b.end.Compare(a.end)
	})
	var layout tracks
	for _, s := range r.spans {
		e := event{
			Name: s.name, Category: s.category, Phase: "X", Rank: rank, Track: layout.place(s),
			Begin: microseconds(s.begin.Sub(origin)), Duration: microseconds(s.end.Sub(s.begin)),
		}
		if s.detail != "" {
			e.Args = map[string]string{"detail": s.detail}
		}
		line, _ := json.Marshal(e) // strings and finite numbers always encode
		text = append(append(text, ",\n"...), line...)
	}
	return text
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// tracks holds the ends of each track's open spans. A viewer needs the spans of
// one track to nest, which those of concurrent calls do not.
type tracks [][]time.Time

func (t *tracks) place(s span) int {
	for i, open := range *t {
		for len(open) > 0 && !open[len(open)-1].After(s.begin) {
			open = open[:len(open)-1]
		}
		if len(open) == 0 || !open[len(open)-1].Before(s.end) {
			(*t)[i] = append(open, s.end)
			return i
		}
	}
	*t = append(*t, []time.Time{s.end})
	return len(*t) - 1
}

// Write joins what Encode returned on each rank into one trace.
func Write(w io.Writer, ranks [][]byte) error {
	for i, events := range ranks {
		before := ",\n"
		if i == 0 {
			before = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
		}
		if _, err := fmt.Fprintf(w, "%s%s", before, events); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, "\n]}\n")
	return err
}
