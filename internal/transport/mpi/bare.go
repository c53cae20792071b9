package mpi

import "github.com/tutti/tutti/internal/transport"

// Programs repeat their calls, so both ends of a channel can predict most headers. A frame
// that they predict goes bare: the message is just its payload, as long as the one that the
// program would have given MPI itself, and so within the same cache lines and eager limits.

// wrapped is the tag of a message that has an envelope. A bare one's holds, from the lowest
// bit: 10 for its number, 2 for its pattern, 2 for its class of size, and a one.
const (
	wrapped  = 0
	numbers  = 1 << 10 // more than a window of messages
	patterns = 4
)

// bareSizes bounds the payloads of each class.
var bareSizes = [4]int{64, 1 << 10, smallPayload, longestBare}

const longestBare = 32 << 10

func bareTag(number uint32, pattern, size int) int {
	class := 0
	for size > bareSizes[class] {
		class++
	}
	return 1<<14 | class<<12 | pattern<<10 | int(number%numbers)
}

// decodeBareTag takes the number of the oldest message that has not been read.
func decodeBareTag(tag int, oldest uint32) (number uint32, pattern, bound int) {
	return oldest + (uint32(tag)-oldest)%numbers, tag >> 10 % patterns, bareSizes[tag>>12%len(bareSizes)]
}

// pattern is a run of frames that differ only in their calls, by equal steps.
type pattern struct {
	header transport.Header // of the latest
	size   int
	step   uint32
}

func (p *pattern) fits(h *transport.Header, size int) bool {
	own := &p.header
	return p.size == size && own.Stream == h.Stream && own.Shape == h.Shape && own.Count == h.Count && own.Kind == h.Kind
}

// predictor is one end's knowledge of a channel. Both ends show it the same frames in order.
type predictor struct {
	patterns [patterns]pattern
	oldest   int
}

// learn takes a frame, and returns the pattern that has predicted it, if any. The sender
// calls it for all frames, and the receiver for those that are not bare.
func (p *predictor) learn(h *transport.Header, size int) (index int, predicted bool) {
	for i := range p.patterns {
		if known := &p.patterns[i]; known.fits(h, size) {
			step := h.Call - known.header.Call
			predicted, known.step, known.header.Call = step == known.step, step, h.Call
			return i, predicted
		}
	}
	p.patterns[p.oldest], p.oldest = pattern{header: *h, size: size}, (p.oldest+1)%patterns
	return 0, false
}

// predict returns the next frame of a pattern.
func (p *predictor) predict(index int) (h transport.Header, size int) {
	known := &p.patterns[index]
	known.header.Call += known.step
	return known.header, known.size
}
