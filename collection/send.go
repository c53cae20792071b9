package collection

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/method"
	"github.com/tutti/tutti/internal/roaming"
	"github.com/tutti/tutti/internal/transport"
)

// Send has element to handle msg with h, under the epoch of ctx, as objgroup.Send does for an
// object. If no such element exists, and none is inserted, the epoch fails.
func Send[I comparable, E, M any](ctx context.Context, p Proxy[I, E], to I, h func(*E, context.Context, M) error, msg M) error {
	const call = "collection.Send"
	n, handler, c, err := identify(p, call, h)
	if err != nil {
		return err
	}
	return n.send(ctx, call, &to, handler.Index, c, unsafe.Pointer(&msg))
}

// Broadcast is [Send] to every element.
func Broadcast[I comparable, E, M any](ctx context.Context, p Proxy[I, E], h func(*E, context.Context, M) error, msg M) error {
	const call = "collection.Broadcast"
	n, handler, c, err := identify(p, call, h)
	if err != nil {
		return err
	}
	return n.send(ctx, call, nil, handler.Index, c, unsafe.Pointer(&msg))
}

func identify[I comparable, E, F any](p Proxy[I, E], call string, f F) (*node[I, E], *method.Handler, *codec.Codec, error) {
	n, err := p.node(call)
	if err != nil {
		return nil, nil, nil, err
	}
	i, err := method.Identify(&n.methods, f)
	if err != nil {
		return nil, nil, nil, n.refuse(call, err)
	}
	c, err := n.methods.All[i].Codec()
	if err != nil {
		return nil, nil, nil, n.refuse(call, err)
	}
	return n, n.methods.All[i], c, nil
}

// send sends a letter to an element, or to all if that is nil. Its message, unless c is nil,
// lies at msg.
func (n *node[I, E]) send(ctx context.Context, call string, to *I, method int, c *codec.Codec, msg unsafe.Pointer) error {
	defer n.core().Whole(call).End()
	sender, _ := ctx.(*visit[I, E])
	if sender != nil {
		ctx = sender.Context
	}
	epoch, err := n.object.Admit(ctx, call)
	if err != nil {
		return err
	}
	byElement := sender != nil
	if _, ofEngine := ctx.(*progress.Scope); !byElement && !ofEngine {
		found := ctx.Value(visitKey{})
		sender, _ = found.(*visit[I, E])
		byElement = found != nil
		if v, ok := found.(visitor); ok && sender == nil {
			v.collection().noteReceiver(n)
		}
	}
	if sender != nil && sender.node != n {
		sender.node.noteReceiver(n)
		sender = nil
	}
	size, crowded, err := n.post(epoch, call, sender, byElement, to, method, c, msg)
	if err != nil {
		return err
	}
	for _, rank := range crowded {
		if err := n.object.AwaitRoom(ctx, call, rank, size); err != nil {
			return err
		}
	}
	return nil
}

// keptEncoding is the longest message whose memory is used again.
const keptEncoding = 1 << 20

func (n *node[I, E]) post(epoch *active.Epoch, call string, sender *visit[I, E], byElement bool, to *I, method int, c *codec.Codec, msg unsafe.Pointer) (size int, crowded []int, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	payload := n.encoded[:0]
	if c != nil {
		if payload, err = c.Append(payload, msg); err != nil {
			return 0, nil, n.refuse(call, err)
		}
	}
	if backlog := n.machine.Backlog(); backlog > 0 {
		if err := n.object.CheckBacklog(call, backlog+len(payload)); err != nil {
			return 0, nil, err
		}
	}
	if n.crowded = nil; cap(payload) <= keptEncoding {
		n.encoded = payload
	}
	if to == nil {
		n.machine.Broadcast(epoch, method, slices.Clone(payload), byElement)
	} else {
		n.machine.Send(epoch, *to, method, payload, byElement)
	}
	if n.traffic && to != nil && c != nil && sender != nil && sender.slot.Here() {
		sender.slot.Value.count(n.indexer.hash(*to), len(payload))
	}
	crowded, n.crowded = n.crowded, nil
	for _, rank := range crowded { // the caller waits instead
		n.closeLane(rank)
	}
	return letterHeader + len(payload), crowded, nil
}

