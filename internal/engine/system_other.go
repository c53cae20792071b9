//go:build !linux

package engine

import "runtime"

func yieldCore() { runtime.Gosched() }

func usableCores() coreSet { return firstCores() }
