// Package launch connects a process to the job that its launcher started.
package launch

import (
	"context"
	"log/slog"
	"os"

	"github.com/tutti/tutti/internal/transport"
)

// Config is what a rank brings to its job.
type Config struct {
	// Protocol is the version of the frames. Ranks that differ refuse each other.
	Protocol uint32
	// Log receives the libraries loaded, at debug level. It may be nil.
	Log *slog.Logger
	// Adopt is the handle of one of the program's own MPI communicators, or nil.
	Adopt *uintptr
}

// Job is one process's view of its job.
type Job struct {
	Rank, Size int
	Hosts      []int
	Machines   []int
	Memory     *os.File
}

// LostError reports that a rank, or the launcher, is gone.
type LostError struct {
	// Rank is the world rank that is gone, or -1 for the launcher.
	Rank int
	// Reason is a sentence that names it.
	Reason string
}

func (e *LostError) Error() string { return e.Reason }

// Launched reports whether a launcher started this process.
func Launched() bool { return false }

// Join connects this process to its job; nil, nil without a launcher.
func Join(context.Context, Config) (*Job, error) { return nil, nil }

// Begin starts a Run.
func (j *Job) Begin(context.Context) (transport.Transport, error) { return nil, nil }

// End ends a Run that went well on all ranks.
func (j *Job) End() error { return nil }

// Fail ends the job because world rank culprit failed with err.
func (j *Job) Fail(culprit int, err error) { _, _ = culprit, err }

// Lost yields a *LostError.
func (j *Job) Lost() <-chan error { return nil }
