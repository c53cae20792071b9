package spawn

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/launch/control"
)

// noRank stands for the launcher, or for a failure that is no one rank's.
const noRank = -1

// supervisor holds the state of a job. Other goroutines post functions to it,
// so that only the goroutine in supervise touches it.
type supervisor struct {
	out    *output
	events chan func()
	done   chan struct{}

	ranks   []*process
	running int // ranks that have not exited
	joined  int
	roster  control.Roster

	grace   time.Duration // for ranks that have not said theirs
	leaving bool          // a rank has begun a shutdown
	dying   bool          // the grace has begun

	failure     string // the first, or ""
	culprit     int
	refusal     string    // why no Run can go on, once a rank is gone or the ranks disagree
	killed      bool      // the launcher has killed what was left
	interrupted time.Time // when, or zero
}

// process is one rank.
type process struct {
	pid       int           // and the number of its process group; 0 once that is empty
	link      *control.Link // nil before it says hello and after the link has closed
	card      *control.Card // nil before it says hello
	exit      *syscall.WaitStatus
	status    int            // as a shell would report exit; 0 if the launcher killed it
	grace     *time.Duration // of its latest Run
	withdrawn bool           // that Run ended in a shutdown
	left      bool
	suspended bool // the launcher has passed on a SIGTSTP, which has not stopped it yet
}

func newSupervisor(out *output, grace time.Duration) *supervisor {
	return &supervisor{out: out, grace: grace, events: make(chan func()), done: make(chan struct{})}
}

func (s *supervisor) post(event func()) {
	select {
	case s.events <- event:
	case <-s.done:
	}
}

func (s *supervisor) after(delay time.Duration, event func()) {
	time.AfterFunc(delay, func() { s.post(event) })
}

// adopt adds the next rank, which has started.
func (s *supervisor) adopt(cmd *exec.Cmd) {
	rank, pid := len(s.ranks), cmd.Process.Pid
	s.ranks = append(s.ranks, &process{pid: pid})
	s.running++
	_ = cmd.Process.Release() // it holds a descriptor, which waiting by pid does not need
	go s.await(rank, pid)
}

// await reports a rank's stops, and then its exit.
func (s *supervisor) await(rank, pid int) {
	for {
		var status syscall.WaitStatus
		switch _, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case status.Stopped():
			s.post(func() { s.stopped(rank, status.StopSignal()) })
		default:
			s.post(func() { s.exited(rank, status) })
			return
		}
	}
}

// supervise returns the job's status once every rank has exited and has been
// heard to the end.
func (s *supervisor) supervise(signals <-chan os.Signal) int {
	defer close(s.done)
	for s.running > 0 {
		select {
		case event := <-s.events:
			event()
		case sig := <-signals:
			s.forward(sig.(syscall.Signal))
		}
	}
	switch {
	case s.failure == "":
		return 0
	case s.culprit >= 0 && s.culprit < len(s.ranks) && s.ranks[s.culprit].status != 0:
		return s.ranks[s.culprit].status
	}
	return 1
}

// greet follows the link of a process that has said hello.
func (s *supervisor) greet(link *control.Link, hello control.Message) {
	defer link.Close()
	rank, accepted := hello.Rank, make(chan bool, 1)
	s.post(func() { accepted <- s.join(link, hello) })
	select {
	case ok := <-accepted:
		if !ok {
			return
		}
	case <-s.done:
		return
	}
	for {
		m, err := link.Receive()
		if err != nil {
			s.post(func() { s.disconnected(rank) })
			return
		}
		control.CloseFiles(m.Files)
		s.post(func() { s.hear(rank, m) })
	}
}

func (s *supervisor) join(link *control.Link, hello control.Message) bool {
	rank, refusal := hello.Rank, s.refusal
	if rank < 0 || rank >= len(s.ranks) {
		refusal = fmt.Sprintf("a job of %d ranks has no rank %d", len(s.ranks), rank)
	} else if p := s.ranks[rank]; p.card != nil || p.exit != nil {
		refusal = fmt.Sprintf("rank %d has joined or exited already: a job runs one program", rank)
	}
	if refusal != "" {
		link.Send(control.Message{Kind: control.Refused, Text: refusal})
		return false
	}
	s.ranks[rank].link, s.ranks[rank].card = link, &hello.Card
	s.joined++
	s.hear(rank, hello)
	if s.joined == len(s.ranks) && s.refusal == "" {
		if err := s.welcome(); err != nil {
			s.refuse(noRank, err.Error())
		}
	}
	return true
}

