//go:build !amd64

package kernel

import "unsafe"

// Copy copies n bytes between disjoint runs, through the cache.
func Copy(dst, src unsafe.Pointer, n int) { move(dst, src, n) }

// Stream is [Copy] for a destination that will not be read soon.
func Stream(dst, src unsafe.Pointer, n int) { move(dst, src, n) }

// Claim is a hint that a cache line will be written soon.
func Claim(unsafe.Pointer) {}

// Fence orders the stores of [Stream] before all later ones.
func Fence() {}

// Refill copies src to dst, and next to src, all disjoint.
func Refill(dst, src, next unsafe.Pointer, n int, _ bool) { refill(dst, src, next, n) }
