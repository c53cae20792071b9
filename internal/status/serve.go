// Package status lets a user see what the ranks of a live job are doing. Each process of a
// job listens on a socket in Linux's abstract namespace, which has no file to clean up and
// no network port, and answers only its own user.
package status

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/tutti/tutti/internal/census"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/launch/control"
)

// version is that of what a process writes.
const version = 1

const (
	// listenAfter spares short Runs the socket.
	listenAfter = 100 * time.Millisecond
	// samplePeriod is how precisely a rank's time outside the library is known.
	samplePeriod = time.Second
)

// Rank is what one rank says.
type Rank struct {
	// Job is the same on all ranks of one.
	Job         uint64
	Rank, Ranks int
	Report      *diagnose.Report
	// Site is where its most active goroutine is, and Quiet how long it has made no call.
	Site  string
	Quiet time.Duration

	Owner census.Owner `json:"-"`
}

// Process is what one process writes to whoever connects.
type Process struct {
	Version int
	PID     int
	Program string
	Ranks   []Rank
}

// Source is a live rank.
type Source interface {
	Status() Rank
	// Calls counts those that it has made.
	Calls() uint64
}

type sample struct {
	mu    sync.Mutex
	calls uint64
	since time.Time
}

// server lives while the process has any rank.
type server struct {
	ranks    map[Source]*sample
	timer    *time.Timer
	listener *net.UnixListener
}

var (
	mu      sync.Mutex
	current *server
)

func prefix() string { return fmt.Sprintf("@tutti/status/%d/", os.Geteuid()) }

// Offer has the process answer for a rank, until withdraw is called.
func Offer(rank Source) (withdraw func()) {
	// The clock of testing/synctest has no monotonic reading. A socket would keep it from moving.
	now := time.Now()
	if runtime.GOOS != "linux" || now == now.Round(0) { //nolint:staticcheck // Equal ignores the reading
		return func() {}
	}
	mu.Lock()
	defer mu.Unlock()
	if current == nil {
		current = &server{ranks: map[Source]*sample{}}
		current.timer = time.AfterFunc(listenAfter, current.tick)
	}
	s := current
	s.ranks[rank] = &sample{since: now}
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if delete(s.ranks, rank); len(s.ranks) > 0 {
			return
		}
		current = nil
		s.timer.Stop()
		if s.listener != nil {
			s.listener.Close()
		}
	}
}

func (s *server) tick() {
	s.listen()
	for rank, last := range s.sources() {
		last.quiet(rank)
	}
	mu.Lock()
	defer mu.Unlock()
	if s == current {
		s.timer.Reset(samplePeriod)
	}
}

func (s *server) sources() map[Source]*sample {
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(s.ranks)
}

func (s *server) listen() {
	mu.Lock()
	defer mu.Unlock()
	if s == current && s.listener == nil { // a job does not need it, so a failure only means trying again
		name := fmt.Sprintf("%s%d/%s", prefix(), os.Getpid(), rand.Text())
		if s.listener, _ = net.ListenUnix("unix", &net.UnixAddr{Name: name}); s.listener != nil {
			go s.serve(s.listener)
		}
	}
}

// quiet returns how long a rank has been seen to make no call.
func (last *sample) quiet(rank Source) time.Duration {
	last.mu.Lock()
	defer last.mu.Unlock()
	if calls := rank.Calls(); calls != last.calls {
		last.calls, last.since = calls, time.Now()
	}
	return time.Since(last.since)
}

func (s *server) serve(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			if control.CheckUser(conn) == nil {
				_ = json.NewEncoder(conn).Encode(s.describe()) // the asker may have left
			}
		}()
	}
}

func (s *server) describe() Process {
	p, goroutines := Process{Version: version, PID: os.Getpid(), Program: os.Args[0]}, census.After(census.Edition())
	for rank, last := range s.sources() {
		r := rank.Status()
		r.Site, r.Quiet = goroutines.Of(r.Owner).Site, last.quiet(rank)
		p.Ranks = append(p.Ranks, r)
	}
	return p
}
