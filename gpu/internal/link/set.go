package link

import (
	"errors"
	"hash/fnv"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/gpu/internal/gate"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
)

// MostPairs is how many links of two leaders a rank makes for its sends and receives. Each costs
// memory on the GPU, and threads, and serves one direction.
const MostPairs = 32

// Set holds one device's links. It is safe for concurrent use, once its exported fields are set.
type Set struct {
	GPU     accel.Context
	Library accel.Library
	Comm    *engine.Comm
	// Gate is nil unless the ranks share a process.
	Gate *gate.Gate
	// Device tells their calls from others' at the gate.
	Device uint64

	// unended counts the links that need the context, less one after Close.
	unended atomic.Int32

	mu    sync.Mutex
	links map[string]*Link // by route.Team.Link
	// reserved counts the calls that may yet make each link.
	reserved map[string]int
}

// Working returns a team's link, or nil if it has none or this rank has aborted that.
func (s *Set) Working(t *route.Team) *Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.links[t.Link]; l != nil && !l.Aborted() {
		return l
	}
	return nil
}

// Reserve reports whether a team of two has a link, or may make one. If so, its place is kept
// until Unreserve.
func (s *Set) Reserve(t *route.Team) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.links[t.Link] == nil && s.reserved[t.Link] == 0 && s.pairs() >= MostPairs {
		return false
	}
	if s.reserved == nil {
		s.reserved = map[string]int{}
	}
	s.reserved[t.Link]++
	return true
}

// pairs counts the links of two leaders, made or reserved.
func (s *Set) pairs() int {
	n := len(s.reserved)
	for key, l := range s.links {
		if len(l.leaders) == 2 && s.reserved[key] == 0 {
			n++
		}
	}
	return n
}

// Unreserve follows a Reserve that has succeeded, whether or not the link was made.
func (s *Set) Unreserve(t *route.Team) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reserved[t.Link]--; s.reserved[t.Link] == 0 {
		delete(s.reserved, t.Link)
	}
}

// NewID returns what a team's leaders need to Join.
func (s *Set) NewID() (id accel.ID, err error) {
	err = s.GPU.Do(func() (err error) { id, err = s.Library.NewID(); return err })
	return id, err
}

// Join begins a link in place of the team's last, for a call on c. It works once it is Ready.
func (s *Set) Join(c *engine.Comm, t *route.Team, id accel.ID) (*Link, error) {
	if old := s.Working(t); old != nil {
		old.Abort(errors.New("another rank has"))
	}
	l := &Link{set: s, id: id, leaders: t.Leaders}
	l.queue = l.queueGroup
	if err := s.GPU.Do(func() (err error) { l.comm, err = s.Library.Join(id, t.GPU(), len(t.GPUs), false); return err }); err != nil {
		return nil, err
	}
	digest := fnv.New64a()
	digest.Write(id[:])
	l.lifeline = c.Adopt(digest.Sum64(), "NCCL's", t.Leaders)
	s.unended.Add(1)
	joinParty(l)
	s.Comm.Log().Debug("made an NCCL communicator", slog.Any("ranks", t.Leaders))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.links == nil {
		s.links = map[string]*Link{}
	}
	s.links[t.Link] = l
	return l, nil
}

// Close ends the links, whose work must be done, and then closes the context. NCCL may have to
// wait for ranks that have not closed theirs, so that goes on after Close has returned.
func (s *Set) Close() error {
	for _, l := range s.links {
		switch {
		case l.Aborted():
		case s.Gate != nil:
			leaveParty(l)
		case len(l.leaders) == 1:
			l.end(accel.Comm.Destroy)
		default:
			go l.end(accel.Comm.Destroy)
		}
	}
	return s.release()
}

func (s *Set) release() error {
	if s.unended.Add(-1) < 0 {
		return s.GPU.Close()
	}
	return nil
}
