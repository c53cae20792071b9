package codec

import "slices"

// Slices of these sizes, in bytes, are worth allocating ahead: for shorter ones
// that is cheap anyway, and longer ones would not stay cached.
const (
	SmallestStocked = 2 << 10
	largestStocked  = 256 << 10
)

// Stock lets a receiver allocate its next message's slices while it is idle. A
// handler may keep what it gets, so each needs fresh memory, and finding and first
// touching that takes longer than the message's whole way. A [Binder] offers a
// stock by a method Stock() *Stock.
type Stock struct {
	ready  [][]byte
	wanted []int // the sizes cloned since the last Refill
}

// stockLimit bounds the slices kept ready.
const stockLimit = 4

// clone returns a copy of src. Go aligns an allocation for any pointer-free type
// whose size divides it. The stock may be nil.
func (s *Stock) clone(src []byte) []byte {
	if s != nil && len(src) <= largestStocked {
		if len(s.wanted) < stockLimit {
			s.wanted = append(s.wanted, len(src))
		}
		if i := slices.IndexFunc(s.ready, func(b []byte) bool { return len(b) == len(src) }); i >= 0 {
			own := s.ready[i]
			s.ready = slices.Delete(s.ready, i, i+1)
			copy(own, src)
			return own
		}
	}
	// The compiler fuses this make and copy, so the memory is not zeroed first.
	own := make([]byte, len(src))
	copy(own, src)
	return own
}

// Refill allocates slices like those of the latest messages.
func (s *Stock) Refill() {
	for _, size := range s.wanted {
		if len(s.ready) == stockLimit {
			s.ready = slices.Delete(s.ready, 0, 1)
		}
		s.ready = append(s.ready, make([]byte, size))
	}
	s.wanted = s.wanted[:0]
}
