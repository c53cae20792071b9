package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	cacheLine = 64
	// Below this many bytes, starting REP MOVSB costs more than it saves.
	longCopy = 2048
)

// Copy copies n bytes between disjoint runs, through the cache. REP MOVSB writes
// whole lines without first fetching them from the core that last held them.
func Copy(dst, src unsafe.Pointer, n int) {
	// Some processors move byte by byte when dst is just past src within a page.
	const page = 4096
	gap := (uintptr(dst) - uintptr(src)) % page
	if n < longCopy || !cpu.X86.HasERMS || (0 < gap && gap < cacheLine/2) {
		move(dst, src, n)
		return
	}
	noteAccess(dst, src, n, n)
	repMove(dst, src, n)
}

// wholeLines returns the part of n bytes at dst that fills cache lines.
func wholeLines(dst unsafe.Pointer, n int) (begin, end int) {
	begin = int(-uintptr(dst) % cacheLine)
	return begin, begin + (n-begin)&^(cacheLine-1)
}

// Stream is [Copy] for a destination that will not be read soon: its stores bypass
// the cache. Other cores may not see them until [Fence].
func Stream(dst, src unsafe.Pointer, n int) {
	if n < 4*cacheLine || best == portable {
		move(dst, src, n)
		return
	}
	begin, end := wholeLines(dst, n)
	noteAccess(dst, src, n, n)
	if begin > 0 {
		move(dst, src, begin)
	}
	streamLines(unsafe.Add(dst, begin), unsafe.Add(src, begin), end-begin)
	if end < n {
		move(unsafe.Add(dst, end), unsafe.Add(src, end), n-end)
	}
}

// Fence orders the stores of [Stream] before all later ones.
func Fence() { storeFence() }

// Refill copies src to dst, and next to src, all disjoint. In one pass, the second
// copy hides behind the wait for src's lines. If stream is set, dst is written as
// by [Stream].
func Refill(dst, src, next unsafe.Pointer, n int, stream bool) {
	if n < 4*cacheLine || best == portable {
		refill(dst, src, next, n)
		return
	}
	begin, end := wholeLines(dst, n)
	noteAccess(dst, next, n, n)
	noteAccess(src, src, n, n)
	refill(dst, src, next, begin)
	lines := refillLines
	if stream {
		lines = refillStreaming
	}
	lines(unsafe.Add(dst, begin), unsafe.Add(src, begin), unsafe.Add(next, begin), end-begin)
	if end < n {
		refill(unsafe.Add(dst, end), unsafe.Add(src, end), unsafe.Add(next, end), n-end)
	}
}

// Claim starts to fetch a cache line for writing, and does not wait for it.
func Claim(line unsafe.Pointer) { prefetchForWrite(line) }
