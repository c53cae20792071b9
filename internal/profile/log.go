package profile

import (
	"math/bits"
	"slices"
	"time"
)

// Wait is a time in which a rank was held up by one other.
type Wait struct {
	// Since is when the rank was last known to be in step with the others. What held the
	// peer up from then on may explain the wait.
	Since, Begin, End time.Duration
	Peer              int
}

func (w Wait) length() time.Duration { return w.End - w.Begin }

// Sieve says which waits are kept when there are too many. All ranks keep those in the same
// windows of time, so that a chain of waits stays whole, and the long ones wherever they are.
// Its fields are powers of two, so what a finer sieve keeps includes what a coarser one does.
// The zero value keeps everything.
type Sieve struct {
	// A Window opens every Period.
	Period, Window time.Duration
	// Waits of this length count in full. Those of a quarter of it are kept to explain them.
	Long time.Duration
}

func (s Sieve) explains(w Wait) bool { return w.length() >= s.Long/4 }

// seen returns how much of a time lies in windows, leaving out the start of each.
func (s Sieve) seen(begin, end, start time.Duration) time.Duration {
	if s.Period == 0 {
		return max(end-begin, 0)
	}
	before := func(t time.Duration) time.Duration {
		return t/s.Period*(s.Window-start) + min(max(t%s.Period-start, 0), s.Window-start)
	}
	return max(before(end)-before(begin), 0)
}

func (s Sieve) keeps(w Wait) bool { return s.explains(w) || s.seen(w.Begin, w.End, 0) > 0 }

// join returns the sieve that keeps only what both do.
func (s Sieve) join(other Sieve) Sieve {
	if s.Period == 0 {
		return other
	}
	if other.Period == 0 {
		return s
	}
	return Sieve{max(s.Period, other.Period), min(s.Window, other.Window), max(s.Long, other.Long)}
}

// Waits are a rank's.
type Waits struct {
	// Kept are in order, and do not overlap.
	Kept  []Wait
	Sieve Sieve
	// Totals sums all waits, kept or not, by the number of bits in their lengths.
	Totals [64]time.Duration
}

// shorter returns the time of all waits below a length that is a power of two.
func (w *Waits) shorter(length time.Duration) time.Duration {
	return sum(w.Totals[:bits.Len64(uint64(length))])
}

func sum(times []time.Duration) (total time.Duration) {
	for _, t := range times {
		total += t
	}
	return total
}

// The ranks of a job keep about jobWaits together, within these bounds for each.
const (
	jobWaits                = 1 << 19
	fewestWaits, mostWaits  = 256, 8192
	waitsForEachWindow      = 64
	fewestWindows, shortest = 8, 2 * time.Nanosecond
)

// Log keeps a bounded sample of a rank's waits.
type Log struct {
	waits Waits
	limit int
	// inStep is the next wait's Since, and ended when the latest one did.
	inStep, ended time.Duration
}

func newLog(ranks int) Log { return Log{limit: min(max(jobWaits/ranks, fewestWaits), mostWaits)} }

// Met notes the end of a call that brings ranks into step.
func (l *Log) Met(now time.Duration) { l.inStep = now }

// Waited notes a wait that has just ended. Time in which several goroutines waited counts once.
func (l *Log) Waited(peer int, begin, end time.Duration) {
	if begin = max(begin, l.ended); begin >= end {
		return
	}
	w := Wait{Since: min(max(l.inStep, l.ended), begin), Begin: begin, End: end, Peer: peer}
	l.ended = end
	l.waits.Totals[bits.Len64(uint64(w.length()))] += w.length()
	if l.waits.Sieve.keeps(w) {
		if l.waits.Kept = append(l.waits.Kept, w); len(l.waits.Kept) >= l.limit {
			l.thin()
		}
	}
}

// thin coarsens the sieve until it drops a quarter of the waits.
func (l *Log) thin() {
	s, windows := &l.waits.Sieve, time.Duration(max(l.limit/waitsForEachWindow, fewestWindows))
	if s.Period == 0 {
		period := max(time.Duration(1)<<bits.Len64(uint64(l.ended/windows)), shortest)
		*s = Sieve{Period: period, Window: period, Long: shortest}
	}
	for len(l.waits.Kept) > l.limit*3/4 {
		long := 0
		for _, w := range l.waits.Kept {
			if s.explains(w) {
				long++
			}
		}
		switch {
		case long > l.limit/4:
			s.Long *= 2
		case l.ended/s.Period > windows || s.Window == shortest:
			s.Period *= 2
		default:
			s.Window /= 2
		}
		l.waits.Kept = slices.DeleteFunc(l.waits.Kept, func(w Wait) bool { return !s.keeps(w) })
	}
}
