package engine

import (
	"errors"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// receiver is the engine as its links see it.
type receiver Engine

func (e *receiver) OnFrame(p *link.Peer, f *transport.Frame, effort progress.Effort) link.Outcome {
	switch kind := f.Kind; {
	case kind&wire.Data != 0:
		return e.executor.Channel(e.comms.Get(f.Stream)).OnFrame(p, f, effort)
	case kind&wire.Active != 0:
		return e.run.scheduler.OnFrame(p, f)
	case kind == wire.Message:
		return e.post.OnFrame(p, f)
	case kind == wire.Ack:
		e.run.scheduler.OnAck(p, f.Shape)
	case kind == wire.Full:
		e.run.desk.OnFull(p, int(f.Count))
	default:
		if err := e.onJSON(p, f); err != nil {
			p.Malformed(err.Error())
		}
	}
	return link.Taken
}

func (e *receiver) OnAnnouncement(in *link.Incoming) link.Outcome {
	switch h := in.Header(); {
	case h.Kind&wire.Data != 0:
		return e.executor.Channel(e.comms.Get(h.Stream)).OnAnnouncement(in)
	case h.Kind&wire.Active != 0:
		return e.run.scheduler.OnAnnouncement(in)
	default:
		return e.post.OnAnnouncement(in)
	}
}

func (e *receiver) Serves() bool { return e.run.scheduler.Serves() }

func (e *receiver) Onward(p *link.Peer) []diagnose.Room { return e.run.scheduler.Onward(p) }

func (e *receiver) onJSON(p *link.Peer, f *transport.Frame) error {
	r, h := e.run, f.Header
	switch h.Kind {
	case wire.Question:
		return decoded(e, f, func(q diagnose.Question) { r.desk.OnQuestion(p, &q) })
	case wire.Answer:
		return decoded(e, f, func(a diagnose.Answer) { r.desk.OnAnswer(p, &a) })
	case wire.CommFailed, wire.Refused:
		return decoded(e, f, func(n wire.Notice) { e.comms.Hear(h, n) })
	case wire.EpochFailed:
		return decoded(e, f, func(n wire.Notice) { r.scheduler.OnEpochFailed(h.Shape, n) })
	case wire.JobFailed:
		return decoded(e, f, func(n wire.Notice) {
			r.announced = true
			e.loop.FailJob(e.network.Errors().Import(n.Failure))
		})
	default:
		return errors.New("an unknown kind")
	}
}

func decoded[T wire.Checked](e *receiver, f *transport.Frame, use func(T)) error {
	v, err := wire.Decode[T](f.Payload, e.place.World.Size())
	if err == nil {
		use(v)
	}
	return err
}
