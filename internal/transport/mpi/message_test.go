package mpi

import (
	"math"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tutti/tutti/internal/transport"
)

// The transport as a whole runs its conformance suite under mpirun, in test/.

func sample() []byte {
	m := make([]byte, envelopeSize+frameSize(3))
	envelope{source: 2, length: uint32(len(m)), number: 5, credit: 7}.encode(m)
	encodeFrameHeader(m[envelopeSize:], transport.Header{Stream: 1, Shape: 2, Count: 3, Call: 4, Kind: 255}, 3)
	copy(m[envelopeSize+frameHeaderSize:], "abc")
	return m
}

func TestMessageRoundTrip(t *testing.T) {
	e, err := decodeEnvelope(sample(), 3)
	require.NoError(t, err)
	assert.Equal(t, envelope{source: 2, length: 56, number: 5, credit: 7}, e)
	var f transport.Frame
	require.NoError(t, decodeFrame(&f, sample()[envelopeSize:]))
	assert.Equal(t, transport.Header{Stream: 1, Shape: 2, Count: 3, Call: 4, Kind: 255}, f.Header)
	assert.Equal(t, "abc", string(f.Payload))
}

func TestMalformedMessages(t *testing.T) {
	m := sample()
	_, err := decodeEnvelope(m, 2)
	require.ErrorContains(t, err, "from rank 2 of 2")
	for n := range m {
		_, err := decodeEnvelope(m[:n], 3)
		require.Error(t, err)
		require.Error(t, decodeFrame(new(transport.Frame), m[min(n, envelopeSize):n]))
	}
	huge := make([]byte, 2*transport.MaxPayload)
	encodeFrameHeader(huge, transport.Header{}, transport.MaxPayload+1)
	require.Error(t, decodeFrame(new(transport.Frame), huge))
}

func FuzzDecode(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, m []byte) {
		e, err := decodeEnvelope(m, 4)
		if err != nil {
			return
		}
		var frame transport.Frame
		for rest := m[envelopeSize:e.length]; decodeFrame(&frame, rest) == nil; rest = rest[frameSize(len(frame.Payload)):] {
			again := make([]byte, frameHeaderSize)
			encodeFrameHeader(again, frame.Header, len(frame.Payload))
			require.Equal(t, rest[:frameHeaderSize], again)
		}
	})
}

func TestInboxOrdersMessagesAcrossAWrap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []uint32
		for i := range uint32(8) {
			want = append(want, math.MaxUint32-3+i)
		}
		p := peer{expected: want[0]}
		var got []uint32
		for _, number := range rapid.Permutation(want).Draw(t, "arrivals") {
			for p.insert(&message{number: number}); p.readable(); p.expected++ {
				got, p.inbox = append(got, p.inbox.number), p.inbox.next
			}
		}
		require.Equal(t, want, got)
	})
}

func TestPool(t *testing.T) {
	var p pool
	m := p.get(largeMessage)
	assert.Zero(t, uintptr(unsafe.Pointer(&m.bytes[envelopeSize+frameHeaderSize]))%64)
	m.holders++
	p.put(m)
	assert.NotSame(t, m, p.get(largeMessage), "a message that is still being sent was recycled")
	p.put(m)
	assert.Same(t, m, p.get(smallMessage+1))
}

func TestPoolsReuseMemoryAfterBurstsAndRuns(t *testing.T) {
	burst := func(p *pool) (messages []*message, places []uintptr) {
		for i := range 200 {
			m := p.get([]int{smallMessage, largeMessage}[i%2])
			messages, places = append(messages, m), append(places, uintptr(unsafe.Pointer(&m.bytes[0])))
		}
		return messages, places
	}
	var p, next pool
	messages, first := burst(&p)
	for _, m := range messages {
		p.put(m)
	}
	_, second := burst(&p)
	assert.ElementsMatch(t, first, second)
	p.close() // with all of them still held
	_, third := burst(&next)
	assert.Equal(t, first, third)
}
