// Package launch connects a process to the job that its launcher started, and
// ends that job when a rank fails.
package launch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"time"

	"github.com/tutti/tutti/internal/launch/control"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/transport"
	mpitransport "github.com/tutti/tutti/internal/transport/mpi"
)

// Config is what a rank brings to its job.
type Config struct {
	// Protocol is the version of the frames. Ranks that differ refuse each other.
	Protocol uint32
	// Log receives the launcher and library found, at debug level. It may be nil.
	Log *slog.Logger
	// Adopt is the handle of one of the program's own MPI communicators, or nil.
	// Its ranks then form the job, which serves one Run.
	Adopt *uintptr
	// Grace is how long the process has to end if the ranks cannot form a job.
	Grace time.Duration
}

// Job is one process's view of its job.
type Job struct {
	Rank, Size int
	// Hosts numbers each rank's host, from 0 in order of first appearance. Ranks
	// of one host share Memory.
	Hosts []int
	// Machines likewise says which ranks share a kernel, and so its cores.
	Machines []int
	// Memory is an empty file common to this host's ranks, or nil if this rank is
	// alone on its host.
	Memory *os.File

	comm    *mpi.Comm // nil if the job has no MPI
	adopted bool
	remote  transport.Transport // of the latest Run, or nil
	watch   *watch

	inSuite bool
}

// Launched reports whether a launcher started this process or the program has
// MPI running.
func Launched() bool {
	if origin.Launcher != None {
		return true
	}
	lib := mpi.Linked()
	return lib != nil && lib.Initialized() && !lib.Finalized()
}

// Join connects this process to its job, or returns nil, nil if it has none.
// All ranks call it, on a goroutine that has locked its thread: once, or for each
// Run if the job serves only one. If the ranks cannot form a job, Join sees to
// it that the launcher's job ends.
func Join(ctx context.Context, cfg Config) (*Job, error) {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	card := control.NewCard(cfg.Protocol)
	if cfg.Adopt != nil {
		if lib := mpi.Linked(); lib == nil || !lib.Initialized() || lib.Finalized() {
			return nil, errors.New("a communicator can be adopted only while the program has MPI initialised")
		}
	}
	j := &Job{Rank: origin.Rank, Size: origin.Size, adopted: cfg.Adopt != nil, watch: newWatch(origin.Rank, cfg.Grace)}
	var err error
	switch {
	case j.adopted:
		err = j.joinMPI(ctx, cfg, card)
	case !Launched():
		return nil, card.Check()
	case origin.Launcher == Tutti:
		err = j.joinTutti(ctx, card)
	case origin.Launcher == Slurm && origin.Size == 1 && !origin.pmi && !origin.pmix:
		j.Hosts, j.Machines, err = []int{0}, []int{0}, card.Check()
	default:
		err = j.joinMPI(ctx, cfg, card)
	}
	if err != nil {
		return nil, err
	}
	cfg.Log.Debug("joined the job", "launcher", string(origin.Launcher), "rank", j.Rank, "size", j.Size, "host", j.Hosts[j.Rank])
	return j, nil
}

// joinTutti needs no Fail: tutti run knows of every refusal.
func (j *Job) joinTutti(ctx context.Context, card control.Card) error {
	link, memory, err := control.Dial(ctx, os.Getenv(control.EnvJob), j.Rank, card)
	if err != nil {
		return fmt.Errorf("joining the job of tutti run: %w", err)
	}
	j.Hosts, j.Machines, j.Memory = make([]int, j.Size), make([]int, j.Size), memory
	j.watch.follow(launcherRank, link)
	return nil
}

