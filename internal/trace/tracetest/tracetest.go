// Package tracetest reads a trace as a viewer does, and requires what a viewer needs of it.
package tracetest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Event is one of the file's.
type Event struct {
	Name, Cat, Ph, ID, Bp string
	Ts, Dur               float64
	Pid, Tid              int
	Args                  map[string]any
}

func (e *Event) begin() int64 { return int64(math.Round(e.Ts * 1000)) }

func (e *Event) end() int64 {
	if e.Ph == "B" {
		return math.MaxInt64
	}
	return e.begin() + int64(math.Round(e.Dur*1000))
}

// String gives a span's rank, name and arguments.
func (e *Event) String() string {
	words := []string{fmt.Sprint(e.Pid), e.Name}
	for _, key := range slices.Sorted(maps.Keys(e.Args)) {
		words = append(words, fmt.Sprint(key, "=", e.Args[key]))
	}
	return strings.Join(words, " ")
}

// Trace counts the spans, and the arrows as "SPAN -> SPAN", by their Strings. Loose are the
// ends of arrows that lack the other.
type Trace struct {
	Spans, Arrows map[string]int
	Loose         int
}

// Read reads files as one trace. It requires that the spans of a track nest, and that arrows
// join spans and go forward in time.
func Read(t testing.TB, paths ...string) Trace {
	t.Helper()
	var events []*Event
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		var file struct{ TraceEvents []*Event }
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		require.True(t, json.Valid(text))
		require.NoError(t, decoder.Decode(&file))
		events = append(events, file.TraceEvents...)
	}
	slices.SortStableFunc(events, func(a, b *Event) int { return cmp.Or(cmp.Compare(a.begin(), b.begin()), cmp.Compare(b.end(), a.end())) })
	trace := Trace{Spans: map[string]int{}, Arrows: map[string]int{}}
	stacks, tails, heads := map[[2]int][]*Event{}, map[string]*Event{}, map[string]bool{}
	for _, e := range events {
		require.GreaterOrEqual(t, min(e.Ts, e.Dur), 0.0)
		track := [2]int{e.Pid, e.Tid}
		open := stacks[track] // like Perfetto's, it loses a span only when another begins
		switch e.Ph {
		case "X", "B":
			open = slices.DeleteFunc(open, func(outer *Event) bool { return outer.end() <= e.begin() })
			if len(open) > 0 {
				require.LessOrEqual(t, e.end(), open[len(open)-1].end(), "%v overlaps %v", e, open[len(open)-1])
			}
			stacks[track] = append(open, e)
			trace.Spans[e.String()]++
		case "s":
			require.NotEmpty(t, open, "an arrow starts in no span")
			require.False(t, heads[e.ID] || tails[e.ID] != nil, "an arrow goes back in time, or has two tails")
			tails[e.ID] = open[len(open)-1]
			trace.Loose++
		case "f":
			require.NotEmpty(t, open, "an arrow ends in no span")
			require.Less(t, e.begin(), open[len(open)-1].end(), "an arrow is tied to a span that has ended")
			require.Equal(t, "e", e.Bp)
			require.False(t, heads[e.ID], "an arrow has two heads")
			if heads[e.ID] = true; tails[e.ID] == nil {
				trace.Loose++
				continue
			}
			trace.Loose--
			trace.Arrows[fmt.Sprint(tails[e.ID], " -> ", open[len(open)-1])]++
		default:
			require.Equal(t, "M", e.Ph)
		}
	}
	return trace
}
