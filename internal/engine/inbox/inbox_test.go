package inbox

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

const self, ranks = 0, 4

// ledger counts the messages that are set aside now, and those that have left.
type ledger struct{ aside, gone int }

func (l *ledger) SetAside(*Message) { l.aside++ }

func (l *ledger) Gone(_ *Message, aside bool) {
	l.gone++
	if aside {
		l.aside--
	}
}

type long struct {
	data  []byte
	whole bool
}

func (l *long) Whole() bool   { return l.whole }
func (l *long) Bytes() []byte { return l.data }

func firstAwaited(b *Inbox) Long {
	for l := range b.Awaited {
		return l
	}
	return nil
}

func body(serial uint32) []byte { return bytes.Repeat([]byte{byte(serial)}, int(serial*37%400)) }

// traffic returns what comes through each rank if every origin mixes direct messages and
// broadcasts to two objects. Call numbers the messages of one origin to one object.
func traffic(random *rand.Rand, messages int) (lanes [ranks][]Message) {
	type sent struct {
		serial, broadcasts uint32
		direct             bool
	}
	var history [ranks][2]sent
	for range messages {
		origin, object := 1+random.IntN(ranks-1), random.IntN(2)
		s := &history[origin][object]
		m := Message{Envelope{transport.Header{Kind: wire.Active, Stream: uint64(object), Call: s.serial, Count: uint64(s.broadcasts)}, origin}, body(s.serial), nil}
		s.serial++
		if random.IntN(3) > 0 {
			s.direct = true
		} else {
			s.broadcasts++
			fenced := []int{ranks}
			if s.direct {
				fence := transport.Header{Kind: wire.Active | wire.Fence, Stream: m.Stream, Count: uint64(s.broadcasts)}
				lanes[origin] = append(lanes[origin], Message{Envelope: Envelope{fence, origin}})
				fenced, s.direct = append(fenced, self), false
			}
			m.Kind, m.Count, m.From = wire.Active|wire.Relayed, Relay(origin, s.broadcasts), 1+(origin+object)%(ranks-1)
			m.Payload = wire.AppendFenced(m.Payload, fenced)
		}
		lanes[m.From] = append(lanes[m.From], m)
	}
	for _, lane := range lanes {
		for i := range lane {
			if random.IntN(8) == 0 {
				lane[i].Payload, lane[i].Long = nil, &long{data: lane[i].Payload}
			}
		}
	}
	return lanes
}

func TestEachOriginsOrderHoldsInAnyOrderOfArrival(t *testing.T) {
	const messages = 120
	for seed := range uint64(200) {
		random, owner := rand.New(rand.NewPCG(seed, 1)), new(ledger)
		b, lanes := New(self, ranks, new(pool.Bytes), owner), traffic(random, messages)
		total, next := len(slices.Concat(lanes[:]...)), map[sequenceKey]uint32{}
		var longs []Long
		complete := func(l Long) {
			if l != nil {
				l.(*long).whole = true
				b.Arrived()
			}
		}
		for step := 0; owner.gone < total; step++ {
			if step == 1000*total {
				t.Fatalf("seed %d: %d messages are stuck", seed, b.Len())
			}
			switch action := random.IntN(8); {
			case action < ranks && len(lanes[action]) > 0:
				m := lanes[action][0]
				b.Put(m.From, &m.Header, m.Payload, m.Long)
				clear(m.Payload)
				lanes[action], longs = lanes[action][1:], append(longs, m.Long)
			case action == ranks && seed%2 == 0 && len(longs) > 0: // otherwise bytes come only when awaited
				complete(longs[random.IntN(len(longs))])
			case action == ranks+1:
				complete(firstAwaited(b))
			case action > ranks+1 && b.Next() != nil:
				m := b.Next()
				key, payload := sequenceKey{m.Origin(), m.Stream}, m.Bytes()
				if m.Kind&wire.Relayed != 0 {
					payload, _ = wire.SplitFenced(payload, self)
				}
				if m.Call != next[key] || !m.whole() || m.Kind&wire.Fence != 0 || !bytes.Equal(body(m.Call), payload) {
					t.Fatalf("seed %d: got %+v in place of message %d", seed, m, next[key])
				}
				next[key]++
				b.Done()
			}
		}
		handled := 0
		for _, n := range next {
			handled += int(n)
		}
		require.Equal(t, []int{messages, 0, 0}, []int{handled, b.Len(), owner.aside}, "seed %d", seed)
		b.Forget(0)
		b.Forget(1)
		require.Empty(t, b.sequences)
	}
}

// drain returns the first byte of each message that can be handled.
func drain(b *Inbox) (order string) {
	for m := b.Next(); m != nil; m = b.Next() {
		order += string(m.Bytes()[:1])
		b.Done()
	}
	return order
}

func TestSendersTakeTurns(t *testing.T) {
	b := New(self, ranks, new(pool.Bytes), new(ledger))
	for _, from := range []byte("1111112223") {
		b.Put(int(from-'0'), &transport.Header{Kind: wire.Active}, []byte{from}, nil)
	}
	require.Equal(t, "123"+"12"+"12"+"111", drain(b))
}

func TestOnlyItsOwnSequenceWaitsForALongMessage(t *testing.T) {
	b, late := New(self, ranks, new(pool.Bytes), new(ledger)), &long{data: []byte("a")}
	first, second := &transport.Header{Kind: wire.Active, Stream: 1}, &transport.Header{Kind: wire.Active, Stream: 2}
	b.Put(1, first, nil, late)
	b.Put(1, first, []byte("b"), nil)
	b.Put(1, second, []byte("c"), nil)
	b.Put(2, first, []byte("d"), nil)
	require.ElementsMatch(t, []byte("cd"), []byte(drain(b)))
	require.Same(t, late, firstAwaited(b))
	late.whole = true
	b.Arrived()
	require.Equal(t, "ab", drain(b))
	b.Put(1, first, []byte("e"), nil)
	require.Equal(t, "e", drain(b))
	require.True(t, b.Stageable(first), "the sequence is gone")
}

func TestALogTakesLittleMoreThanItsBytes(t *testing.T) {
	const messages, size = 20_000, 64
	var l log
	var buffers pool.Bytes
	m := Message{Envelope{transport.Header{Kind: wire.Active, Stream: 1 << 60, Shape: 1 << 61}, 1}, make([]byte, size), nil}
	for i := range messages {
		m.Call = uint32(i % 2) // two methods in turn
		l.push(&buffers, m.From, &m.Header, m.Payload, nil)
	}
	taken := 0
	for _, chunk := range l.chunks.All() {
		taken += cap(chunk)
	}
	require.Less(t, taken, messages*size*5/4)
}