// Begin starts a Run, on a goroutine that has locked its thread. It returns the
// transport to the ranks of other hosts, which it addresses by world rank, or
// nil if there is one host. If the job fails, its ranks have grace to end.
func (j *Job) Begin(grace time.Duration) (transport.Transport, error) {
	remote := false
	for _, host := range j.Hosts {
		remote = remote || host != 0
	}
	if remote && j.comm.Library.Finalized() {
		return nil, errors.New("MPI has been finalised, and this job needs it between its hosts: " +
			"do all the work in one Run, or have the program initialise MPI itself")
	}
	if err := j.watch.begin(grace); err != nil || !remote {
		return nil, err
	}
	if _, chosen := os.LookupEnv("GOMAXPROCS"); !chosen && runtime.GOMAXPROCS(0) == 1 {
		// With no processor to spare, Go takes the only one away from each MPI call
		// of over 20 µs, at the cost of two context switches.
		runtime.GOMAXPROCS(2)
	}
	t, err := mpitransport.New(j.comm)
	if err != nil {
		j.Fail(j.Rank, err)
		return nil, err
	}
	j.remote = t
	return t, nil
}

// ServesOneRun reports whether the next Run needs another Join.
func (j *Job) ServesOneRun() bool { return j.adopted || j.inSuite }

// End ends a Run that went well on all ranks, after its transport was closed.
// It finalises MPI if Join initialised it, unless more tests may follow.
func (j *Job) End() error {
	j.watch.end()
	switch {
	case j.comm == nil:
		return nil
	case j.ServesOneRun():
		if j.inSuite {
			defer suite.rest()
		}
		j.watch.close()
		if j.Memory != nil {
			j.Memory.Close()
		}
		return j.comm.Free()
	}
	return j.comm.Library.Finalize()
}

// Fail ends the job because world rank culprit failed with err. It returns at
// once, and the process has its grace to unwind. Only the first call counts.
func (j *Job) Fail(culprit int, err error) { j.watch.fail(culprit, err) }

// FailRun is Fail for the early end of a Run, which a suite of tests outlives, and
// which is no failure of the job's if the program has asked for a shutdown. It is
// called at most once in a Run.
func (j *Job) FailRun(culprit int, err error, shutdown bool) {
	switch {
	case shutdown:
		j.watch.note(control.Verdict{Outcome: control.Shutdown, Culprit: culprit})
	case j.inSuite:
		j.watch.note(control.Verdict{Outcome: control.Failure, Culprit: culprit})
	default:
		j.Fail(culprit, err)
	}
}

// Spread follows FailRun on a rank that has told its peers in a frame. It has tutti run
// tell them too, since without a muster that frame may never find room.
func (j *Job) Spread(culprit int, err error, shutdown bool) {
	news := control.Message{Kind: control.Lost, Rank: culprit, Text: control.Blame(culprit, err.Error())}
	if shutdown {
		news.Kind = control.Leaving
	}
	if origin.Launcher == Tutti {
		j.watch.send(news)
	}
}

// Recover ends a Run after FailRun and Muster, and reports whether the job has survived,
// as it does a shutdown, or any failure in a suite of tests, unless a process has died.
// Unless the transport has been closed, Recover then closes it.
func (j *Job) Recover(closed bool) bool {
	if j.watch.failed() {
		return false
	}
	var err error
	if j.remote != nil && !closed {
		err = j.remote.Close()
	}
	if err == nil {
		err = j.End()
	}
	if err != nil {
		j.Fail(j.Rank, err)
	}
	return err == nil
}

// YieldToCulprit is the last step of a Run whose job has failed. It sees to it that
// mpirun takes the job's status from the failed rank, and to that end may wait for
// that rank to exit. A program that uses MPI itself is not held up.
func (j *Job) YieldToCulprit() {
	if j.comm != nil && j.comm.Library.Owned() {
		j.watch.yieldToCulprit()
	}
}

// Lost yields a *LostError if the launcher dies, or a rank of this machine that a
// Run needs. The job is then being ended. Under tutti run it also yields one if the
// Run has ended early on another rank.
func (j *Job) Lost() <-chan error { return j.watch.lost }

// LostError reports that a rank, or the launcher, is gone.
type LostError struct {
	// Rank is the world rank that is gone, or -1 for the launcher.
	Rank int
	// Reason is a sentence that names it.
	Reason string
	// Shutdown says that it left because the program had ended its context.
	Shutdown bool
}

func (e *LostError) Error() string { return e.Reason }

const launcherRank = -1
