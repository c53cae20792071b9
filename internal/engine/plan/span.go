package plan

import "github.com/tutti/tutti/collective/schedule"

// span is a run of elements, on one line along which a call's buffers lie far apart.
type span struct{ from, to int64 }

func spanOf(p schedule.Place, count int) span {
	from := int64(p.Buffer)<<60 + int64(p.Offset)
	return span{from, from + int64(count)}
}

func (s span) meets(t span) bool { return max(s.from, t.from) < min(s.to, t.to) }

// readLog lists what a plan's sends read, in order. A plan may have a send and a
// receive for each rank, so a search passes over whole groups of sends at once.
type readLog struct {
	reads []span
	hulls []span // each covers readGroup reads
}

const readGroup = 128

func (l *readLog) add(read span) {
	if len(l.reads)%readGroup == 0 {
		l.hulls = append(l.hulls, read)
	}
	hull := &l.hulls[len(l.hulls)-1]
	l.reads, *hull = append(l.reads, read), span{min(hull.from, read.from), max(hull.to, read.to)}
}

// through counts the reads up to the last that meets written, or returns least if
// that is more.
func (l *readLog) through(written span, least int) int {
	for i := len(l.reads) - 1; i >= least; i-- {
		if !l.hulls[i/readGroup].meets(written) {
			i -= i % readGroup
		} else if l.reads[i].meets(written) {
			return i + 1
		}
	}
	return least
}
