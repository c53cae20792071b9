package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/tutti/tutti/internal/launch/control"
	"github.com/tutti/tutti/internal/mpi"
)

// watch notices the death of the processes at the other ends of this rank's
// control links, and ends the job when it has failed.
//
// Under tutti run the one link leads to the launcher, which does the rest. Under
// MPI the leader of a circle has a link to each of its other ranks.
type watch struct {
	rank int
	lost chan error // has room for a death and a verdict

	mu      sync.Mutex
	links   map[int]*control.Link // by the rank at the other end
	roster  control.Roster
	running chan struct{} // closed when the Run ends; nil between Runs
	failure error
	gone    bool // lost has yielded
	closed  bool

	guard io.Writer // nil unless one awaits its verdict
}

func newWatch(rank int) *watch {
	return &watch{rank: rank, lost: make(chan error, 2), links: map[int]*control.Link{}}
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
	if m.Kind == control.Lost {
		w.lose(m.Rank, m.Text, false)
		return
	}
	w.roster.Note(rank, m.Kind)
	w.checkRoster()
}

func (w *watch) leave(rank int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.links, rank)
	switch {
	case w.closed:
	case rank == launcherRank:
		w.lose(rank, "the launcher is gone", true)
	default:
		w.roster.Leave(rank)
		w.checkRoster()
	}
}

// begin returns an error if the job has failed already.
func (w *watch) begin() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.roster.Note(w.rank, control.Begun)
	if w.checkRoster(); w.failure != nil {
		return fmt.Errorf("the job has failed: %w", w.failure)
	}
	w.guard = startGuard(w.rank)
	w.tell(control.Message{Kind: control.Begun})
	w.running = make(chan struct{})
	if origin.Launcher != None && origin.Launcher != Tutti {
		go w.watchParent(os.Getppid(), w.running)
	}
	return nil
}

func (w *watch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tell(control.Message{Kind: control.Ended})
	w.instructGuard("well")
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

func (w *watch) fail(culprit int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == nil && origin.Launcher == Tutti {
		w.tell(control.Message{Kind: control.Failed, Rank: culprit, Text: err.Error()})
	}
	w.doom(culprit, errors.New(control.Blame(culprit, err.Error())), culprit == w.rank && origin.Launcher != Tutti)
}

func (w *watch) failed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure != nil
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
		w.guard = nil
	}
}

func (w *watch) checkRoster() {
	if rank, when, ok := w.roster.Missing(); ok {
		w.lose(rank, fmt.Sprintf("rank %d exited or was killed %s", rank, when), true)
	}
}

// lose acts on a death. A witness is a rank that saw it rather than heard of it.
func (w *watch) lose(rank int, reason string, witness bool) {
	if w.gone {
		return
	}
	w.gone = true
	err := &LostError{Rank: rank, Reason: reason}
	w.doom(rank, err, witness)
	if witness {
		w.tell(control.Message{Kind: control.Lost, Rank: rank, Text: reason})
	}
	w.lost <- err
}

// doom records the first failure, prints it if asked to, and ends the process
// and the job once the ranks have had time to unwind.
func (w *watch) doom(culprit int, err error, report bool) {
	if w.failure != nil {
		return
	}
	w.failure = err
	if report {
		fmt.Fprintln(os.Stderr, "tutti:", err)
		if w.guard == nil {
			w.guard = startGuard(w.rank) // in case the program drops Run's error
		}
	}
	if culprit == w.rank {
		w.instructGuard("failed")
	} else {
		w.instructGuard("bystander")
	}
	time.AfterFunc(control.Grace, func() {
		if lib := mpi.Active(); lib != nil {
			// MPI_Abort reaches other hosts under every launcher, but may hang.
			time.AfterFunc(time.Second, func() { os.Exit(1) })
			lib.Abort(1)
		}
		os.Exit(1)
	})
}
