package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	cacheLine = 64
	// Below this many bytes, starting REP MOVSB or fencing costs more than it saves.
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

// Stream is [Copy] for a destination that will not be read soon: its stores bypass
// the cache. They are fenced, so a later store publishes them as usual.
func Stream(dst, src unsafe.Pointer, n int) {
	if n < longCopy || best == portable {
		move(dst, src, n)
		return
	}
	head := int(-uintptr(dst) % cacheLine)
	end := head + (n-head)&^(cacheLine-1)
	noteAccess(dst, src, n, n)
	move(dst, src, head)
	streamLines(unsafe.Add(dst, head), unsafe.Add(src, head), end-head)
	if end < n {
		move(unsafe.Add(dst, end), unsafe.Add(src, end), n-end)
	}
}

// Claim starts to fetch a cache line for writing, and does not wait for it.
func Claim(line unsafe.Pointer) { prefetchForWrite(line) }
