package link

import (
	"github.com/tutti/tutti/internal/engine/credit"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// burst bounds the frames handled in a row, so that nothing else starves.
const burst = 64

// Quiet reports cheaply that a Sweep would find nothing to do. It looks that many more times.
func (n *Network) Quiet(polls int) bool {
	return len(n.backlogged) == 0 && n.remote == nil && n.local.Idle(polls)
}

// Sweep sends what has lacked room, and takes what has come.
func (n *Network) Sweep(effort progress.Effort) {
	if len(n.backlogged) > 0 {
		n.Flush()
	}
	senders, err := n.local.Progress()
	n.drainAll(senders, n.neighbours, effort)
	if n.remote != nil {
		senders, lost := n.remote.Progress()
		if n.drainAll(senders, nil, effort); lost != nil {
			n.dropFlights()
			err = lost
		}
	}
	if err != nil {
		rank := n.loop.Rank()
		n.loop.FailJob(fault.New(fault.ErrPeerFailed, "Run", []int{rank}, "rank %d lost its connection", rank).Because(err))
	}
}

// CatchUp sweeps for as long as that brings control frames, within reason.
func (n *Network) CatchUp(effort progress.Effort) {
	for news, left := n.news-1, burst; news != n.news && left > 0; left-- {
		news = n.news
		n.loop.Sweep(effort)
	}
}

// drainAll serves the senders in turn. ranks, unless nil, maps their numbers.
func (n *Network) drainAll(senders, ranks []int, effort progress.Effort) {
	for range senders {
		n.nextSender++
		if n.nextSender >= len(senders) {
			n.nextSender = 0
		}
		rank := senders[n.nextSender]
		if ranks != nil {
			rank = ranks[rank]
		}
		n.Peer(rank).Drain(effort)
	}
}

// Drain takes the peer's frames, up to one that is Left or Awaited.
func (p *Peer) Drain(effort progress.Effort) {
	for range burst {
		f := p.port.Peek()
		if f == nil {
			return
		}
		outcome := p.dispatch(f, effort)
		if outcome != Left {
			p.port.Release()
		}
		if outcome != Taken {
			return
		}
	}
	p.network.loop.Wake() // for the rest, which no peer will announce again
}

// Await is Drain for the peer that a call waits for, with leave to look that many more times.
func (p *Peer) Await(polls int) {
	if p.port.Await(polls) {
		p.Drain(progress.Thorough)
	}
}

// Watch reports whether a frame comes in the time that a fast path waits.
func (p *Peer) Watch() bool {
	loop := p.network.loop
	if loop.Machine().Crowded() {
		return loop.YieldFor(p.port, p.rank, loop.Glances())
	}
	return p.port.Await(loop.Glances())
}

// Take deals with the frame that the port's Peek has returned, and releases it.
func (p *Peer) Take(f *transport.Frame) {
	p.dispatch(f, progress.Thorough)
	p.port.Release()
}

func (p *Peer) dispatch(f *transport.Frame, effort progress.Effort) Outcome {
	n, kind, outcome := p.network, f.Kind, Taken
	switch {
	case kind&wire.Announced != 0:
		outcome = p.onAnnouncement(f)
	case kind >= wire.Active || kind == wire.Message:
		outcome = n.receiver.OnFrame(p, f, effort)
	case kind == wire.Piece:
		outcome = p.onPiece(f, effort)
	default:
		n.news++
		p.onControl(f, effort)
		n.loop.Wake()
	}
	if outcome != Left && (kind&wire.Data != 0 || wire.Counts(kind)) {
		n.moves++
		if wire.Counts(kind) {
			p.arrived++
		} else {
			p.wavesArrived++
		}
	}
	return outcome
}

func (p *Peer) onControl(f *transport.Frame, effort progress.Effort) {
	class := wire.Class(min(f.Call, uint32(wire.Classes)))
	if class == wire.Classes && (f.Kind == wire.Credit || f.Kind == wire.Insist) {
		p.Malformed("credit of an unknown class")
		return
	}
	switch f.Kind {
	case wire.Void:
	case wire.Name:
		p.names.Learn(f.Shape, f.Payload)
	case wire.Credit:
		p.spending[class].Receive(credit.Grant{Limit: f.Count, Window: f.Shape})
	case wire.Grant, wire.Discard:
		p.onVerdict(&f.Header)
	case wire.Cut:
		p.onCut(f.Stream, f.Count)
	case wire.Insist:
		p.onInsist(class, f.Stream, f.Shape, f.Count)
	default:
		p.network.receiver.OnFrame(p, f, effort)
	}
}
