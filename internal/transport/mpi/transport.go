// Package mpi carries frames between ranks on MPI's non-blocking point-to-point
// calls.
//
// A few receives from any source are always posted, so memory does not grow
// with the number of ranks. Each sender has a window of credit at each
// receiver, which bounds what waits there, in MPI's queues or in ours. Frames lie in
// the transport's own buffers; only chunks lie in the caller's memory.
package mpi

import (
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/transport"
)

// Credit is counted in small messages.
const (
	largeCost = largeMessage/smallMessage + 1
	// window holds the longest message of a segment, which the engine may send
	// whole before it receives.
	window = 36 * largeCost
	// sendBudget bounds the sends under way to all peers together. A peer with
	// none under way may always have one, so slow peers cannot starve the rest.
	sendBudget = 2 * window
)

func cost(messageSize int) uint32 {
	if messageSize <= smallMessage {
		return 1
	}
	return largeCost
}

// Transport is one rank's end of the channels to all ranks of a communicator.
type Transport struct {
	// Frames and chunks each take all the tags of a communicator.
	comm, chunkComm *mpi.Comm

	access   mpi.Access
	requests *mpi.Requests[*message]
	chunks   *mpi.Requests[chunk]
	exposer  *mpi.Exposer
	peers    []*peer // nil until first used
	pool     pool
	err      error

	lanes      uint32 // how many have been made
	spareLanes []uint32

	reserved int        // the payload size of the frame between Reserve and Send
	held     []int      // peers that may have a message held back
	queued   []*message // sends that wait for a turn inside MPI, in order
	sending  uint32     // the cost of sends that are queued or under way

	senders  []int      // peers that may have frames
	posted   []*message // the receives, oldest first
	uncopied int        // short messages in inboxes that lie in large buffers
	glances  uint       // counts the calls of Progress
	idle     int        // polls since one last found anything
}

// peer is the state of the channels to and from one rank. Its counters wrap.
type peer struct {
	transport *Transport
	rank      int

	open     *message // takes further frames, until it is sealed
	held     bool     // is in Transport.held
	sent     uint32   // messages with frames
	charged  uint32   // their total cost
	credited uint32   // the part of it that the peer has released
	sending  uint32   // this peer's part of Transport.sending

	sentChunks bool

	told, heard predictor

	inbox, last *message        // ordered by number, perhaps with gaps
	expected    uint32          // the number of the message to read next
	offset      int             // of the next frame, past the envelope of inbox
	frame       transport.Frame // that frame, if decoded
	following   int             // the offset after it, if decoded
	decoded     bool
	listed      bool   // is in Transport.senders
	released    uint32 // the total cost of the messages read
	reported    uint32 // the part of it that the peer has been told of
}

// New returns a transport among the ranks of job. It is collective.
// The calling goroutine has locked its thread, and later calls Close.
func New(job *mpi.Comm) (*Transport, error) {
	access, err := job.Library.Access()
	if err != nil {
		return nil, err
	}
	comm, err := job.Library.Dup(job.Handle)
	if err != nil {
		return nil, err
	}
	chunkComm, err := job.Library.Dup(job.Handle)
	if err != nil {
		return nil, err
	}
	t := &Transport{
		chunkComm: chunkComm,
		comm:      comm,
		access:    access,
		requests:  mpi.NewRequests[*message](comm),
		chunks:    mpi.NewRequests[chunk](chunkComm),
		exposer:   comm.Library.Exposer(),
		peers:     make([]*peer, comm.Size),
	}
	t.poll()
	return t, t.err
}

// OnThread implements [transport.Pinned].
func (t *Transport) OnThread() bool { return t.access.OnThread() }

// OneThread implements [transport.Pinned].
func (t *Transport) OneThread() bool { return t.access.OneThread() }

// Port implements [transport.Transport].
func (t *Transport) Port(rank int) transport.Port { return t.peer(rank) }

func (t *Transport) peer(rank int) *peer {
	if t.peers[rank] == nil {
		t.peers[rank] = &peer{transport: t, rank: rank}
	}
	return t.peers[rank]
}

// fail keeps the first error.
func (t *Transport) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// glancesPerPoll bounds how long a slow sender's message, half-way into the oldest receive,
// keeps those behind it from being seen.
const glancesPerPoll = 4

// Progress implements [transport.Transport].
func (t *Transport) Progress() ([]int, error) {
	t.sealHeld()
	if t.glances++; t.sending > 0 || t.glances%glancesPerPoll == 0 || len(t.posted) > receives {
		t.poll()
	} else {
		t.glance(0)
	}
	senders := t.senders[:0]
	for _, rank := range t.senders {
		p := t.peers[rank]
		if p.listed = p.inbox != nil; p.listed {
			senders = append(senders, rank)
		}
	}
	t.senders = senders
	return senders, t.err
}

// enter reports whether this thread may call MPI now. If so, leave follows.
func (t *Transport) enter() bool { return t.err == nil && t.access.Enter() }

// leave takes the result of the calls, and reports success.
func (t *Transport) leave(err error) bool {
	t.access.Leave()
	t.fail(err)
	return err == nil
}

// poll starts what waits for MPI and takes in what has completed, if this
// thread may call MPI.
func (t *Transport) poll() {
	if !t.enter() {
		return
	}
	t.startQueued()
	t.postReceives()
	t.postForStalled()
	completed, err := t.requests.Test()
	t.leave(err)

	t.idle++
	for i, m := range completed {
		t.idle = 0
		if m.to == nil {
			t.received(m, i)
		} else {
			t.finishSend(m)
		}
	}
}
