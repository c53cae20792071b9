package coll

import (
	"cmp"
	"context"
	"unsafe"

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

// repeatObserved is repeat in a Run that is profiled.
func (ch *Channel) repeatObserved(ctx context.Context, ob *observe.Observer, p *Program, dst, src unsafe.Pointer) (ran bool, err error) {
	bytes := cmp.Or(p.srcLen, p.dstLen) * p.Kernel.ElemSize
	c := ob.Count(p.Signature.Shape.Call, bytes)
	if ran, err = ch.repeat(ctx, p, dst, src); ran {
		ob.Describe(c.Subject, bytes, p.Algorithm)
		ob.EndMeeting(c)
	}
	return ran, err
}
