package shm

import (
	"sync/atomic"
	"unsafe"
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
	offsets   [2]int
	_         [24]byte
}

// Lease identifies a lease among those of one rank. Zero is none.
type Lease uint64

// Offer opens two runs of the given size to peers, or returns zero if they could
// not reach them. sameProcess says that any address is valid for peers.
func (e *Endpoint) Offer(runs [2]unsafe.Pointer, size int, sameProcess bool) Lease {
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
			l.addresses, l.offsets = runs, offsets
			l.id.Store(id)
			return Lease(id)
		}
	}
	return 0
}

// End ends a lease. If peers may not have finished with it, await must be given,
// and is called for as long as one of them is still at work.
func (e *Endpoint) End(id Lease, peers []int, await func() (giveUp bool)) {
	l := &e.mailbox.leases[id%leasesPerRank]
	l.id.Store(0)
	for _, peer := range peers {
		pins := &e.memory.Mailbox(peer).pins
		for seen := pins.Load(); seen%2 == 1 && pins.Load() == seen; {
			if await() {
				return
			}
		}
	}
	l.addresses = [2]unsafe.Pointer{}
}

// Pin begins a short stretch of work in peers' leases.
func (e *Endpoint) Pin() { e.mailbox.pins.Add(1) }

// Unpin ends it.
func (e *Endpoint) Unpin() { e.mailbox.pins.Add(1) }

// Leased returns the runs of a peer's lease, valid until Unpin, unless it has ended.
func (e *Endpoint) Leased(peer int, id Lease, size int) (runs [2]unsafe.Pointer, ok bool) {
	l := &e.Link(peer).mailbox.leases[id%leasesPerRank]
	if l.id.Load() != uint64(id) {
		return runs, false
	}
	if l.addresses[0] != nil {
		return l.addresses, true
	}
	for i, offset := range l.offsets {
		view, err := e.heap.View(peer, offset, size)
		if err != nil {
			e.err = err
			return runs, false
		}
		runs[i] = unsafe.Pointer(&view[0])
	}
	return runs, true
}
