package link

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/ranktest/suite"
	"github.com/tutti/tutti/internal/transport"
)

const oneChunk = 12 * 20_000

func sendCommitted(p *Peer) *source {
	s := &source{data: bytes.Repeat([]byte("in one chunk"), oneChunk/12)}
	s.Message = Message{Header: transport.Header{Kind: wire.Message}, Source: s, Size: oneChunk, Unit: 12, Committed: true}
	p.Start(&s.Outgoing)
	return s
}

// rehearseUnasked returns when the chunk has been started, and the receiver has yet to look.
func rehearseUnasked(t *testing.T, seed uint64) *rehearsal {
	r, _ := newRehearsal(t, seed)
	r.from.other.lands = true
	r.source = sendCommitted(r.from.other)
	r.want = slices.Clone(r.source.data)
	for r.source.departure.started == 0 {
		r.from.Advance(progress.Thorough)
	}
	return r
}

func (r *rehearsal) hear() *Incoming {
	r.to.Sweep(progress.Thorough)
	return r.to.announced[0]
}

func TestChunksThatGoUnasked(t *testing.T) {
	for name, play := range map[string]func(*testing.T, *rehearsal){
		"into a place": func(t *testing.T, r *rehearsal) {
			in, s := r.hear(), &placed{memory: make([]byte, oneChunk)}
			r.awhile()
			require.Empty(t, r.matched)
			in.Accept(s)
			require.Equal(t, wire.Received.Cost(oneChunk), r.to.Held())
			r.finish()
			require.True(t, bytes.Equal(r.want, s.memory) && slices.Equal(s.ends, []bool{true}))
		},
		"buffered for want of a sink": func(t *testing.T, r *rehearsal) {
			in := r.hear()
			r.to.Advance(progress.Thorough)
			time.Sleep(patience)
			r.finish()
			requireDelivered(t, r.source, accept(in))
		},
		"given to another sink": func(t *testing.T, r *rehearsal) {
			in, first := r.hear(), &placed{memory: make([]byte, oneChunk)}
			if in.Accept(first); !r.awhile() {
				return
			}
			in.Reclaim("Recv")
			r.takeBack(r.to, first.memory)
			second := accept(in)
			r.finish()
			requireDelivered(t, r.source, second)
			require.True(t, isZero(first.memory))
		},
		"discarded": func(t *testing.T, r *rehearsal) {
			r.hear().Discard()
			r.finish()
			require.True(t, r.source.done)
		},
		"withdrawn long before the receiver looks": func(t *testing.T, r *rehearsal) {
			for lane, sends := range r.sends { // the transport keeps a chunk that is left behind
				r.sends[lane] = []*transport.Chunk{new(*sends[0])}
			}
			for r.source.Withdraw(); !r.from.Settled(); time.Sleep(lastChunksLimit / 4) {
				r.from.Advance(progress.Thorough)
			}
			clear(r.source.data)
			s := &placed{memory: make([]byte, oneChunk)}
			for r.hear().Accept(s); r.to.Flying(); {
				r.to.Advance(progress.Thorough)
			}
			require.Equal(t, []bool{false}, s.ends)
			require.Zero(t, r.closed)
		},
	} {
		for seed := range suite.Pick[uint64](12, 3) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := rehearseUnasked(t, seed)
					time.Sleep(time.Millisecond)
					play(t, r)
					require.Zero(t, r.to.Held())
				})
			})
		}
	}
}

func TestAChunkGoesUnaskedOnlyAfterAGrantAndUnderCredit(t *testing.T) {
	r, settle := newRehearsal(t, 1)
	first := sendCommitted(r.from.other)
	require.NotEmpty(t, first.rooms())
	settle()
	accept(r.to.announced[0])
	r.until(func() bool { return first.done })

	require.NotEmpty(t, send(r.from.other, 1, oneChunk).rooms(), "its program may cancel it")
	unasked := 0
	for unasked < 100 && sendCommitted(r.from.other).rooms() == nil {
		unasked++
	}
	require.Equal(t, terms[wire.Received].Widest/wire.Received.Cost(oneChunk), unasked)
}
