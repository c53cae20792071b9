//go:build !linux

package machine

import "runtime"

// YieldCore lets another goroutine have the core.
func YieldCore() { runtime.Gosched() }

func usableCores() coreSet { return firstCores() }

// memorySize is that of a laptop.
func memorySize() int { return 16 << 30 }
