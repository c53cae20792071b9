package spawn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxLine is the longest line that is kept whole.
	maxLine = 1 << 20
	// promptDelay is how long an unfinished line is kept from a terminal, and one
	// that redraws itself after a carriage return from anything.
	promptDelay = 150 * time.Millisecond
)

// output merges the ranks' standard output and error, line by line.
type output struct {
	stdout, stderr *sink
	readers        []*os.File
	copying        sync.WaitGroup
}

// sink is one destination.
type sink struct {
	to       io.Writer
	mu       *sync.Mutex // common to both sinks, which may be one file
	tag      bool
	terminal bool

	midLine bool  // the last write did not end its line
	writer  int   // the rank that made it
	err     error // of the first write that failed
}

func newOutput(cfg Config) *output {
	mu := new(sync.Mutex)
	return &output{
		stdout: &sink{to: cfg.Stdout, mu: mu, tag: cfg.Tag, terminal: isTerminal(cfg.Stdout)},
		stderr: &sink{to: cfg.Stderr, mu: mu, tag: cfg.Tag, terminal: isTerminal(cfg.Stderr)},
	}
}

// pipes returns the ends that rank writes to. The caller closes them.
func (o *output) pipes(rank int) (stdout, stderr *os.File, err error) {
	if stdout, err = o.pipe(rank, o.stdout); err != nil {
		return nil, nil, err
	}
	if stderr, err = o.pipe(rank, o.stderr); err != nil {
		stdout.Close()
	}
	return stdout, stderr, err
}

func (o *output) pipe(rank int, to *sink) (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		o.readers = append(o.readers, r)
		o.copying.Go(func() { to.copyLines(rank, r) })
	}
	return w, err
}

// report prints one of the launcher's own messages. It does not wait, since the
// job must end even if nobody reads its output.
func (o *output) report(text string) {
	o.copying.Go(func() { o.stderr.write(noRank, []byte("tutti: "+text+"\n")) })
}

// finish passes on what the ranks have written, once they have exited. It does
// not wait for a process that has left its rank's group and kept a pipe.
func (o *output) finish() {
	done := make(chan struct{})
	go func() { o.copying.Wait(); close(done) }()
	for {
		select {
		case <-done:
			return
		case <-time.After(100 * time.Millisecond):
		}
		for _, r := range o.readers {
			if raw, err := r.SyscallConn(); err == nil {
				unread := 0
				_ = raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
				if unread == 0 {
					r.Close()
				}
			}
		}
	}
}

func (s *sink) copyLines(rank int, from *os.File) {
	defer from.Close()
	chunk, pending := make([]byte, 32<<10), []byte(nil)
	var due time.Time // when pending is to be shown, or zero
	redraws := false  // the unfinished line has a carriage return
	for {
		if due.IsZero() && len(pending) > 0 && (s.terminal || redraws) {
			due = time.Now().Add(promptDelay)
		}
		_ = from.SetReadDeadline(due)
		n, err := from.Read(chunk)
		pending = append(pending, chunk[:n]...)
		if last := bytes.LastIndexAny(chunk[:n], "\r\n"); last >= 0 {
			redraws = chunk[last] == '\r'
		}
		ready := 0
		if end := bytes.LastIndexByte(chunk[:n], '\n'); err != nil || end < 0 && len(pending) >= maxLine {
			ready = len(pending)
		} else if end >= 0 {
			ready = len(pending) - n + end + 1
		}
		if ready > 0 {
			s.write(rank, pending[:ready])
			pending, due = pending[:copy(pending, pending[ready:])], time.Time{}
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// write passes on text, which is not empty. It adds a line break only to keep
// two ranks off one line, so that one rank's binary output stays as it is.
func (s *sink) write(rank int, text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []byte
	if s.midLine && s.writer != rank {
		out, s.midLine = append(out, '\n'), false
	}
	for line := range bytes.Lines(text) {
		if s.tag && !s.midLine && rank != noRank {
			out = fmt.Appendf(out, "[%d] ", rank)
		}
		out, s.midLine = append(out, line...), line[len(line)-1] != '\n'
	}
	s.writer = rank
	if _, err := s.to.Write(out); err != nil && s.err == nil {
		s.err = err
	}
}
