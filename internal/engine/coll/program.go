package coll

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// Programs holds one rank's compiled calls for one team: a communicator's, and those of
// its copies and its object groups.
type Programs struct {
	planner *plan.Planner
	recent  [4]*Program
	next    int
	all     map[programKey]*Program
}

// NewPrograms returns an empty cache for c's team.
func (x *Executor) NewPrograms(c *comm.Comm, choice plan.Choice) *Programs {
	return &Programs{planner: plan.NewPlanner(c.Team(), c.Rank(), x.loop.Machine(), choice)}
}

// programsLimit bounds the programs kept for a team.
const programsLimit = 512

type programKey struct {
	plan.Spec
	stream bool
}

// Program is a plan.Program whose steps know their peers.
type Program struct {
	plan.Program
	key    programKey
	counts plan.Counts
	// kind is that of its frames.
	kind        uint8
	whole, last *segment

	fast     fastProgram
	inMemory *inMemoryPrograms // unless nil, they are tried first
	// Repeat recognises a call by its key and these lengths.
	dstLen, srcLen int
}

// segment is a plan.Plan whose steps know their peers.
type segment struct {
	*plan.Plan
	sends, steps []step
}

type step struct {
	*plan.Step
	peer *link.Peer // nil unless it Communicates
	// edition is that of the peer's dictionary when it got the program's text.
	edition uint32
	// fan holds the ports of the sends that Step.Fan counts.
	fan []transport.SharedPort
}

// introduced reports whether the peer of a send can explain the call's frames.
func (s *step) introduced() bool { return s.edition != 0 && s.edition == s.peer.Names().Edition() }

// introduce sees to that.
func (s *step) introduce(p *Program) {
	if !s.introduced() {
		s.edition = s.peer.Introduce(p.Text)
	}
}

// cost returns the credit that a frame with the given payload takes.
func cost(kind uint8, bytes int) int {
	if kind&wire.Wave != 0 {
		return 0
	}
	return wire.Received.Cost(bytes)
}

// countIn returns the count that the frames of a step carry.
func (p *Program) countIn(s *step) uint64 {
	if p.Counted {
		return uint64(s.Count)
	}
	return uint64(p.Signature.Count)
}

// streams reports whether to write dst past the caches. In place that never pays:
// reading the input has just fetched its lines.
func (p *Program) streams(dst, src unsafe.Pointer) bool { return p.Streaming && dst != src }

func (p *Program) serves(call *Call, stream bool) bool {
	return p != nil && p.key.Spec == call.Spec && p.key.stream == stream &&
		slices.Equal(p.counts.Send, call.Counts.Send) && slices.Equal(p.counts.Recv, call.Counts.Recv)
}

// Program returns a call's program, from the cache if it can.
func (ch *Channel) Program(call *Call) (p *Program, err error) {
	stream, cache := ch.comm.Stream(), ch.programs
	if ch.last.serves(call, stream) {
		return ch.last, nil
	}
	for _, p := range cache.recent {
		if p.serves(call, stream) {
			return p, nil
		}
	}
	if call.Algorithm != nil && !reflect.ValueOf(call.Algorithm).Comparable() {
		return ch.compile(call)
	}
	key := programKey{call.Spec, stream}
	if p = cache.all[key]; !p.serves(call, stream) {
		if p, err = ch.compile(call); err != nil {
			return nil, err
		}
		if cache.all == nil || len(cache.all) == programsLimit {
			cache.all = map[programKey]*Program{}
		}
		p.key, p.counts = key, plan.Counts{Send: slices.Clone(call.Counts.Send), Recv: slices.Clone(call.Counts.Recv)}
		cache.all[key] = p
	}
	cache.recent[cache.next], cache.next = p, (cache.next+1)%len(cache.recent)
	return p, nil
}

func (ch *Channel) compile(call *Call) (*Program, error) {
	planned, err := ch.programs.planner.Compile(&call.Spec, call.Counts, ch.comm.Stream())
	if err != nil {
		return nil, err
	}
	uncached := programKey{Spec: plan.Spec{Count: -1}} // which matches no call
	p := &Program{Program: *planned, key: uncached, kind: wire.Data, whole: ch.bind(planned.Whole)}
	if call.Wave {
		p.kind |= wire.Wave
	}
	p.last = p.whole
	if planned.Last != planned.Whole {
		p.last = ch.bind(planned.Last)
	}
	p.fast, p.inMemory = newFastProgram(p), ch.newInMemoryPrograms(call, p)
	if log := ch.loop.Log(); !call.Internal() && log.Enabled(context.Background(), slog.LevelDebug) {
		log.Debug("chose an algorithm", slog.String("call", p.Signature.String()), slog.String("comm", ch.comm.Name()),
			slog.String("algorithm", p.Algorithm), slog.Int("segment", p.whole.Count), slog.Int("hosts", ch.comm.Team().HostCount()),
			slog.Bool("in-memory if shared", p.inMemory != nil))
	}
	return p, nil
}

func (ch *Channel) bind(pl *plan.Plan) *segment {
	withPeers := func(planned []plan.Step) []step {
		steps := make([]step, len(planned))
		for i := range steps {
			steps[i].Step = &planned[i]
			if planned[i].Communicates() {
				steps[i].peer = ch.peer(planned[i].Peer)
			}
		}
		return steps
	}
	s := &segment{pl, withPeers(pl.Sends), withPeers(pl.Steps)}
	for i := range s.sends {
		for _, later := range s.sends[i+1:][:s.sends[i].Fan] {
			s.sends[i].fan = append(s.sends[i].fan, later.peer.Shared())
		}
	}
	return s
}

func (ch *Channel) peer(position int) *link.Peer {
	return ch.executor.network.Peer(ch.comm.Team().Members()[position])
}
