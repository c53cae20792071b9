// Package transporttest is the conformance suite that every transport passes.
package transporttest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/transport"
)

// patience bounds each wait, so that a faulty transport fails instead of hanging.
const patience = time.Minute

// Run plays one rank's part of the suite and closes t. All of the size ranks,
// at least two, call it at once.
func Run(t transport.Transport, rank, size int) error {
	s := suite{t: t, rank: rank, size: size}
	for _, part := range []struct {
		name string
		run  func() error
	}{
		{"every size between every pair", s.exchange},
		{"relay", s.relay},
		{"bounded flight", s.bounded},
		{"flush", func() error { return s.await(func() bool { return !t.Unsent() }) }},
	} {
		if err := part.run(); err != nil {
			return fmt.Errorf("rank %d: %s: %w", rank, part.name, err)
		}
	}
	return t.Close()
}

type suite struct {
	t          transport.Transport
	rank, size int
}

var sizes = []int{0, 1, 8, 31, 32, 33, 64, 96, 97, 255, 256, 257, 1000, 4096, 4097, 65536, transport.MaxPayload, 3, 5, 16, 24}

// frame returns the nth frame from one rank to another; no two are alike.
func frame(from, to, n int) transport.Frame {
	r := rand.New(rand.NewPCG(uint64(from)<<32|uint64(to), uint64(n)))
	return transport.Frame{
		Header: transport.Header{
			Stream: r.Uint64(), Shape: r.Uint64(), Count: r.Uint64(), Call: r.Uint32(), Kind: uint8(r.Uint32()),
		},
		Payload: bytes.Repeat(fmt.Appendf(nil, "%021d", r.Uint64()), sizes[n%len(sizes)]/21+1)[:sizes[n%len(sizes)]],
	}
}

func (s suite) await(done func() bool) error {
	for start := time.Now(); !done(); runtime.Gosched() {
		if _, err := s.t.Progress(); err != nil {
			return err
		}
		if waited := time.Since(start); waited > patience {
			return errors.New("no progress")
		} else if waited > 100*time.Microsecond {
			time.Sleep(50 * time.Microsecond)
		}
	}
	return nil
}

func (s suite) trySend(to int, f transport.Frame, more bool) bool {
	payload, ok := s.t.Port(to).Reserve(len(f.Payload))
	if ok {
		copy(payload, f.Payload)
		s.t.Port(to).Send(f.Header, more)
	}
	return ok
}

func check(got *transport.Frame, want transport.Frame) error {
	if got.Header != want.Header || !bytes.Equal(got.Payload, want.Payload) {
		return fmt.Errorf("got %+v with %d bytes, want %+v with %d other bytes",
			got.Header, len(got.Payload), want.Header, len(want.Payload))
	}
	if len(got.Payload) > 0 && uintptr(unsafe.Pointer(&got.Payload[0]))%8 != 0 {
		return errors.New("misaligned payload")
	}
	return nil
}

// receive checks and releases the next frame from a peer.
func (s suite) receive(from int, want transport.Frame) error {
	if err := s.await(func() bool { return s.t.Port(from).Peek() != nil }); err != nil {
		return err
	}
	defer s.t.Port(from).Release()
	return check(s.t.Port(from).Peek(), want)
}

// exchange sends to all peers at once, and learns who sent from Progress alone.
func (s suite) exchange() error {
	const frames = 200
	sent, received := make([]int, s.size), make([]int, s.size)
	var failure error
	for left := 2 * frames * (s.size - 1); left > 0 && failure == nil; {
		before := left
		if err := s.await(func() bool {
			for peer, n := range sent {
				if peer != s.rank && n < frames && s.trySend(peer, frame(s.rank, peer, n), n%3 != 0) {
					sent[peer]++
					left--
				}
			}
			var senders []int
			senders, failure = s.t.Progress()
			for _, peer := range senders {
				if f := s.t.Port(peer).Peek(); f != nil && received[peer] < frames {
					failure = errors.Join(failure, check(f, frame(peer, s.rank, received[peer])))
					s.t.Port(peer).Release()
					received[peer]++
					left--
				}
			}
			return left < before || failure != nil
		}); err != nil {
			return err
		}
	}
	return failure
}

// relay passes frames round the ranks, each changing them where they lie.
func (s suite) relay() error {
	next, previous := (s.rank+1)%s.size, (s.rank+s.size-1)%s.size
	mark := func(payload []byte, ranks int) {
		if len(payload) > 0 {
			payload[len(payload)-1] += byte(ranks)
		}
	}
	for n := range 3 * len(sizes) {
		f := frame(0, 0, n)
		if s.rank == 0 {
			if err := s.await(func() bool { return s.trySend(next, f, false) }); err != nil {
				return err
			}
			mark(f.Payload, s.size-1)
			if err := s.receive(previous, f); err != nil {
				return err
			}
			continue
		}
		if err := s.await(func() bool { return s.t.Port(previous).Peek() != nil }); err != nil {
			return err
		}
		got := s.t.Port(previous).Peek()
		mark(got.Payload, 1)
		if s.t.Port(next).Reuse(s.t.Port(previous)) {
			s.t.Port(next).Send(got.Header, false)
		} else if err := s.await(func() bool { return s.trySend(next, *got, false) }); err != nil {
			return err
		}
		s.t.Port(previous).Release()
	}
	return nil
}

// bounded has rank 0 send to rank 1, which is away, until there is no room.
func (s suite) bounded() error {
	const limit, end = 1 << 16, 1
	switch s.rank {
	case 0:
		n := 0
		for ; s.trySend(1, frame(0, 1, n), false); n++ {
			if n == limit {
				return fmt.Errorf("%d frames in flight to a peer that takes none", n)
			}
		}
		last := transport.Frame{Header: transport.Header{Stream: end, Count: uint64(n)}}
		return s.await(func() bool { return s.trySend(1, last, false) })
	case 1:
		time.Sleep(200 * time.Millisecond)
		for n := 0; ; n++ {
			if err := s.await(func() bool { return s.t.Port(0).Peek() != nil }); err != nil {
				return err
			}
			if s.t.Port(0).Peek().Stream == end {
				return s.receive(0, transport.Frame{Header: transport.Header{Stream: end, Count: uint64(n)}})
			}
			if err := s.receive(0, frame(0, 1, n)); err != nil {
				return err
			}
		}
	}
	return nil
}
