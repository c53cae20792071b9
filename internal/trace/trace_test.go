package trace

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/trace/tracetest"
)

func create(t *testing.T) *File {
	f, err := Create(filepath.Join(t.TempDir(), "trace.json"), 0)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func TestOverlappingSpansGetTracksOnWhichTheyNest(t *testing.T) {
	f, random := create(t), rand.New(rand.NewPCG(1, 2))
	r, begun := f.Recorder(0), 0
	var open []*Span
	for now := range time.Duration(2000) {
		if i := random.IntN(8); i < len(open) {
			r.End(open[i], now)
			open = append(open[:i], open[i+1:]...)
		} else {
			open, begun = append(open, r.Begin(Label{Name: "span", Lane: Lane(i / 3)}, now)), begun+1
		}
	}
	require.NoError(t, f.Close())
	require.Equal(t, map[string]int{"0 span": begun}, tracetest.Read(t, f.file.Name()).Spans)
}

func TestTheFileIsWholeAsItGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := create(t)
		read := func() map[string]int {
			time.Sleep(2 * longestPause)
			return tracetest.Read(t, f.file.Name()).Spans
		}
		require.Empty(t, read())
		r := f.Recorder(0)
		s := r.Begin(Label{Name: "a", Detail: "what takes more room than it will in the end, by so much that the text shrinks"}, 1)
		require.Len(t, read(), 1)
		r.Explain(s, "")
		r.End(s, 2)
		require.Equal(t, map[string]int{"0 a": 1}, read())
	})
}

func TestArrowsPassOverAMessageThatNeverLeft(t *testing.T) {
	f, route := create(t), Route{To: 1, Tag: 5}
	sender, receiver := f.Recorder(0), f.Recorder(1)
	var sends []*Span
	for i, name := range []string{"first", "withdrawn", "last"} {
		sends = append(sends, sender.Begin(Label{Name: name, Lane: Requests}, 1))
		sender.Sent(sends[i], route, i)
	}
	sender.Retract(sends[1], false)
	for _, bytes := range []int{0, 2} {
		s := receiver.Begin(Label{Name: "Recv"}, time.Duration(10+10*bytes))
		receiver.End(receiver.Begin(Label{Name: "another goroutine's"}, s.begin+1), s.begin+2)
		receiver.Received(s, route, bytes)
		receiver.End(s, s.begin+5)
	}
	require.NoError(t, f.Close())
	require.Equal(t, map[string]int{
		"0 first bytes=0 peer=1 tag=5 -> 1 Recv bytes=0 peer=0 tag=5": 1,
		"0 last bytes=2 peer=1 tag=5 -> 1 Recv bytes=2 peer=0 tag=5":  1,
	}, tracetest.Read(t, f.file.Name()).Arrows)
}

func TestSpansPastTheLimitAreCounted(t *testing.T) {
	part, all := create(t), create(t)
	r := part.Recorder(4)
	r.recorded = Limit - 1
	for range 3 {
		r.End(r.Begin(Label{Name: "span"}, 1), 2)
	}
	events, err := part.Events()
	require.NoError(t, err)
	_, err = io.Copy(all, events)
	require.NoError(t, err)
	require.Equal(t, map[string]int{"4 span": 1}, tracetest.Read(t, all.file.Name()).Spans)
	text, err := os.ReadFile(all.file.Name())
	require.NoError(t, err)
	require.Contains(t, string(text), "rank 4 (2 later spans and arrows dropped)")
}
