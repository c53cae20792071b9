package launch

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tutti/tutti/internal/launch/control"
	"github.com/tutti/tutti/internal/mpi"
)

// This file is what a watch does once the job has failed.

func (w *watch) fail(culprit int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == nil && origin.Launcher == Tutti {
		w.tell(control.Message{Kind: control.Failed, Rank: culprit, Text: err.Error()})
	}
	w.doom(culprit, errors.New(control.Blame(culprit, err.Error())), culprit == w.rank && origin.Launcher != Tutti)
}

// convict acts on a failure that all ranks have agreed on, whomever this one had blamed.
func (w *watch) convict(failure *LostError) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doom(failure.Rank, failure, failure.Rank == w.rank)
	w.blame(failure.Rank)
}

func (w *watch) failed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure != nil
}

// yieldToCulprit keeps the launcher from seeing this process end before the failed
// rank's, since it takes the job's status from the first.
func (w *watch) yieldToCulprit() {
	w.mu.Lock()
	if w.failure == nil || w.verdict.Culprit == w.rank || w.anyGone() {
		w.mu.Unlock()
		return
	}
	if origin.Launcher == Hydra && holdLifelines(w.grace) {
		w.dismissGuard()
	}
	w.mu.Unlock()
	if origin.Launcher != Hydra && origin.Launcher != Slurm {
		<-w.gone
	}
}

// doom records the first failure, prints it if asked to, and starts the grace. It is
// called with mu held.
func (w *watch) doom(culprit int, err error, report bool) {
	if w.failure != nil {
		return
	}
	w.failure = err
	if report {
		fmt.Fprintln(os.Stderr, "tutti:", err)
		if w.guard == nil {
			w.guard = startHydraGuard(w.rank) // in case the program drops Run's error
		}
	}
	w.blame(culprit)
	time.AfterFunc(w.grace, w.endGrace)
}

// blame is called with mu held.
func (w *watch) blame(culprit int) {
	w.verdict = control.Verdict{Outcome: control.Failure, Culprit: culprit}
	if culprit == w.rank {
		w.instructGuard("failed")
	} else {
		w.instructGuard("bystander")
	}
}

// endGrace ends the process and the job. But a failed rank that has only been waiting
// for the others is to end the job itself, with its own status, and has another grace
// for that.
func (w *watch) endGrace() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.overdue = true; origin.Launcher == Tutti && w.links[launcherRank] != nil {
		return // the launcher does it
	}
	mpirun := origin.Launcher != Tutti && origin.Launcher != Slurm
	if w.saving {
		fmt.Fprintf(os.Stderr, "tutti: rank %d is still in Run after the grace of %v, which TUTTI_GRACE sets\n", w.rank, w.grace)
	}
	w.losePatience(w.failure)
	if mpirun && !w.anyGone() && (w.waiting || w.verdict.Culprit != w.rank) {
		time.AfterFunc(w.grace, abort)
	} else {
		go abort()
	}
}

func abort() {
	if lib := mpi.Active(); lib != nil {
		// MPI_Abort reaches other hosts under every launcher, but may hang.
		time.AfterFunc(time.Second, func() { os.Exit(1) })
		lib.Abort(1)
	}
	os.Exit(1)
}
