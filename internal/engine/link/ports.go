package link

import (
	"unsafe"

	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/transport"
)

// closedPort leads nowhere.
type closedPort struct{}

func (closedPort) Reserve(int) ([]byte, bool)  { return nil, false }
func (closedPort) Reuse(transport.Port) bool   { return false }
func (closedPort) Send(transport.Header, bool) {}
func (closedPort) Peek() *transport.Frame      { return nil }
func (closedPort) Release()                    {}
func (closedPort) Await(int) bool              { return false }

func (closedPort) Put(*transport.Form, uint64, uint32, unsafe.Pointer) bool { return false }

func (closedPort) Expect(*transport.Form, uint64, uint32, int) (unsafe.Pointer, bool) {
	return nil, false
}

// loopback leads from a rank to itself. It always has room, because it delivers each
// frame at once.
type loopback struct {
	closedPort
	peer     *Peer
	reserved []byte
	frames   pool.Records[transport.Frame]
}

func (l *loopback) Reserve(size int) ([]byte, bool) {
	l.reserved = l.peer.network.buffers.Get(size)
	return l.reserved, true
}

func (l *loopback) Send(h transport.Header, _ bool) {
	f := l.frames.Get()
	f.Header, f.Payload = h, l.reserved
	l.peer.dispatch(f, progress.Thorough)
	l.peer.network.buffers.Put(f.Payload)
	l.frames.Put(f)
}
