package machine

import (
	"math/bits"
	"time"
)

// Link is what lies between hosts, described by the bytes that a core could copy during
// one of its latencies. It is a power of two, so that jobs mostly find the same.
type Link int

const (
	// UsualLink is a fast fabric's.
	UsualLink   Link = 32 << 10
	fastestLink Link = 8 << 10
	slowestLink Link = 256 << 10

	copiedPerNanosecond = 16
)

// LinkOf returns the link that has the given latency.
func LinkOf(latency time.Duration) Link {
	return min(max(1<<bits.Len64(uint64(latency.Nanoseconds()*copiedPerNanosecond)), fastestLink), slowestLink)
}

// slow reports whether a latency is many times what the software at both ends takes.
func (l Link) slow() bool { return l > 64<<10 }

// DirectFrom returns the size from which two copies cost more than asking the receiver for a place.
func (l Link) DirectFrom() int {
	if l.slow() {
		return 2 * int(l)
	}
	return 64 << 10
}

// Short returns the size up to which a message costs its latency more than its bytes.
func (l Link) Short() int { return min(2*int(l), 64<<10) }

// OneRound returns the size up to which two hosts do better to exchange and combine a whole
// vector than a half each, in two rounds.
func (l Link) OneRound() int {
	if l.slow() {
		return 4 * int(l)
	}
	return 128 << 10
}

// Chunk returns how much of a message is combined at a time: enough to hide a few latencies,
// and little enough to stay cached.
func (Link) Chunk() int { return 512 << 10 }
