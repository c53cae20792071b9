// Package engine moves one rank's bytes: it executes schedules, matches
// messages, runs handlers and ends epochs, all without knowing element types.
//
// One lock guards a rank's whole state. There is no progress thread: whichever
// goroutine waits in the library advances everything that is pending.
// Unexported methods expect the lock to be held unless they say otherwise.
package engine

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/trace"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/shm"
)

// Protocol is the version of the frames and the shared-memory layout.
const Protocol = 1

// Placement says where a rank stands among the others. It outlasts a Run.
type Placement struct {
	Rank int
	// Hosts gives each world rank's host; ranks of one host share Local's
	// memory, in which they are numbered in ascending order.
	Hosts []int
	Local *shm.Endpoint
	// Causes is set when the ranks are goroutines, and is common to them. It
	// carries the errors themselves, where processes can only send their text,
	// and the ranks' one survey of the machine.
	Causes *sync.Map
}

// Engine is one rank.
type Engine struct {
	Placement

	mu sync.Mutex
	// contenders counts goroutines blocked on mu, for which a spinning holder
	// must make way.
	contenders atomic.Int32
	// fatal is set once when the job fails.
	fatal atomic.Pointer[fault.Error]

	session
	remote transport.Transport // nil within one host
	// oneThread says that remote works only on Run's thread, which must then
	// poll it instead of blocking.
	oneThread  bool
	peers      []*peer // by world rank; made on first use
	localRanks []int   // world rank by number in Local
	backlogged []*peer // with notices or parcels to send

	comms     map[uint64]*Comm
	retired   retired[*Comm]
	runnable  queue[*op]      // have work that no arriving frame will prompt
	causeKeys retired[uint64] // this rank's in Causes
	elements  map[reflect.Type]*element

	// moves counts frames of payload sent or taken, and steps those that also
	// brought a call nearer its end.
	moves, steps uint64
	// backlog is how many bytes were taken from transports before their time.
	backlog int

	waiting
	activeState
	pump     *time.Timer
	pumpSoon bool

	buffers        bufferPool
	spareLetters   []*letter
	spareParcels   []*parcel
	spareTransfers []*transfer
	sprintWork     []byte // the Work of Repeat
	bounce         []byte
	traffic        Traffic
}

// session is the state of one Run.
type session struct {
	Settings
	ctx       context.Context
	number    uint64 // counts Runs from 1
	live      bool
	returned  bool // the rank's main function has
	announced bool // the other processes know of the failure
	machine   machine

	root     *Epoch
	closing  *Comm // carries the Run's own collectives
	requests map[*Request]struct{}
	copies   int // background functions that are running
	// transfers counts the non-blocking sends and receives under way.
	transfers int
	// untold are communicators with a disagreement that no call has returned.
	untold map[*Comm]struct{}
}

// Settings configure one Run.
type Settings struct {
	Choice
	// Remote reaches the ranks on other hosts.
	Remote transport.Transport
	// Machines numbers the ranks' physical machines, whose cores they share.
	Machines []int
	Log      *slog.Logger
	// Patience is how long a wait may last before it is logged.
	Patience time.Duration
	Trace    *trace.Recorder // nil unless tracing
	// Fail ends the job. It is called without the lock held.
	Fail func(err *fault.Error)
}

// Traffic is what a rank has sent on its program's behalf.
type Traffic struct{ Messages, Bytes int64 }

// New returns a rank's engine, which serves one Run at a time.
func New(p Placement) *Engine {
	e := &Engine{
		Placement: p,
		peers:     make([]*peer, len(p.Hosts)),
		comms:     map[uint64]*Comm{},
		elements:  map[reflect.Type]*element{},
	}
	e.epochs, e.objects = map[uint64]*Epoch{}, map[uint64]*Object{}
	for rank, host := range p.Hosts {
		if host == p.Hosts[p.Rank] {
			e.localRanks = append(e.localRanks, rank)
		}
	}
	return e
}

func (e *Engine) lock() {
	if !e.mu.TryLock() {
		e.contend()
	}
}

func (e *Engine) contend() {
	e.contenders.Add(1)
	e.mu.Lock()
	e.contenders.Add(-1)
}

// unlock also sees to what the holder leaves behind for others.
func (e *Engine) unlock() {
	if len(e.sleepers) > 0 || len(e.backlogged) > 0 || e.transfers > 0 || e.remote != nil {
		e.handOff()
	}
	e.mu.Unlock()
}

// unlocked calls the program's code without the lock.
func (e *Engine) unlocked(f func()) {
	e.unlock()
	defer e.lock()
	f()
}

func (e *Engine) self() []int { return []int{e.Rank} }

// mix derives an identifier on which ranks agree without communicating.
func mix(parent, child uint64) uint64 {
	x := (parent ^ parent>>31) * 0x9e3779b97f4a7c15
	x = (x + child ^ x>>29) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>32) * 0x94d049bb133111eb
	return x ^ x>>29
}
