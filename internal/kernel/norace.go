//go:build !race && (amd64 || arm64)

package kernel

import "unsafe"

func noteAccess(_, _ unsafe.Pointer, _, _ int) {}
