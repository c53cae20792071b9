package engine

// history holds the signatures of a communicator's latest calls. A rank that only
// sends may be any number of calls ahead of one that disagrees with it, so a run of
// equal calls takes one entry.
type history struct {
	current callRun
	earlier retired[callRun]
}

type callRun struct {
	signature signature
	calls     uint64
}

func (h *history) add(s signature) {
	if h.current.signature != s {
		h.beginRun(s)
	}
	h.current.calls++
}

func (h *history) beginRun(s signature) {
	if h.current.calls > 0 {
		h.earlier.add(h.current)
	}
	h.current = callRun{signature: s}
}

// back returns the signature of the call that many before the latest, if known.
func (h *history) back(calls uint64) signature {
	run := h.current
	for age := 0; calls >= run.calls; age++ {
		if age == len(h.earlier.items) {
			return signature{}
		}
		calls, run = calls-run.calls, h.earlier.back(age)
	}
	return run.signature
}

// count gives a call the next number. Its signature may be unknown.
func (c *Comm) count(s signature) {
	if !c.stream {
		c.calls++
		c.history.add(s)
	} else {
		c.history.current = callRun{s, 1}
	}
}

// recall returns this rank's signature for a call that it has begun.
func (c *Comm) recall(call uint32) signature { return c.history.back(uint64(c.calls - call)) }
