package collection

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/roaming"
)

// Ranks combine their partials by an allreduce of accumulators. Where the order of the operands
// matters, one rank that has contributed gathers them instead, and broadcasts the result. Every rank
// then publishes the result to its elements, like a broadcast. That happens even if the epoch
// fails, so that all ranks count alike.

// running is a reduction that is being combined. Other ranks' bulletins may come before its start.
type running[I comparable] struct {
	start   count[I]
	epoch   *active.Epoch // nil until it has started
	parking *active.Parking
	own     *partial[I]
	// operands are those that the holder has gathered.
	operands []operand[I]
	// result has the elements, once done, unless the epoch has failed.
	done   bool
	result []byte
}

type operand[I comparable] struct {
	index I
	sums  []byte
}

func (n *node[I, E]) advance(epoch *active.Epoch, b *bulletin[I]) {
	if b.Place < n.published { // it has failed here
		return
	}
	r := n.running[b.Place]
	if r == nil {
		r = new(running[I])
		put(&n.running, b.Place, r)
	}
	switch b.Kind {
	case startBulletin:
		n.begin(epoch, b.Place, r, b.Start)
	case operandsBulletin:
		size := len(b.Data) / len(b.Indices)
		for i, index := range b.Indices {
			r.operands = append(r.operands, operand[I]{index, b.Data[i*size:][:size]})
		}
	default:
		r.done, r.result = true, append([]byte{}, b.Data...)
	}
	if r.epoch != nil && len(r.operands) == r.start.Inputs && !r.epoch.Failed() {
		n.fold(b.Place, r)
	}
	n.publish()
}

func (n *node[I, E]) begin(epoch *active.Epoch, place uint64, r *running[I], start count[I]) {
	r.start, r.epoch, r.own = start, epoch, n.partials[start.turn]
	delete(n.partials, start.turn)
	put(&n.started, start.stream, start.Number+1)
	r.parking = n.object.Park(epoch, nil, new(n.asHandler(func() {
		r.done = true
		n.publish()
	})))
	if start.Spec.Op != plan.Custom && r.own == nil {
		a, _ := arithmeticOf(n.methods.All[start.Method].Message().Elem(), start.Spec.Op) // as the contributors have
		r.own = &partial[I]{arithmetic: a, sums: bytes.Repeat(a.identity, start.Spec.Length)}
		if a.identity == nil {
			r.own.sums = make([]byte, a.AccSize*start.Spec.Length)
		}
	}
	switch {
	case epoch.Failed() || r.own == nil:
	case r.own.layout != nil:
		n.allreduce(place, r)
	case r.own.indices != nil:
		n.announce(epoch, start.Holder, &bulletin[I]{Kind: operandsBulletin, Place: place, Indices: r.own.indices, Data: r.own.sums})
	}
}

func (n *node[I, E]) allreduce(place uint64, r *running[I]) {
	own, length := r.own, r.start.Spec.Length
	sums := engine.Memory{Base: memory.Start(own.sums), Len: length}
	reduction := active.Reduction{Method: n.own(tallyMethod), Key: place, Done: n.asHandler(func() {
		r.done, r.result = true, append([]byte{}, own.finish(own.sums, length, r.start.Inputs)...)
		n.publish()
	})}
	reduction.Dst, reduction.Src = sums, sums
	reduction.Spec = plan.Spec{Collective: schedule.Allreduce, Op: kernel.Sum, Count: length, Type: own.layout, Algorithm: n.algorithmOf(r)}
	if err := n.object.Reduce(n.ctx, &reduction, nil); err != nil {
		r.epoch.Fail(n.failure(fault.ErrPeerFailed, "%s failed", n.describe(r.start.turn)).Because(err))
	}
}

// algorithmOf returns the one that was asked for, unless that is the program's own and some rank
// has not been given it. The result is the same with any.
func (n *node[I, E]) algorithmOf(r *running[I]) schedule.Algorithm {
	if r.start.Ranks == n.ranks {
		return r.own.algorithm
	}
	a, _ := schedule.ByName(r.start.Spec.Algorithm)
	return a
}

func (n *node[I, E]) fold(place uint64, r *running[I]) {
	operands, length := r.operands, r.start.Spec.Length
	r.operands = nil
	slices.SortFunc(operands, func(a, b operand[I]) int { return n.indexer.compare(a.index, b.index) })
	for _, o := range operands[1:] {
		r.own.add(operands[0].sums, o.sums, length)
	}
	n.announce(r.epoch, everyRank, &bulletin[I]{Kind: resultBulletin, Place: place, Data: r.own.finish(operands[0].sums, length, len(operands))})
}

// A result is published as its key, its number and one of these, then the index of a rooted one,
// and then the handler's message.
const (
	resultForAll = iota
	resultForOne
	resultForNone

	resultHeader = 17
)

func (n *node[I, E]) publish() {
	for r := n.running[n.published]; r != nil && r.done && r.epoch != nil; r = n.running[n.published] {
		delete(n.running, n.published)
		n.published++
		start, order := &r.start, binary.LittleEndian
		payload := order.AppendUint64(order.AppendUint64(nil, start.Key), start.Number)
		switch {
		case r.result == nil:
			payload = append(payload, resultForNone)
		case start.Spec.Rooted:
			payload = n.appendIndex(append(payload, resultForOne), &start.Spec.To)
		default:
			payload = append(payload, resultForAll)
		}
		if r.result != nil {
			// The handler's codec reads this as a slice of its own elements, which have no pointers.
			message := struct {
				first    unsafe.Pointer
				len, cap int
			}{memory.Start(r.result), start.Spec.Length, start.Spec.Length}
			c, _ := n.methods.All[start.Method].Codec() // as the contributors have
			payload, _ = c.Append(payload, unsafe.Pointer(&message))
		}
		n.machine.Publish(r.epoch, start.Method, payload)
		r.parking.Leave()
	}
}

// resultFor strikes a published result off an element's list, and returns its handler's message
// if that is to be called.
func (n *node[I, E]) resultFor(s *roaming.Slot[I, resident[E]], l *roaming.Letter) (message []byte, wanted bool) {
	t, notes := turn{stream{l.Method, binary.LittleEndian.Uint64(l.Payload)}, binary.LittleEndian.Uint64(l.Payload[8:])}, s.Value.notes
	if notes == nil { // it was inserted later
		return nil, false
	}
	own := notes.Awaited.of(t.stream)
	if own.empty() || own.turn != t {
		return nil, false
	}
	own.Number++
	notes.Awaited.set(own)
	s.Value.tidy()
	message, whom := l.Payload[resultHeader:], l.Payload[resultHeader-1]
	if whom != resultForOne {
		return message, whom == resultForAll
	}
	var to I
	message, _ = n.codecs.index.DecodeFirst(message, unsafe.Pointer(&to), nil) // this rank has just encoded it
	return message, to == s.Key
}