// welcome hands out the shared memory, if the ranks agree.
func (s *supervisor) welcome() error {
	cards := make([]control.Card, len(s.ranks))
	for rank, p := range s.ranks {
		cards[rank] = *p.card
	}
	if err := control.AgreeWithoutMPI(cards); err != nil {
		return err
	}
	m := control.Message{Kind: control.Welcome}
	if len(s.ranks) > 1 {
		memory, err := control.NewMemory()
		if err != nil {
			return err
		}
		defer memory.Close()
		m.Files = []*os.File{memory}
	}
	s.tell(m)
	return nil
}

func (s *supervisor) tell(m control.Message) {
	for _, p := range s.ranks {
		if p.link != nil {
			p.link.Send(m)
		}
	}
}

func (s *supervisor) hear(rank int, m control.Message) {
	switch p := s.ranks[rank]; m.Kind {
	case control.Begun:
		p.grace = &m.Grace
	case control.Failed:
		s.fail(m.Rank, control.Blame(m.Rank, m.Text))
	case control.Lost:
		s.refuse(m.Rank, m.Text)
	case control.Leaving:
		if !s.leaving {
			s.leaving = true
			s.tell(m)
		}
	case control.Withdrawn:
		p.withdrawn = true
	}
	s.roster.Note(rank, m.Kind)
	s.checkRoster()
}

func (s *supervisor) exited(rank int, exit syscall.WaitStatus) {
	p := s.ranks[rank]
	p.exit = &exit
	if !exit.Signaled() {
		p.status = exit.ExitStatus()
	} else if !s.killed {
		p.status = 128 + int(exit.Signal())
	}
	if unix.Kill(-p.pid, 0) != nil {
		p.pid = 0 // the group is empty, and its number may soon be another's
	}
	if p.link != nil {
		// Its last words decide whether this is a failure.
		p.link.Drain()
		return
	}
	s.finished(rank)
}

func (s *supervisor) disconnected(rank int) {
	p := s.ranks[rank]
	if p.link = nil; p.exit != nil {
		s.finished(rank)
		return
	}
	// The report is better with the exit status. That follows at once, unless a script
	// started the program and carries on.
	s.after(250*time.Millisecond, func() { s.leave(rank) })
}

// finished is called once a rank has exited and its link has closed.
func (s *supervisor) finished(rank int) {
	s.running--
	s.leave(rank)
	p := s.ranks[rank]
	switch reason := fmt.Sprintf("rank %d %s", rank, p.fate()); {
	case p.status == 0:
	case p.withdrawn || !s.interrupted.IsZero():
		s.blame(rank, reason) // a shutdown has no deadline
	default:
		s.fail(rank, reason)
	}
}

func (s *supervisor) leave(rank int) {
	if p := s.ranks[rank]; !p.left {
		p.left = true
		s.roster.Leave(rank)
		s.checkRoster()
	}
}

func (s *supervisor) checkRoster() {
	if rank, when, ok := s.roster.Missing(); ok {
		s.refuse(rank, fmt.Sprintf("rank %d %s %s", rank, s.ranks[rank].fate(), when))
	}
}

func (p *process) fate() string {
	switch {
	case p.exit == nil:
		return "exited or was killed"
	case p.exit.Signaled():
		return "was killed by " + unix.SignalName(p.exit.Signal())
	}
	return fmt.Sprintf("exited with status %d", p.exit.ExitStatus())
}

// refuse fails the job and tells the ranks, which may be waiting for a welcome
// or for the culprit.
func (s *supervisor) refuse(culprit int, reason string) {
	if s.refusal == "" {
		s.refusal = reason
		s.fail(culprit, reason)
		s.tell(control.Message{Kind: control.Lost, Rank: culprit, Text: reason})
	}
}

// blame reports the job's first failure.
func (s *supervisor) blame(culprit int, reason string) {
	if s.failure == "" {
		s.failure, s.culprit = reason, culprit
		s.out.report(reason)
	}
}

// fail is blame, and kills the ranks that outlast the grace.
func (s *supervisor) fail(culprit int, reason string) {
	if s.blame(culprit, reason); s.dying {
		return
	}
	s.dying = true
	grace := s.longestGrace()
	s.after(grace, func() {
		var alive []int
		for rank, p := range s.ranks {
			if p.exit == nil {
				alive = append(alive, rank)
			}
		}
		if len(alive) > 0 {
			s.out.report(fmt.Sprintf("killing %s after the grace of %v, which TUTTI_GRACE sets", fault.Ranks(alive), grace))
		}
		s.kill()
	})
}

// longestGrace returns the most that any rank has asked for.
func (s *supervisor) longestGrace() time.Duration {
	var graces []time.Duration
	for _, p := range s.ranks {
		if p.grace != nil {
			graces = append(graces, *p.grace)
		}
	}
	if graces == nil {
		return s.grace
	}
	return slices.Max(graces)
}
