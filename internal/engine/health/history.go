package health

import (
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fifo"
)

// history holds the signatures of a communicator's latest calls. A rank that only
// sends may be many calls ahead of one that disagrees with it, so a run of equal
// calls takes one entry.
type history struct {
	current callRun
	earlier fifo.Recent[callRun]
}

type callRun struct {
	signature wire.Signature
	calls     uint64
}

func (h *history) add(s wire.Signature) {
	if h.current.signature != s {
		h.beginRun(s)
	}
	h.current.calls++
}

func (h *history) beginRun(s wire.Signature) {
	if h.current.calls > 0 {
		h.earlier.Add(h.current)
	}
	h.current = callRun{signature: s}
}

// back returns the signature of the call that many before the latest, if known.
func (h *history) back(calls uint64) wire.Signature {
	run := h.current
	for age := 0; calls >= run.calls; age++ {
		if age == h.earlier.Len() {
			return wire.Signature{}
		}
		calls, run = calls-run.calls, h.earlier.Back(age)
	}
	return run.signature
}
