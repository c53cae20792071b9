package spawn

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/launch"
)

// signal signals every rank's process group.
func (s *supervisor) signal(sig syscall.Signal) {
	for _, p := range s.ranks {
		if p.pid != 0 {
			_ = unix.Kill(-p.pid, sig)
		}
	}
}

// forward acts on a signal that the launcher has received.
func (s *supervisor) forward(sig syscall.Signal) {
	switch interrupt := sig == unix.SIGINT || sig == unix.SIGTERM; {
	case sig == unix.SIGTSTP:
		for _, p := range s.ranks {
			p.suspended = true
		}
		s.signal(sig)
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	case sig == unix.SIGHUP || sig == unix.SIGQUIT:
		s.signalAndResume(sig)
	case !interrupt:
		s.signal(sig)
	case s.interrupted.IsZero():
		s.interrupted = time.Now()
		s.signalAndResume(sig)
	case time.Since(s.interrupted) > launch.SignalEcho:
		s.fail(noRank, "interrupted twice; killing all ranks")
		s.kill()
	}
}

// signalAndResume is for a signal that should end the job, which a stopped process
// would leave pending. That may be a rank's child.
func (s *supervisor) signalAndResume(sig syscall.Signal) {
	s.signal(sig)
	s.signal(unix.SIGCONT)
}

func (s *supervisor) kill() {
	s.killed = true
	s.signal(unix.SIGKILL)
}

// watchChildren reports the stop of a process in the group of a rank that is not stopped
// itself. Only its parent is told of that, so this looks, less often where looking is dear.
func (s *supervisor) watchChildren() {
	const shortestPause, pausesPerLook = time.Second, 200
	for known, pause := map[int]int{}, shortestPause; ; {
		select {
		case <-s.done:
			return
		case <-time.After(pause):
		}
		began := processorTime()
		before, stopped := known, launch.Stopped()
		known, pause = stopped, max(shortestPause, pausesPerLook*(processorTime()-began))
		s.post(func() {
			for pid, group := range stopped {
				rank := slices.IndexFunc(s.ranks, func(p *process) bool { return p.pid == group })
				if _, old := before[pid]; !old && group != 0 && rank >= 0 && stopped[group] == 0 {
					s.out.report(fmt.Sprintf("process %d of rank %d was stopped; kill -CONT -%d resumes it", pid, rank, group))
				}
			}
		})
	}
}

func processorTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used)
	return time.Duration(used.Nano())
}

// stopped reports a rank's stop. That is no failure, since someone may resume it,
// unless the job is to end and the rank insists on the terminal.
func (s *supervisor) stopped(rank int, sig syscall.Signal) {
	p, report := s.ranks[rank], fmt.Sprintf("rank %d was stopped by %s", rank, unix.SignalName(sig))
	switch {
	case sig == unix.SIGTSTP && p.suspended:
		p.suspended = false
	case sig != unix.SIGTTIN && sig != unix.SIGTTOU:
		s.out.report(fmt.Sprintf("%s; kill -CONT -%d resumes it", report, p.pid))
	case s.interrupted.IsZero():
		s.out.report(report + ": a rank cannot use the terminal itself, but rank 0 can read standard input")
	default:
		s.fail(rank, report+" after the job was interrupted")
	}
}
