package mpi

import (
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/transport"
)

// Close implements [transport.Transport]. It leaves no message or request of
// this transport in MPI.
func (t *Transport) Close() error {
	t.sealHeld()
	waste := mpi.Alloc(transport.MaxChunk) // for the chunks that a failed Run has left on their way
	// Messages match in order, so once a synchronous send has completed, all
	// before it have found a receive. After the barrier that holds for everyone.
	t.closeStep(func() {
		t.startQueued()
		for rank, p := range t.peers {
			if p != nil {
				m := t.seal(rank, t.pool.get(envelopeSize))
				_, err := t.requests.SendSynchronous(m.wire, rank, m.tag, m)
				t.fail(err)
			}
			if p != nil && p.sentChunks {
				_, err := t.chunks.SendSynchronous(nil, rank, lastWord, chunkSent)
				t.fail(err)
			}
		}
		t.drain(waste)
	}, true, waste)
	t.closeStep(func() { t.fail(t.requests.Barrier(nil)) }, true, waste)
	t.closeStep(func() {
		t.fail(t.requests.Cancel(func(*message) bool { return true }))
		t.fail(t.chunks.Cancel(func(chunk) bool { return true }))
	}, false, nil)
	if t.err == nil {
		t.requests.Close()
		t.chunks.Close()
		t.pool.close()
		mpi.Free(waste)
		t.fail(t.chunkComm.Free())
		t.fail(t.comm.Free())
	}
	return t.err
}

func (t *Transport) drain(waste []byte) {
	_, err := t.chunks.Receive(waste, mpi.AnyRank, mpi.AnyTag, chunkDropped)
	t.fail(err)
}

// closeStep calls start inside MPI and waits until no request is left but
// receives. If discard is set it keeps those posted, to drop what arrives;
// otherwise it waits for them too.
func (t *Transport) closeStep(start func(), discard bool, waste []byte) {
	for turn := 0; t.err == nil; turn++ {
		lib := t.comm.Library
		lib.Lock()
		if turn == 0 {
			start()
		}
		if discard {
			t.postReceives()
		}
		chunks, err := t.chunks.Test()
		t.fail(err)
		for _, c := range chunks {
			if c == chunkDropped && discard {
				t.drain(waste)
			}
		}
		completed, err := t.requests.Test()
		lib.Unlock()
		t.fail(err)
		for _, m := range completed {
			if m != nil && m.to == nil {
				t.unpost(m)
				t.pool.put(m)
			}
		}
		sending := t.requests.Len() > len(t.posted) || t.chunks.Any(func(c chunk) bool { return c == chunkSent })
		if !sending && (discard || t.requests.Len()+t.chunks.Len() == 0) {
			return
		}
		mpi.Pause(turn)
	}
}