func (r *resident[E]) count(to uint64, bytes int) {
	notes := r.note()
	if notes.Traffic == nil {
		notes.Traffic = map[uint64]traffic{}
	}
	t := notes.Traffic[to]
	notes.Traffic[to] = traffic{t.Bytes + float64(bytes), t.Messages + 1}
}

// A letter travels as its ticket, its origin and its method, then its element's index, and then
// its payload. A broadcast has ticket 0, and no index.
const letterHeader = 16

var errMalformed = errors.New("malformed message")

func appendHeader(data []byte, l *roaming.Letter) []byte {
	order := binary.LittleEndian
	return order.AppendUint32(order.AppendUint32(order.AppendUint64(data, l.Ticket), uint32(l.Origin)), uint32(l.Method))
}

func (n *node[I, E]) appendIndex(data []byte, i *I) []byte {
	data, _ = n.codecs.index.Append(data, unsafe.Pointer(i)) // a flat type cannot fail
	return data
}

// Home implements roaming.Host.
func (n *node[I, E]) Home(i I) int { return int(n.indexer.hash(i) % uint64(n.ranks)) }

// Post implements roaming.Host.
func (n *node[I, E]) Post(epoch *active.Epoch, rank int, to I, l roaming.Letter) {
	n.head = n.appendIndex(appendHeader(n.head[:0], &l), &to)
	method := l.Method
	if method < 0 {
		method = n.own(commandMethod)
	}
	if n.carry(epoch, rank, method, n.head, l.Payload) && len(n.crowded) == 0 {
		n.crowded = []int{rank}
	}
}

// Broadcast implements roaming.Host.
func (n *node[I, E]) Broadcast(epoch *active.Epoch, l roaming.Letter) {
	n.crowded = n.carryToAll(epoch, l.Method, append(appendHeader(nil, &l), l.Payload...))
}

// receive takes a letter at its first stop, or a broadcast.
func (n *node[I, E]) receive(ctx context.Context, data []byte) (err error) {
	if len(data) < letterHeader {
		return errMalformed
	}
	epoch := n.enter(ctx)
	defer n.mu.Unlock()
	l, order := &n.letter, binary.LittleEndian
	l.Ticket, l.Origin, l.Method, l.Payload = order.Uint64(data), int(order.Uint32(data[8:])), int(int32(order.Uint32(data[12:]))), data[letterHeader:]
	if l.Ticket == 0 {
		n.machine.Hear(epoch, l)
	} else if l.Payload, err = n.codecs.index.DecodeFirst(l.Payload, unsafe.Pointer(&n.index), nil); err == nil {
		n.machine.Receive(epoch, n.index, l)
	}
	l.Payload = nil
	return err
}

// Tell implements roaming.Host. The message and its length follow the cargo, which may be long.
func (n *node[I, E]) Tell(epoch *active.Epoch, rank int, m *roaming.Message[I], cargo []byte) {
	n.head, _ = n.codecs.protocol.Append(n.head[:0], unsafe.Pointer(m)) // a flat type cannot fail
	n.head = binary.LittleEndian.AppendUint64(n.head, uint64(len(cargo)))
	if len(cargo) > transport.MaxPayload { // it is worth handing over
		n.closeLane(rank)
		cargo = append(cargo, n.head...)
		n.object.Carry(epoch, rank, n.own(protocolMethod), len(cargo), nil, cargo)
	} else {
		n.carry(epoch, rank, n.own(protocolMethod), cargo, n.head)
		if cargo != nil {
			n.cargo = cargo[:0]
		}
	}
	if cap(n.head) > keptEncoding {
		n.head = nil
	}
}

// take is the receiver of Tell.
func (n *node[I, E]) take(ctx context.Context, data []byte) error {
	end := len(data) - 8
	if end < 0 || binary.LittleEndian.Uint64(data[end:]) > uint64(end) {
		return errMalformed
	}
	m, cargo := new(roaming.Message[I]), data[:binary.LittleEndian.Uint64(data[end:])]
	if err := n.codecs.protocol.Decode(data[len(cargo):end], unsafe.Pointer(m), nil); err != nil {
		return err
	}
	epoch := n.enter(ctx)
	defer n.mu.Unlock()
	n.machine.Take(epoch, m, cargo)
	return nil
}
