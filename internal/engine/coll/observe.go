package coll

import (
	"cmp"

	"github.com/tutti/tutti/internal/engine/observe"
)

// Bytes returns the size of the call's Src or, on a rank that has none, of its Dst.
func (call *Call) Bytes() int {
	if call.Type == nil {
		return 0
	}
	return cmp.Or(call.Src.Len, call.Dst.Len) * call.Type.Size()
}

// endObserved ends a call that has gone through Run.
func (ch *Channel) endObserved(ob *observe.Observer, c observe.Call, call *Call) {
	if p := ch.counted; p != nil { // or else it was refused
		ob.Describe(c.Subject, call.Bytes(), p.Algorithm)
	}
	ob.EndMeeting(c)
}

// repeatedBytes is Call.Bytes for the calls that Repeat runs.
func (p *Program) repeatedBytes() int { return cmp.Or(p.srcLen, p.dstLen) * p.Kernel.ElemSize }
