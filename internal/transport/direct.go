package transport

// MaxChunk is the most bytes in a Chunk.
const MaxChunk = 4 << 20

// Unasked marks a lane that its sender has opened. A send on it is not Moved before a receive
// has matched it, so that the lane can then serve another message.
const Unasked uint32 = 1 << 14

// Chunk is a run of memory that a DirectPort sends from, or receives into, where it lies.
type Chunk struct {
	Bytes []byte
	State ChunkState
	// Request is the port's own.
	Request int
}

// ChunkState says what has become of a Chunk.
type ChunkState uint8

// The states. The port uses a chunk's memory while it is Moving or Cancelling.
const (
	Moved ChunkState = iota
	Moving
	Cancelling
	Cancelled
)

// DirectPort is a port that also moves long messages without a copy of its own. They go in
// chunks, on a lane that one end has opened. A lane's sends and receives match in order, and
// have equal lengths.
//
// The methods that take a chunk may decline, and are then called again later.
type DirectPort interface {
	Port

	// Expose reports whether chunks may lie in b, for as long as the caller keeps it.
	Expose(b []byte) bool

	// OpenLane returns a lane, unless there is none left. It is for chunks from the peer or,
	// with Unasked added, for chunks to it.
	OpenLane() (lane uint32, ok bool)
	// CloseLane follows the last chunk on a lane.
	CloseLane(lane uint32)

	StartSend(c *Chunk, lane uint32) bool
	StartReceive(c *Chunk, lane uint32) bool
	// Cancel ends a receive unless a send has matched it. Test tells which.
	Cancel(c *Chunk) bool
	// Test advances a chunk, and reports whether it is Moved or Cancelled.
	Test(c *Chunk) bool
}
