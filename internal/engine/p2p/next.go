package p2p

import (
	"github.com/tutti/tutti/internal/engine/match"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/kernel"
)

// sweepEvery is how many receives may take their messages at once without a look at other peers.
const sweepEvery = 64

// takeNext is the fast path of a blocking receive from a named rank: with nothing else to
// match, it watches for that rank's next frame, and takes it if it is the whole message.
// Anything unusual is left where it is, for a posted receive.
func (m *Mailbox) takeNext(t *Transfer) (status Status, ok bool) {
	loop, width := m.post.loop, t.Type.Size()
	if t.From == match.Any || t.Probe || t.Grow != nil || t.Dst.Scattered != nil || width == 0 ||
		m.posted.Oldest() != nil || m.unexpected.Oldest() != nil || m.post.network.Blocked() {
		return Status{}, false
	}
	from := m.post.network.Peer(m.comm.Team().Members()[t.From])
	port, room, hash := from.Port(), t.Dst.Len*width, t.Type.Hash()
	loop.Observer().Idle()
	if !from.Watch() {
		return Status{}, false
	}
	f := port.Peek()
	if f == nil { // the transport has failed
		return Status{}, false
	}
	size, tag := len(f.Payload), int(f.Shape)
	if f.Kind != wire.Message || f.Stream != m.comm.ID() || f.Count != hash || f.Lent ||
		tag != t.RecvTag && t.RecvTag != match.Any || size > room || t.Exactly && size != room {
		return Status{}, false
	}
	kernel.Copy(t.Dst.Base, memory.Start(f.Payload), size)
	port.Release()
	price := wire.Received.Cost(size)
	from.Arrived(price)
	from.Free(wire.Received, price)
	m.post.network.Moved()
	loop.Observer().Took(from.Rank(), m.comm.ID(), tag, size)
	loop.Tick(sweepEvery)
	if status = (Status{Source: t.From, Tag: tag, Count: t.Dst.Len}); size < room {
		status.Count = size / width
	}
	return status, true
}
