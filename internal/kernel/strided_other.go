//go:build !amd64 || race

package kernel

import "unsafe"

// Gather declines: there is no such kernel here, or the race detector must see each element.
func Gather(_, _ unsafe.Pointer, _, _, _ int) bool { return false }

// Scatter declines, like [Gather].
func Scatter(_, _ unsafe.Pointer, _, _, _ int) bool { return false }
