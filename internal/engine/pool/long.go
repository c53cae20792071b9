package pool

import "sync"

// Long is a buffer of any length that several may hold, and that no rank's lock need guard until
// they do. Between uses it is the collector's, so it counts against no limit.
type Long struct {
	Bytes   []byte
	holders int
}

var longs = sync.Pool{New: func() any { return new(Long) }}

// GetLong returns n bytes of any content, held once. It is safe for concurrent use.
func GetLong(n int) *Long {
	l := longs.Get().(*Long)
	if n > cap(l.Bytes) || n > 0 && cap(l.Bytes) > 2*n { // a queue of messages must cost about its bytes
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
