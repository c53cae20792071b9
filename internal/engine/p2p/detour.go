package p2p

import "github.com/tutti/tutti/internal/engine/link"

// Detour lets a send and a receive be matched as usual, and then move the bytes by their own
// means, as between devices. They do so if both have one with the same key, unless the message
// has had to be buffered to let its sender go on.
type Detour struct {
	// Key is not zero.
	Key uint32

	// These are set by the time that the transfer ends. Serial tells the message from its
	// sender's others. A send that has failed after it got one may yet be taken by its receiver.
	Serial uint64
	Taken  bool
}

// offerDetour precedes the start of a send.
func (o *Operation) offerDetour() {
	if o.detour != nil {
		o.out.Header.Call, o.out.Divertible = o.detour.Key, true
	}
}

// noteDetour follows the start of a send, and its end.
func (o *Operation) noteDetour() {
	if o.detour != nil {
		o.detour.Serial, o.detour.Taken = o.out.Diversion()
	}
}

// takeDetour reports whether the receive has ended by one.
func (r *receive) takeDetour(in *link.Incoming) bool {
	d := r.operation.detour
	if d == nil || d.Key != in.Header().Call {
		return false
	}
	if d.Serial = in.Divert(); d.Serial == 0 {
		return false
	}
	d.Taken = true
	r.finish(nil)
	return true
}
