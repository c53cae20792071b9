package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/tutti/tutti/internal/launch/control"
)

// watch notices the death of the processes at the other ends of this rank's
// control links, and ends the job when it has failed.
//
// Under tutti run the one link leads to the launcher, which does the rest. Under
// MPI the leader of a circle has a link to each of its other ranks.
type watch struct {
	rank int
	lost chan error    // has room for a death and a shutdown
	gone chan struct{} // closed at the first death

	// patience ends when it is no use waiting for the other ranks.
	patience     context.Context
	losePatience context.CancelCauseFunc
	mustered     chan control.Verdict

	mu      sync.Mutex
	links   map[int]*control.Link // by the rank at the other end
	seesAll bool                  // every rank is in this one's circle
	alone   bool                  // there are other ranks, and none of them is
	roster  control.Roster
	running chan struct{} // closed when the Run ends; nil between Runs
	closed  bool

	grace   time.Duration
	failure error
	verdict control.Verdict // on the latest Run
	saving  bool            // the rank's function has not returned
	overdue bool            // the grace is over
	waiting bool            // it has, and the rank waits for the others

	returned map[int]control.Verdict // the leader's count for a muster
	expected int

	guard io.Writer // nil unless one awaits its verdict
}

func newWatch(rank int, grace time.Duration) *watch {
	w := &watch{
		rank: rank, grace: grace, lost: make(chan error, 2), gone: make(chan struct{}), mustered: make(chan control.Verdict, 1),
		links: map[int]*control.Link{}, returned: map[int]control.Verdict{},
	}
	w.patience, w.losePatience = context.WithCancelCause(context.Background())
	return w
}

// welcome follows a new link, whose first message it sends.
func (w *watch) welcome(rank int, link *control.Link, m control.Message) {
	w.follow(rank, link)
	link.Send(m)
}

// follow listens to the link to rank until that closes.
func (w *watch) follow(rank int, link *control.Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.links[rank] = link
	go func() {
		defer link.Close()
		for {
			m, err := link.Receive()
			if err != nil {
				break
			}
			control.CloseFiles(m.Files)
			w.hear(rank, m)
		}
		if rank != launcherRank {
			awaitReaping(link.Peer())
		}
		w.leave(rank)
	}()
}

func (w *watch) hear(rank int, m control.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch m.Kind {
	case control.Lost:
		w.lose(m.Rank, m.Text, false)
	case control.Leaving: // which tutti run sends once
		w.lost <- &LostError{Rank: m.Rank, Reason: m.Text, Shutdown: true}
	case control.Returned:
		w.count(rank, m.Verdict)
	case control.Mustered:
		w.mustered <- m.Verdict
	default:
		w.roster.Note(rank, m.Kind)
		w.checkRoster()
	}
}

func (w *watch) leave(rank int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.links, rank)
	switch {
	case w.closed:
	case rank == launcherRank:
		w.lose(rank, "the launcher is gone", true)
		if w.overdue {
			go abort()
		}
	default:
		w.roster.Leave(rank)
		w.checkRoster()
	}
}

// begin returns an error if the job has failed already.
func (w *watch) begin(grace time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.grace = grace
	w.roster.Note(w.rank, control.Begun)
	if w.checkRoster(); w.failure != nil {
		return fmt.Errorf("the job has failed: %w", w.failure)
	}
	if w.alone && origin.Launcher == OpenMPI {
		w.guard = startLoneGuard(w.rank)
	} else {
		w.guard = startHydraGuard(w.rank)
	}
	w.tell(control.Message{Kind: control.Begun, Grace: grace})
	w.running, w.saving = make(chan struct{}), true
	if origin.Launcher != None && origin.Launcher != Tutti {
		go w.watchParent(os.Getppid(), w.running)
	}
	return nil
}

func (w *watch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.verdict.Outcome == control.Well {
		w.tell(control.Message{Kind: control.Ended})
	} else {
		w.tell(control.Message{Kind: control.Withdrawn})
	}
	w.dismissGuard()
	close(w.running)
}

// close ends the watch for good.
func (w *watch) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	for _, link := range w.links {
		link.Close()
	}
}

// watchParent notices when an MPI launcher's daemon dies and leaves its ranks.
func (w *watch) watchParent(parent int, running <-chan struct{}) {
	for os.Getppid() == parent {
		select {
		case <-running:
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
	w.leave(launcherRank)
}

// witness acts on a death that was found by other means than a link.
func (w *watch) witness(death *LostError) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lose(death.Rank, death.Reason, true)
}

// note records how the Run has ended on this rank, unless the job has failed.
func (w *watch) note(verdict control.Verdict) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == nil {
		w.verdict = verdict
	}
}

func (w *watch) send(m control.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tell(m)
}

// The methods below are called with mu held.

// tell sends m on every link.
func (w *watch) tell(m control.Message) {
	for _, link := range w.links {
		link.Send(m)
	}
}

func (w *watch) instructGuard(verdict string) {
	if w.guard != nil {
		fmt.Fprintln(w.guard, verdict)
	}
}

func (w *watch) dismissGuard() {
	w.instructGuard("well")
	w.guard = nil
}

func (w *watch) anyGone() bool {
	select {
	case <-w.gone:
		return true
	default:
		return false
	}
}

func (w *watch) checkRoster() {
	if rank, when, ok := w.roster.Missing(); ok {
		w.lose(rank, fmt.Sprintf("rank %d exited or was killed %s", rank, when), true)
	}
}

// lose acts on a death. A witness is a rank that saw it rather than heard of it.
func (w *watch) lose(rank int, reason string, witness bool) {
	if w.anyGone() {
		return
	}
	close(w.gone)
	err := &LostError{Rank: rank, Reason: reason}
	w.doom(rank, err, witness)
	if witness {
		w.tell(control.Message{Kind: control.Lost, Rank: rank, Text: reason})
	}
	// With ranks elsewhere, this one stays, since it may be the only one to tell them.
	if w.seesAll || rank == launcherRank {
		w.losePatience(err)
	}
	w.lost <- err
}
