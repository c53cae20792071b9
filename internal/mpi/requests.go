package mpi

import (
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/ccall"
)

// Requests is a set of non-blocking calls under way on one communicator, each
// labelled with a T. The caller of its methods holds the library's lock. Once
// the set has reached its working size, nothing allocates.
//
// Buffers come from [Alloc] or have passed [Exposer.Expose]: on RDMA, others may carry stale data.
type Requests[T any] struct {
	comm *Comm
	lib  *Library

	// A slot is an index into these. A free slot holds MPI_REQUEST_NULL.
	handles []uint64 // an array of MPI_Request, which may use half the space
	labels  []T
	buffers [][]byte

	free      []int32
	indices   []int32
	completed []T
	statuses  []int32 // an array of MPI_Status, for the latest test
}

// open holds every set that is not closed. A job that fails abandons its sets,
// and their buffers must outlive that: MPI may write to them at any later call.
var open sync.Map

// NewRequests returns an empty set.
func NewRequests[T any](c *Comm) *Requests[T] {
	r := &Requests[T]{comm: c, lib: c.Library}
	open.Store(r, nil)
	return r
}

// Close lets the garbage collector have a set that is empty.
func (r *Requests[T]) Close() { open.Delete(r) }

// Len returns the number of calls under way.
func (r *Requests[T]) Len() int { return len(r.labels) - len(r.free) }

// request returns the MPI_Request of a slot.
func (r *Requests[T]) request(slot int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(&r.handles[0]), 4*r.lib.handleWords*slot)
}

// add takes a slot.
func (r *Requests[T]) add(buffer []byte, label T) int {
	if len(r.free) == 0 {
		r.grow()
	}
	slot := int(r.free[len(r.free)-1])
	r.free = r.free[:len(r.free)-1]
	r.labels[slot], r.buffers[slot] = label, buffer
	return slot
}

// remove frees the slot of a call that has completed.
func (r *Requests[T]) remove(slot int) T {
	var none T
	label := r.labels[slot]
	r.labels[slot], r.buffers[slot] = none, nil
	r.free = append(r.free, int32(slot))
	return label
}

func (r *Requests[T]) grow() {
	var none T
	slot := len(r.labels)
	r.handles, r.indices = append(r.handles, 0), append(r.indices, 0)
	r.labels, r.buffers = append(r.labels, none), append(r.buffers, nil)
	r.free, r.statuses = append(r.free, int32(slot)), append(r.statuses, make([]int32, r.lib.statusWords)...)
	if r.lib.handleWords == 1 {
		*(*uint32)(r.request(slot)) = uint32(r.lib.nullRequest)
	} else {
		*(*uintptr)(r.request(slot)) = r.lib.nullRequest
	}
}

// transfer starts one of the point-to-point calls, which share their arguments.
func (r *Requests[T]) transfer(name string, fn uintptr, buffer []byte, peer, tag int, label T) (int, error) {
	l, slot := r.lib, r.add(buffer, label)
	r.prepare(&l.frame, fn, slot, peer, tag)
	return slot, l.Check(name, uintptr(l.frame.Call()))
}

func (r *Requests[T]) prepare(f *ccall.Frame, fn uintptr, slot, peer, tag int) {
	a, buffer := &f.Arguments, r.buffers[slot]
	a[0], a[1], a[2], a[3] = address(unsafe.SliceData(buffer)), uintptr(len(buffer)), r.lib.byteType, uintptr(peer)
	f.Function, a[4], a[5], a[6] = fn, uintptr(tag), r.comm.Handle, uintptr(r.request(slot))
}

// SendAndTest is Send and TestOne, in one crossing into C.
func (r *Requests[T]) SendAndTest(message []byte, peer, tag int, label T) (done bool, err error) {
	l, slot := r.lib, r.add(message, label)
	r.prepare(&l.chain[0], l.fn.isend, slot, peer, tag)
	l.chain[0].Then = &l.watch
	_, done, err = r.test("MPI_Isend or MPI_Test", &l.chain[0], slot, 0)
	return done, err
}

// SendAndListen is SendAndTest with a Receive of any message in between. Go's return from C
// waits for the send's stores to land, so the receive costs next to nothing there.
func (r *Requests[T]) SendAndListen(message []byte, peer, tag int, label T, buffer []byte, listener T) (done bool, receive int, err error) {
	l, slot := r.lib, r.add(message, label)
	receive = r.add(buffer, listener)
	r.prepare(&l.chain[0], l.fn.isend, slot, peer, tag)
	r.prepare(&l.chain[1], l.fn.irecv, receive, l.anySource, l.anyTag)
	l.chain[0].Then, l.chain[1].Then = &l.chain[1], &l.watch
	_, done, err = r.test("MPI_Isend, MPI_Irecv or MPI_Test", &l.chain[0], slot, 0)
	return done, receive, err
}

// Send starts to send message to peer.
func (r *Requests[T]) Send(message []byte, peer, tag int, label T) (slot int, err error) {
	return r.transfer("MPI_Isend", r.lib.fn.isend, message, peer, tag, label)
}

