//go:build race

package ranktest

// Race reports whether the race detector is on.
const Race = true
