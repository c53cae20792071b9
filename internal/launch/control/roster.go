package control

import (
	"fmt"
	"strings"
)

// Roster decides whether a process that has gone fails its job: it does if it
// has not finished a Run that some rank has begun. The zero value is ready.
type Roster struct {
	runs         int // the most Runs that any rank has begun
	begun, ended map[int]int
	left         []int // in the order of leaving
}

// Note records a Hello, Begun, Ended or Withdrawn message from rank, and ignores other kinds.
func (r *Roster) Note(rank int, kind Kind) {
	if r.begun == nil {
		r.begun, r.ended = map[int]int{}, map[int]int{}
	}
	switch kind {
	case Hello:
		r.runs = max(r.runs, 1)
	case Begun:
		r.begun[rank]++
		r.runs = max(r.runs, r.begun[rank])
	case Ended, Withdrawn:
		r.ended[rank]++
	}
}

// Leave records that rank has gone.
func (r *Roster) Leave(rank int) { r.left = append(r.left, rank) }

// Missing returns the first rank that has gone and is needed, and words that say
// when it went.
func (r *Roster) Missing() (rank int, when string, ok bool) {
	for _, rank := range r.left {
		switch {
		case r.ended[rank] < r.begun[rank]:
			return rank, "in the middle of Run", true
		case r.ended[rank] < r.runs:
			return rank, "without joining the Run that other ranks started", true
		}
	}
	return 0, "", false
}

// Blame returns a sentence that says why a job failed, given its first failure,
// which may name the rank already.
func Blame(rank int, failure string) string {
	failure = strings.TrimPrefix(strings.TrimPrefix(failure, "tutti: "), "Run: ")
	if name := fmt.Sprintf("rank %d", rank); !strings.HasPrefix(failure, name+" ") && !strings.HasPrefix(failure, name+":") {
		return name + " failed: " + failure
	}
	return failure
}