// SendSynchronous is like Send, but completes only once a receive has matched.
func (r *Requests[T]) SendSynchronous(message []byte, peer, tag int, label T) (slot int, err error) {
	return r.transfer("MPI_Issend", r.lib.fn.issend, message, peer, tag, label)
}

// These stand for MPI's wildcards.
const (
	AnyRank = -1
	AnyTag  = -1
)

// Receive starts to receive a message with the given tag from peer. Either may be a wildcard.
func (r *Requests[T]) Receive(buffer []byte, peer, tag int, label T) (slot int, err error) {
	if peer == AnyRank {
		peer = r.lib.anySource
	}
	if tag == AnyTag {
		tag = r.lib.anyTag
	}
	return r.transfer("MPI_Irecv", r.lib.fn.irecv, buffer, peer, tag, label)
}

// Barrier starts a barrier.
func (r *Requests[T]) Barrier(label T) error {
	return r.lib.Check("MPI_Ibarrier", r.lib.call(r.lib.fn.ibarrier, r.comm.Handle, uintptr(r.request(r.add(nil, label)))))
}

// Unmatched reports whether any message waits for a receive.
func (r *Requests[T]) Unmatched() (bool, error) {
	l := r.lib
	err := l.Check("MPI_Iprobe", l.call(l.fn.iprobe,
		uintptr(l.anySource), uintptr(l.anyTag), r.comm.Handle, address(&l.out[0]), l.ignoreStatus))
	return l.out[0] != 0, err
}

// chosen returns the slots of the calls under way whose label is chosen.
func (r *Requests[T]) chosen(choose func(T) bool) (slots []int) {
	free := make(map[int32]bool, len(r.free))
	for _, slot := range r.free {
		free[slot] = true
	}
	for slot, label := range r.labels {
		if !free[int32(slot)] && choose(label) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// Any reports whether a call with a chosen label is under way.
func (r *Requests[T]) Any(choose func(T) bool) bool { return len(r.chosen(choose)) > 0 }

// Cancel cancels those calls. They still complete, through Test.
func (r *Requests[T]) Cancel(choose func(T) bool) error {
	for _, slot := range r.chosen(choose) {
		if err := r.CancelOne(slot); err != nil {
			return err
		}
	}
	return nil
}

// Test lets MPI make progress and returns the labels of the calls that have
// completed, in a slice that is valid until the next Test.
func (r *Requests[T]) Test() ([]T, error) {
	if r.Len() == 0 {
		return nil, nil
	}
	l := r.lib
	if err := l.Check("MPI_Testsome", l.call(l.fn.testsome, uintptr(len(r.labels)), address(&r.handles[0]),
		address(&l.out[0]), address(&r.indices[0]), address(&r.statuses[0]))); err != nil {
		return nil, err
	}
	r.completed = r.completed[:0]
	for _, slot := range r.indices[:max(l.out[0], 0)] {
		r.completed = append(r.completed, r.remove(int(slot)))
	}
	return r.completed, nil
}

// CancelOne is Cancel for the call in a slot.
func (r *Requests[T]) CancelOne(slot int) error {
	return r.lib.Check("MPI_Cancel", r.lib.call(r.lib.fn.cancel, uintptr(r.request(slot))))
}

// TestOne is Test for the call in a slot. Unlike MPI_Testsome, MPI_Test also sees what its
// own progress completes.
func (r *Requests[T]) TestOne(slot int) (label T, done bool, err error) { return r.Watch(slot, 0) }

// Watch is TestOne, with leave to look that many more times.
func (r *Requests[T]) Watch(slot, retries int) (label T, done bool, err error) {
	return r.test("MPI_Test", &r.lib.watch, slot, retries)
}

// test makes a chain of calls that ends in the library's watch.
func (r *Requests[T]) test(name string, first *ccall.Frame, slot, retries int) (label T, done bool, err error) {
	l := r.lib
	f, a := &l.watch, &l.watch.Arguments
	f.Function, f.Retries = l.fn.test, uintptr(retries)
	a[0], a[1], a[2] = uintptr(r.request(slot)), address(&l.out[0]), address(&r.statuses[0])
	if err := l.Check(name, uintptr(first.Call())); err != nil || l.out[0] == 0 {
		return label, false, err
	}
	return r.remove(slot), true, nil
}

// TestCancelled is TestOne after CancelOne, and tells whether that came in time.
func (r *Requests[T]) TestCancelled(slot int) (done, cancelled bool, err error) {
	l := r.lib
	if _, done, err = r.TestOne(slot); !done {
		return false, false, err
	}
	err = l.Check("MPI_Test_cancelled", l.call(l.fn.testCancelled, address(&r.statuses[0]), address(&l.out[0])))
	return true, l.out[0] != 0, err
}

// Origin returns the source and tag of the ith call that the latest test has completed,
// which must be a receive. It needs no lock.
func (r *Requests[T]) Origin(i int) (source, tag int) {
	status := r.statuses[i*r.lib.statusWords+r.lib.sourceWord:]
	return int(status[0]), int(status[1])
}
