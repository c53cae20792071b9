// Package transport defines how frames travel between ranks. Its subpackages
// carry them within a process, through shared memory and over MPI.
package transport

import "unsafe"

// MaxPayload is the largest payload of one frame, in bytes, on every
// transport. The engine cuts longer messages into frames.
const MaxPayload = 128 << 10

// NetworkPayload is the best size for the frames of a long message to another
// host. With all headers it stays under 64 KiB, up to which Open MPI sends over
// TCP without a handshake and Linux handles a send as one packet.
const NetworkPayload = 64<<10 - 512

// Header is the part of a frame that the engine reads to route and check it.
// A transport delivers it unchanged and gives it no meaning.
type Header struct {
	Stream uint64
	Shape  uint64
	Count  uint64
	Call   uint32
	Kind   uint8
}

// Frame is a received header and payload. The payload is aligned to 8 bytes.
type Frame struct {
	Header
	Payload []byte
	// Lent says that the payload is the sender's own memory, and read-only.
	Lent bool
}

// Transport is one rank's end of a reliable, ordered channel of frames to each
// of its peers. Peers are numbered from zero; a rank never addresses itself.
//
// No method but Close waits, and none is safe for concurrent use.
type Transport interface {
	// Port returns the channels to and from a peer. A peer costs next to nothing until then.
	Port(peer int) Port

	// Progress sends what was held back and advances transfers under way. It
	// returns the peers that may have frames waiting, in a slice that is valid
	// until the next Progress, and the transport's first failure, if any.
	Progress() (senders []int, err error)

	// Unsent reports whether a frame still needs Progress calls from this rank
	// in order to reach its peer.
	Unsent() bool

	// Close releases the transport and discards frames that nobody took. Every
	// rank calls it, and it may wait for the others.
	Close() error
}

// Pinned is a transport that may be tied to the thread that made it.
type Pinned interface {
	// OneThread reports whether only that thread can move frames. Others may use the
	// transport all the same: what they send is queued.
	OneThread() bool
	// OnThread reports whether the caller can move frames.
	OnThread() bool
}

// Port is a transport's channels to and from one peer. The frames in flight to a peer
// that takes none are bounded, and do not keep frames to other peers from going.
type Port interface {
	// Reserve lends a buffer of size bytes, aligned to 8, for the next frame, or reports
	// that there is no room yet. Send must follow before the next Reserve or Reuse on
	// any port.
	Reserve(size int) (payload []byte, ok bool)

	// Reuse is Reserve for the payload of the frame that from.Peek returned, which then
	// travels on without a copy. It may always decline. from.Release is still due, after Send.
	Reuse(from Port) bool

	// Send publishes the reserved frame. If more is set, the transport may hold it back
	// to share a message with later frames, until a Send without more, or Progress.
	Send(h Header, more bool)

	// Peek returns the oldest unreleased frame from the peer, or nil. The frame is
	// the caller's to read and write until Release.
	Peek() *Frame

	// Release gives back the frame that Peek returned.
	Release()

	// Put sends a copy of a payload, if there is room.
	Put(f *Form, stream uint64, call uint32, payload unsafe.Pointer) bool
	// Expect is Peek for a caller that wants just one frame, and looks for it that many
	// more times. It returns the payload if the frame is the one described, and is no loan.
	Expect(f *Form, stream uint64, call uint32, polls int) (payload unsafe.Pointer, arrived bool)
	// Await reports whether a frame is waiting, for which it looks that many more times.
	Await(polls int) bool
}

// Form is what the frames of one step of a repeated call have in common. The methods that take
// one count nanoseconds, and Go keeps only a few arguments in registers.
type Form struct {
	Shape, Count uint64
	Size         int // of the payload
	// Bits that are set in Ignored may differ in the kind of a frame that is expected.
	Kind, Ignored uint8
}
