package shm

// tradable is how many of a rank's buffers of one size may stay with the ranks
// that receive them, and how many a rank keeps. The others always go home, so
// that a rank that only sends never runs out.
const tradable = 2

// pool hands out one rank's buffers of one size.
type pool struct {
	first, count int // their indices among the rank's buffers
	kept         [tradable]BufferID
	keptCount    int
}

// take prefers the buffer that this rank read last, whose lines it holds, and
// then its own lowest free one, so that few pages are ever touched.
func (e *Endpoint) take(p *pool) (BufferID, bool) {
	if p.keptCount > 0 {
		p.keptCount--
		return p.kept[p.keptCount], true
	}
	for i := p.first; i < p.first+p.count; i++ {
		if away := &e.mailbox.away[i]; away.Load() == 0 {
			away.Store(1)
			return BufferID(e.rank*buffersPerRank + i), true
		}
	}
	return 0, false
}

// recycle keeps a buffer that has been read, or sends it home.
func (e *Endpoint) recycle(id BufferID, common bool) {
	p := e.poolFor(id.Size())
	if !common && id.index() < p.first+tradable && p.keptCount < tradable {
		p.kept[p.keptCount] = id
		p.keptCount++
		return
	}
	home := e.memory.Mailbox(id.home())
	if home.away[id.index()].Add(^uint32(0)) == 0 {
		e.wakeIf(id.home(), home, wantsFrameOrRoom)
	}
}

func (e *Endpoint) poolFor(size int) *pool {
	if size <= smallSize {
		return &e.small
	}
	return &e.large
}
