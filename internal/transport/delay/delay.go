// Package delay makes the frames of an in-process transport arrive late, for tests. A frame
// is hidden at its receiver, and those behind it wait, so one sender's keep their order.
package delay

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/transport"
)

// longest is a frame's greatest delay. It dwarfs the time that a frame takes otherwise.
const longest = 4 * time.Millisecond

// Wrap returns one rank's end of a transport, with delays. Which frames are late, and by how
// much, follows from the seed, the rank, the sender and the frame's number.
func Wrap(inner transport.Shared, seed uint64, rank int) transport.Shared {
	return &endpoint{Shared: inner, seed: seed, rank: rank, ports: map[int]*port{}}
}

type endpoint struct {
	transport.Shared
	seed  uint64
	rank  int
	ports map[int]*port
}

func (e *endpoint) Port(peer int) transport.Port { return e.SharedPort(peer) }

func (e *endpoint) SharedPort(peer int) transport.SharedPort {
	if e.ports[peer] == nil {
		random := rand.New(rand.NewPCG(e.seed, uint64(e.rank)<<32|uint64(peer)))
		e.ports[peer] = &port{SharedPort: e.Shared.SharedPort(peer), bell: e.Shared, random: random}
	}
	return e.ports[peer]
}

type port struct {
	transport.SharedPort
	bell   transport.Bell
	random *rand.Rand
	// seen counts the frames whose delay has been drawn, and released those that are gone.
	seen, released int
	hidden         atomic.Bool
}

func (p *port) Await(polls int) bool {
	if p.seen == p.released {
		if !p.SharedPort.Await(polls) {
			return false
		}
		p.seen++
		if d := p.draw(); d > 0 {
			p.hidden.Store(true)
			time.AfterFunc(d, func() {
				p.hidden.Store(false)
				p.bell.Rouse()
			})
		}
	}
	return !p.hidden.Load()
}

// draw delays half of the first frames and then ever fewer, so that the time which a
// test loses grows with the square root of its messages.
func (p *port) draw() time.Duration {
	if p.random.Float64() >= min(0.5, 2/math.Sqrt(float64(p.seen))) {
		return 0
	}
	return time.Duration(p.random.Int64N(int64(longest)))
}

func (p *port) Peek() *transport.Frame {
	if !p.Await(0) {
		return nil
	}
	return p.SharedPort.Peek()
}

func (p *port) Expect(f *transport.Form, stream uint64, call uint32, polls int) (unsafe.Pointer, bool) {
	if !p.Await(polls) {
		return nil, false
	}
	return p.SharedPort.Expect(f, stream, call, 0)
}

func (p *port) Release() {
	p.released++
	p.SharedPort.Release()
}

// The inner transport knows only its own ports.

func (p *port) Reuse(from transport.Port) bool {
	source, ok := from.(*port)
	return ok && p.SharedPort.Reuse(source.SharedPort)
}

func (p *port) Relay(f *transport.Form, stream uint64, call uint32, from transport.SharedPort) bool {
	return p.SharedPort.Relay(f, stream, call, from.(*port).SharedPort)
}

func (p *port) Spread(others []transport.SharedPort) bool {
	inner := make([]transport.SharedPort, len(others))
	for i, other := range others {
		inner[i] = other.(*port).SharedPort
	}
	return p.SharedPort.Spread(inner)
}
