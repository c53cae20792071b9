package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/tutti/tutti/internal/transport"
)

// A lease opens a rank's source and destination to its peers for one call. They
// work there only while pinned, and check the lease after pinning, so an owner
// that ends it early need only wait for those that are pinned at that moment.

const leasesPerRank = 8

type lease struct {
	// id is zero when free. It is stored last, and publishes the rest.
	id atomic.Uint64
	// The memory is at these addresses within a process, and otherwise at these
	// offsets of the owner's heap.
	addresses [2]unsafe.Pointer
	offsets   [2]atomic.Int64
	_         [24]byte
}

// Offer opens two runs of the given size to peers, or returns zero if they could
// not reach them. sameProcess says that any address is valid for peers.
func (e *Endpoint) Offer(runs [2]unsafe.Pointer, size int, sameProcess bool) transport.Lease {
	var offsets [2]int
	if !sameProcess {
		if !e.heap.InUse() {
			return 0
		}
		for i, run := range runs {
			if offsets[i] = e.heap.Offset(run, size); offsets[i] < 0 {
				return 0
			}
		}
		runs = [2]unsafe.Pointer{}
	}
	for i := range e.mailbox.leases {
		if l := &e.mailbox.leases[i]; l.id.Load() == 0 {
			e.leasesMade++
			id := e.leasesMade*leasesPerRank + uint64(i)
			for i := range runs {
				atomic.StorePointer(&l.addresses[i], runs[i])
				l.offsets[i].Store(int64(offsets[i]))
			}
			l.id.Store(id)
			return transport.Lease(id)
		}
	}
	return 0
}

// End ends a lease.
func (e *Endpoint) End(id transport.Lease) {
	l := &e.mailbox.leases[id%leasesPerRank]
	l.id.Store(0)
	atomic.StorePointer(&l.addresses[0], nil)
	atomic.StorePointer(&l.addresses[1], nil)
}

// Pinned identifies the stretch of work that the peer is in, or returns zero.
func (l *Link) Pinned() uint32 {
	pins := l.mailbox.pins.Load()
	return pins * (pins % 2)
}

// Pin begins a short stretch of work in peers' leases.
func (e *Endpoint) Pin() { e.mailbox.pins.Add(1) }

// Unpin ends it.
func (e *Endpoint) Unpin() { e.mailbox.pins.Add(1) }

// Leased returns the runs of a peer's lease, valid until Unpin, unless it has ended.
func (l *Link) Leased(id transport.Lease, size int) (runs [2]unsafe.Pointer, ok bool) {
	e, peer, lease := l.endpoint, l.peer, &l.mailbox.leases[id%leasesPerRank]
	var offsets [2]int64
	for i := range runs {
		runs[i], offsets[i] = atomic.LoadPointer(&lease.addresses[i]), lease.offsets[i].Load()
	}
	if lease.id.Load() != uint64(id) { // read last, so that the rest is this lease's
		return runs, false
	}
	if runs[0] != nil {
		return runs, true
	}
	for i, offset := range offsets {
		view, err := e.heap.View(peer, int(offset), size)
		if err != nil {
			e.err = err
			return runs, false
		}
		runs[i] = unsafe.Pointer(&view[0])
	}
	return runs, true
}
