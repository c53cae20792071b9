package engine

import (
	"time"
)

// When bytes flow one way, no buffer comes back warm. If the peer's core is far
// away, winning a buffer's lines back takes much longer than writing past the
// caches; if it shares a cache with this one, the peer is better served from there.
// A virtual machine hides which is so, and moves its cores, so the sender times both.

const (
	// trialEvery is how often a frame is filled the way that seemed worse.
	trialEvery = 32
	// streamingEdge is how many times as long a plain fill must take before streaming
	// pays, since that also has the peer read from memory.
	streamingEdge = 1.5
)

// pace is the recent time to fill a peer's cold buffers, in nanoseconds a byte.
type pace struct {
	plain, streamed float64
	frames          uint
}

// streams decides for the next frame.
func (p *pace) streams() bool {
	p.frames++
	better := p.streamed > 0 && p.plain > streamingEdge*p.streamed
	return better != (p.frames%trialEvery == 0)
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

// fill is the writing of one frame. The zero value is plain, and not timed.
type fill struct {
	pace   *pace
	stream bool
	bytes  int
	began  time.Duration
}

// beginFill is called before contiguous memory is copied into the frame reserved for p.
func (e *Engine) beginFill(p *peer, bytes int) fill {
	if bytes < pipelineChunk || p.shared == nil || !p.shared.Cold() || e.machine.crowded {
		return fill{}
	}
	return fill{&p.pace, p.pace.streams(), bytes, now()}
}

func (f fill) end() {
	if f.pace != nil {
		f.pace.record(f.stream, float64(now()-f.began)/float64(f.bytes))
	}
}
