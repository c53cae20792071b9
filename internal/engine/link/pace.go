package link

import (
	"time"

	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/memory"
)

// When bytes flow one way, no buffer comes back warm. If the peer's core is far
// away, winning a buffer's lines back takes much longer than writing past the
// caches; if it shares a cache with this one, the peer is better served from there.
// A virtual machine hides which is so, and moves its cores, so the sender times both.

const (
	// Now and then a frame is filled the way that seemed worse: at once after a change of
	// mind, and then ever more rarely. Streaming takes as long wherever the peer is, so it
	// seldom needs a trial.
	plainTrialEvery, streamedTrialEvery = 32, 512
	// streamingEdge is how many times as long a plain fill must take before streaming
	// pays, since that also has the peer read from memory.
	streamingEdge = 1.5
)

// pace is the recent time to fill a peer's cold buffers, in nanoseconds a byte.
type pace struct {
	plain, streamed float64
	streaming       bool
	// The next trial is due in untilTrial frames, out of interval.
	untilTrial, interval int
}

// streams decides for the next frame.
func (p *pace) streams() bool {
	if better := p.streamed > 0 && p.plain > streamingEdge*p.streamed; better != p.streaming {
		p.streaming, p.untilTrial, p.interval = better, 1, 1
	}
	if p.untilTrial > 0 {
		p.untilTrial--
		return p.streaming
	}
	longest := streamedTrialEvery
	if p.streaming {
		longest = plainTrialEvery
	}
	p.interval = min(4*p.interval+1, longest)
	p.untilTrial = p.interval
	return !p.streaming
}

func (p *pace) record(streamed bool, took float64) {
	recent := &p.plain
	if streamed {
		recent = &p.streamed
	}
	// Only rises are damped: they may be page faults or a lost core.
	if *recent == 0 || took < *recent {
		*recent = took
	} else {
		*recent = min(took, 1.25**recent)
	}
}

// Fill is the writing of one frame. The zero value is plain, and not timed.
type Fill struct {
	// Stream says to write past the caches.
	Stream bool
	peer   *Peer
	bytes  int
	began  time.Duration
}

// BeginFill is called before bytes that flow one way are copied into the reserved frame. It
// leaves memory that is not contiguous alone.
func (p *Peer) BeginFill(from *memory.Memory, bytes int) Fill {
	loop := p.network.loop
	if bytes < machine.SmallestChunk || from.Scattered != nil || p.shared == nil || !p.shared.Cold() || loop.Machine().Crowded() {
		return Fill{}
	}
	p.network.paced++
	return Fill{p.pace.streams(), p, bytes, loop.Now()}
}

// End is called after the copy.
func (f Fill) End() {
	if p := f.peer; p != nil {
		p.pace.record(f.Stream, float64(p.network.loop.Now()-f.began)/float64(f.bytes))
	}
}

// Paced counts the frames whose filling has been timed.
func (n *Network) Paced() uint64 { return n.paced }
