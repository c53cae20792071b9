//go:build race

package shm

// fetchesAhead is off under the race detector, which cannot tell that what fetchAhead
// reads from a slot that is being written is never used.
const fetchesAhead = false
