package mpi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/transport"
)

// Unless it is bare, an MPI message is an envelope and then any number of frames, each a header
// and a payload padded to 8 bytes. All numbers are little-endian.
const (
	envelopeSize    = 16
	frameHeaderSize = 32

	smallPayload = 8 << 10
	smallMessage = envelopeSize + frameHeaderSize + smallPayload
	largeMessage = envelopeSize + frameHeaderSize + transport.MaxPayload
)

// envelope repeats the length that MPI_Status has, which spares a call per message.
type envelope struct {
	source uint32
	length uint32 // of the whole message
	number uint32 // counts the messages with frames from source to this rank
	credit uint32 // the total cost of this rank's messages that source has released
}

func (e envelope) encode(to []byte) {
	binary.LittleEndian.PutUint32(to[0:], e.source)
	binary.LittleEndian.PutUint32(to[4:], e.length)
	binary.LittleEndian.PutUint32(to[8:], e.number)
	binary.LittleEndian.PutUint32(to[12:], e.credit)
}

// decodeEnvelope reads the envelope of the message at the start of from, in a
// job of the given size.
func decodeEnvelope(from []byte, ranks int) (envelope, error) {
	if len(from) < envelopeSize {
		return envelope{}, errors.New("truncated message")
	}
	e := envelope{
		source: binary.LittleEndian.Uint32(from[0:]),
		length: binary.LittleEndian.Uint32(from[4:]),
		number: binary.LittleEndian.Uint32(from[8:]),
		credit: binary.LittleEndian.Uint32(from[12:]),
	}
	if e.source >= uint32(ranks) || e.length < envelopeSize || e.length > uint32(len(from)) {
		return envelope{}, fmt.Errorf("malformed message: %d bytes from rank %d of %d", e.length, e.source, ranks)
	}
	return e, nil
}

// frameSize returns the room that a frame takes in a message.
func frameSize(payload int) int { return frameHeaderSize + (payload+7)&^7 }

func encodeFrameHeader(to []byte, h transport.Header, payload int) {
	binary.LittleEndian.PutUint64(to[0:], h.Stream)
	binary.LittleEndian.PutUint64(to[8:], h.Shape)
	binary.LittleEndian.PutUint64(to[16:], h.Count)
	binary.LittleEndian.PutUint32(to[24:], h.Call)
	binary.LittleEndian.PutUint32(to[28:], uint32(payload)<<8|uint32(h.Kind))
}

// decodeFrame reads the frame at the start of from into f.
func decodeFrame(f *transport.Frame, from []byte) error {
	if len(from) < frameHeaderSize {
		return errors.New("truncated frame header")
	}
	last := binary.LittleEndian.Uint32(from[28:])
	payload := int(last >> 8)
	if payload > transport.MaxPayload || frameSize(payload) > len(from) {
		return fmt.Errorf("malformed frame: a payload of %d bytes in %d", payload, len(from)-frameHeaderSize)
	}
	f.Header = transport.Header{
		Stream: binary.LittleEndian.Uint64(from[0:]),
		Shape:  binary.LittleEndian.Uint64(from[8:]),
		Count:  binary.LittleEndian.Uint64(from[16:]),
		Call:   binary.LittleEndian.Uint32(from[24:]),
		Kind:   uint8(last),
	}
	f.Payload = from[frameHeaderSize : frameHeaderSize+payload : frameHeaderSize+payload]
	return nil
}

// message is a buffer of smallMessage or largeMessage bytes.
type message struct {
	bytes []byte // the part in use

	// holders is 2 while a message that is passed on without a copy is both in
	// an inbox and being sent, and otherwise 1.
	holders int
	// slot is that of its receive. to is set while it is being sent, as wire under a tag.
	slot int
	to   *peer
	tag  int
	wire []byte
	cost uint32

	// The rest is for a message in an inbox.
	number  uint32
	bare    bool
	pattern int
	next    *message
}

// pool recycles messages, the most recently used first, as it is still cached.
type pool struct {
	small, large []*message // idle
	buffers      [][]byte   // all that it has taken from the arena
}

func (p *pool) listFor(size int) (list *[]*message, capacity int) {
	if size <= smallMessage {
		return &p.small, smallMessage
	}
	return &p.large, largeMessage
}

// get returns a message of the given length.
func (p *pool) get(size int) *message {
	list, capacity := p.listFor(size)
	var m *message
	if last := len(*list) - 1; last >= 0 {
		m, *list = (*list)[last], (*list)[:last]
	} else {
		m = p.newMessage(capacity)
	}
	m.bytes, m.holders = m.bytes[:size], 1
	return m
}

// put ends one hold on m.
func (p *pool) put(m *message) {
	if m.holders--; m.holders == 0 {
		list, _ := p.listFor(cap(m.bytes))
		*list = append(*list, m)
	}
}

// newMessage starts the first payload on a cache line, for the SIMD kernels.
func (p *pool) newMessage(capacity int) *message {
	const line = 64
	const skip = -(envelopeSize + frameHeaderSize) & (line - 1)
	buffer := mpi.Alloc(skip + capacity)
	p.buffers = append(p.buffers, buffer)
	return &message{bytes: buffer[skip : skip : skip+capacity]}
}

// close returns the memory of all messages to the arena, held or not. MPI must
// have no request on any of them.
func (p *pool) close() {
	// Backwards, so that the next pool gets them in the same order, and so first
	// those that MPI has registered.
	for _, buffer := range slices.Backward(p.buffers) {
		mpi.Free(buffer)
	}
	*p = pool{}
}
