//go:build race

package shm

// fetchesAhead is off under the race detector, which cannot tell that what is
// read ahead from a slot that is being written is never used.
const fetchesAhead = false
