//go:build !race

package kernel

import "unsafe"

func noteAccess(_, _ unsafe.Pointer, _, _ int) {}
