package trace

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"
)

type event struct {
	Name     string  `json:"name"`
	Category string  `json:"cat,omitempty"`
	Phase    string  `json:"ph"`
	Begin    float64 `json:"ts"`
	Duration float64 `json:"dur,omitempty"`
	Rank     int     `json:"pid"`
	Track    int     `json:"tid"`
	// ID pairs the ends of an arrow, and Binding ties its head to the span around it.
	ID      string `json:"id,omitempty"`
	Binding string `json:"bp,omitempty"`
	Args    args   `json:"args,omitzero"`
}

type args struct {
	Name      string `json:"name,omitempty"`
	Detail    string `json:"detail,omitempty"`
	Algorithm string `json:"algorithm,omitempty"`
	Peer      *int   `json:"peer,omitempty"`
	Tag       *int   `json:"tag,omitempty"`
	Bytes     *int   `json:"bytes,omitempty"`
	// These describe the receive of a span that also sends.
	Source    *int `json:"source,omitempty"`
	SourceTag *int `json:"source_tag,omitempty"`
	Received  *int `json:"received,omitempty"`
}

var laneNames = [...]string{Calls: "calls", Waits: "waits", Requests: "requests", unfinished: "unfinished"}

// thread returns the number of a lane's track. Thread 0 would be shown as the system's idle one.
func (l Lane) thread(track int) int { return int(l)*Limit + track + 1 }

// events is text that continues a list of events.
type events struct{ bytes.Buffer }

func (w *events) add(e *event) {
	w.WriteByte(',')
	_ = json.NewEncoder(w).Encode(e) // strings and finite numbers always encode
}

func (w *events) name(rank, dropped int) {
	name := fmt.Sprintf("rank %d", rank)
	if dropped > 0 {
		name += fmt.Sprintf(" (%d later spans and arrows dropped)", dropped)
	}
	w.add(&event{Name: "process_name", Phase: "M", Rank: rank, Args: args{Name: name}})
}

func (w *events) span(s *Span, rank, track int) {
	e := event{Name: s.Name, Category: s.Category, Phase: "B", Begin: microseconds(s.begin), Rank: rank, Track: track, Args: s.args()}
	if s.index < 0 {
		e.Phase, e.Duration = "X", microseconds(s.end-s.begin)
	}
	w.add(&e)
	for _, a := range s.arrows {
		e := event{Name: "message", Category: "message", Phase: "s", Begin: e.Begin, Rank: rank, Track: track, ID: a.id()}
		if a.head {
			e.Phase, e.Binding = "f", "e"
		}
		if a.endsReceive() { // a receive may begin before its send, unlike a handler
			e.Begin = microseconds(max(s.end-1, s.begin))
		}
		w.add(&e)
	}
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func (s *Span) args() args {
	out := args{Detail: s.Detail, Algorithm: s.algorithm}
	if s.bytes >= 0 {
		out.Bytes = &s.bytes
	}
	describe := func(a *arrow, peer *int) (_, tag, bytes *int) {
		if a.Tag != NoTag {
			tag = &a.Tag
		}
		return peer, tag, &a.bytes
	}
	tail := slices.IndexFunc(s.arrows, func(a arrow) bool { return !a.head })
	head := slices.IndexFunc(s.arrows, func(a arrow) bool { return a.head })
	switch {
	case tail >= 0:
		out.Peer, out.Tag, out.Bytes = describe(&s.arrows[tail], &s.arrows[tail].To)
		if head >= 0 {
			out.Source, out.SourceTag, out.Received = describe(&s.arrows[head], &s.arrows[head].From)
		} else if len(s.arrows) > 1 {
			out.Peer = nil
		}
	case head >= 0:
		out.Peer, out.Tag, out.Bytes = describe(&s.arrows[head], &s.arrows[head].From)
	}
	return out
}

func (a arrow) endsReceive() bool { return a.head && a.Tag != NoTag }

// id is the same at both ends. It is text, since JSON's numbers hold only 53 bits.
func (a arrow) id() string {
	hash := fnv.New64a()
	_ = binary.Write(hash, binary.LittleEndian, []uint64{uint64(a.From), uint64(a.To), a.Stream, uint64(a.Tag), uint64(a.number)})
	return "0x" + strconv.FormatUint(hash.Sum64(), 16)
}

// tracks holds the outermost spans of each track, in order. A viewer needs the spans of one
// track to nest, which those of concurrent calls do not.
type tracks [][]interval

type interval struct{ begin, end time.Duration }

// place takes spans in the order of their ends.
func (t *tracks) place(s *Span) int {
	// Perfetto ties an arrow to the span that began last, even if that has ended.
	receives := slices.ContainsFunc(s.arrows, arrow.endsReceive)
	own := interval{s.begin, s.end}
	for i, outer := range *t {
		within, _ := slices.BinarySearchFunc(outer, s.begin, func(v interval, begin time.Duration) int { return int(v.begin - begin) })
		if (within == 0 || outer[within-1].end <= s.begin) && outer[len(outer)-1].end <= s.end && (!receives || within == len(outer)) {
			(*t)[i] = append(outer[:within], own)
			return i
		}
	}
	*t = append(*t, []interval{own})
	return len(*t) - 1
}

// mostOpen is how many of a rank's open spans are shown.
const mostOpen = 256

// drain writes the spans that have ended to settled, and what may yet change to unsettled.
func (r *Recorder) drain(settled, unsettled *events) {
	if !r.introduced {
		r.introduced = true
		settled.name(r.rank, 0)
	}
	r.mu.Lock()
	ended := r.ended
	r.ended = nil
	for i, s := range r.open[max(len(r.open)-mostOpen, 0):] {
		unsettled.span(s, r.rank, r.thread(settled, unfinished, i))
	}
	if r.dropped > 0 {
		unsettled.name(r.rank, r.dropped)
	}
	r.mu.Unlock()
	for _, s := range ended {
		if s.Lane == Calls {
			s.track = r.layout.place(s)
		}
		settled.span(s, r.rank, r.thread(settled, s.Lane, s.track))
	}
}

// thread is Lane.thread, and sees to it that the track has a name.
func (r *Recorder) thread(w *events, l Lane, track int) int {
	for ; r.named[l] <= track; r.named[l]++ {
		w.add(&event{Name: "thread_name", Phase: "M", Rank: r.rank, Track: l.thread(r.named[l]), Args: args{Name: laneNames[l]}})
	}
	return l.thread(track)
}
