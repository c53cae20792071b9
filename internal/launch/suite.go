package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/tutti/tutti/internal/mpi"
)

// testSuite keeps MPI running from the first Run of a test binary until its last
// test is over. Each Run is then a job of its own, so a failed one leaves nothing
// for the next, and the tests decide the exit status.
type testSuite struct {
	mu   sync.Mutex
	comm *mpi.Comm // for roll calls; nil unless every rank is in a suite
	busy bool      // a job has been joined and has not ended in order
	over bool

	grace time.Duration
}

var suite testSuite

// The answers to a roll call.
const anotherRun, noMoreRuns byte = 0, 1

// offer reports whether this process can be part of a suite. It is called once.
func (s *testSuite) offer(cfg Config) bool {
	s.grace = cfg.Grace
	err := afterLastTest(s.finish)
	if err != nil {
		cfg.Log.Warn("cannot keep MPI running between tests, so the first Run finalises it", "error", err)
	}
	return err == nil
}

// open starts the suite in its first job. It is collective.
func (s *testSuite) open(first *mpi.Comm) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	comm, err := first.Library.Dup(first.Handle)
	s.comm, s.busy = comm, true
	return err
}

// resume reports whether a suite is open, and if so waits until all ranks want
// another job.
func (s *testSuite) resume() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.comm == nil:
		return false, nil
	case s.over:
		return true, errors.New("MPI was finalised after the last test, so no Run can follow testing.M.Run")
	case s.busy:
		return true, errors.New("the job has failed in an earlier Run")
	}
	s.busy = true
	return true, s.rollCall(anotherRun)
}

// rest follows a job that has left nothing in MPI.
func (s *testSuite) rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy = false
}

// finish finalises MPI, unless that would wait for ranks that are in a Run.
func (s *testSuite) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.over = true
	if s.comm == nil || s.busy {
		return
	}
	if s.rollCall(noMoreRuns) != nil {
		return
	}
	if err := s.comm.Library.Finalize(); err != nil {
		fmt.Fprintln(os.Stderr, "tutti:", err) // the launcher fails a rank that has not finalised
	}
}

// rollCall ends the whole job unless all ranks give the same answer.
func (s *testSuite) rollCall(answer byte) error {
	answers, err := s.comm.Allgather(context.Background(), []byte{answer})
	runs, left := bytes.IndexByte(answers, anotherRun), bytes.IndexByte(answers, noMoreRuns)
	if runs >= 0 && left >= 0 {
		err = fmt.Errorf("rank %d finished its tests without joining the Run that rank %d started", left, runs)
	}
	if err != nil {
		newWatch(s.comm.Rank, s.grace).witness(&LostError{Rank: left, Reason: err.Error()})
	}
	return err
}
