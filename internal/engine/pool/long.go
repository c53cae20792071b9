package pool

import "sync"

// Long is a buffer of any length, which goes back for reuse when its last holder releases it. The
// collector frees those that stay unused.
type Long struct {
	Bytes   []byte
	holders int
}

// slack lets short messages of all sizes share a buffer.
const slack = 64 << 10

var longs = sync.Pool{New: func() any { return new(Long) }}

// GetLong returns n bytes of any content, held once.
func GetLong(n int) *Long {
	l := longs.Get().(*Long)
	if n > cap(l.Bytes) || cap(l.Bytes) > 2*n+slack { // a queue of messages must cost about its bytes
		l.Bytes = make([]byte, n)
	}
	l.Bytes, l.holders = l.Bytes[:n], 1
	return l
}

// Foreign returns memory of the caller's as a Long that is held once, and never used again.
func Foreign(b []byte) *Long { return &Long{Bytes: b, holders: 2} }

// Hold adds a holder.
func (l *Long) Hold() { l.holders++ }

// Release undoes GetLong or Hold. l may be nil.
func (l *Long) Release() {
	if l == nil {
		return
	}
	if l.holders--; l.holders == 0 {
		longs.Put(l)
	}
}
