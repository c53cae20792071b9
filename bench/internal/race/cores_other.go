//go:build !linux

package race

import "runtime"

func yieldCore() { runtime.Gosched() }

// Cores returns the set of cores that this rank may run on, one bit each.
func Cores() CoreSet { return firstCores() }
