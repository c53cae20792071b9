// Package lane runs a schedule among one rank of each host, on MPI's point-to-point calls.
//
// MPI's own collectives would need a communicator for each lane, of which a program has only so
// many, and their sums would depend on the vector's length.
package lane

import (
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/mpi"
)

// Plan is a rank's steps. Unlike the engine's, a step that overwrites what is being sent waits for
// the receiver, so the schedule must be one in which partners meet in the same round.
type Plan struct {
	params schedule.Params
	steps  []schedule.Step
	// work and incoming are the elements of scratch memory, for partial results and for a message.
	work, incoming int
}

// NewPlan returns the plan of a call.
func NewPlan(a schedule.Algorithm, params schedule.Params) (*Plan, error) {
	s, err := a.Schedule(params)
	p := &Plan{params: params, steps: s.Steps}
	for _, step := range s.Steps {
		if step.Action != schedule.Send && step.To.Buffer == schedule.Work {
			p.work = max(p.work, step.To.Offset+step.Count)
		}
		if step.Action != schedule.Send {
			p.incoming = max(p.incoming, step.Count)
		}
	}
	return p, err
}

// Serves reports whether the plan is for a call among the same ranks.
func (p *Plan) Serves(call schedule.Params) bool {
	own := &p.params
	return own.Collective == call.Collective && own.Root == call.Root && own.Count == call.Count && own.ElemSize == call.ElemSize
}

// Call is what a plan runs on.
type Call struct {
	Peers    []mpi.Address
	Dst, Src unsafe.Pointer
	Combine  kernel.Combine
	// Used, unless zero, is how many bytes at the start of a vector are worth sending.
	Used int
}

// Lane serves one thread at a time.
type Lane struct {
	Post    mpi.Messenger
	sending []send
}

type send struct {
	request mpi.Request
	message []byte
}

// Run takes a plan's steps, and waits for its sends.
func (l *Lane) Run(p *Plan, c *Call) error {
	size := p.params.ElemSize
	scratch := mpi.Alloc((p.incoming + p.work) * size)
	bases := [...]unsafe.Pointer{schedule.Src: c.Src, schedule.Dst: c.Dst, schedule.Work: memory.Start(scratch)}
	incoming := scratch[p.work*size:]
	for i := range p.steps {
		s := &p.steps[i]
		length := s.Count * size
		run := func(place schedule.Place) []byte {
			if length == 0 { // its place may lie past the end of a buffer
				return nil
			}
			return unsafe.Slice((*byte)(unsafe.Add(bases[place.Buffer], place.Offset*size)), length)
		}
		if err := l.step(s, c, run, incoming); err != nil {
			return err // MPI may still use the scratch memory
		}
	}
	for _, s := range l.sending {
		if err := l.Post.Wait(s.request); err != nil {
			return err
		}
	}
	l.sending = l.sending[:0]
	mpi.Free(scratch)
	return nil
}

func (l *Lane) step(s *schedule.Step, c *Call, run func(schedule.Place) []byte, incoming []byte) error {
	if s.Action == schedule.Send {
		message := c.trim(run(s.From))
		request, err := l.Post.Send(message, c.Peers[s.Peer])
		l.sending = append(l.sending, send{request, message})
		return err
	}
	to := run(s.To)
	reads := func(s send) bool {
		_, overlap := memory.Overlap(memory.Start(to), memory.Start(s.message), len(to), len(s.message))
		return overlap
	}
	left, right := incoming[:len(to)], incoming[:len(to)]
	switch s.Action {
	case schedule.Recv:
		if !slices.ContainsFunc(l.sending, reads) {
			return l.Post.Recv(to, c.Peers[s.Peer])
		}
	case schedule.RecvLeft:
		right = run(s.From)
	case schedule.RecvRight:
		left = run(s.From)
	case schedule.Copy:
		if left = run(s.From); memory.Start(left) == memory.Start(to) { // in place
			return nil
		}
	default:
		left, right = run(s.From), run(s.With)
	}
	if s.Action != schedule.Copy && s.Action != schedule.Combine {
		if err := l.Post.Recv(incoming[:len(to)], c.Peers[s.Peer]); err != nil {
			return err
		}
	}
	for i := len(l.sending) - 1; i >= 0; i-- {
		if reads(l.sending[i]) {
			if err := l.Post.Wait(l.sending[i].request); err != nil {
				return err
			}
			l.sending = slices.Delete(l.sending, i, i+1)
		}
	}
	switch {
	case len(to) == 0:
	case s.Action == schedule.Recv || s.Action == schedule.Copy:
		memory.Move(memory.Start(to), memory.Start(left), len(c.trim(to)))
	default:
		c.Combine(memory.Start(to), memory.Start(to), memory.Start(left), memory.Start(right), s.Count)
	}
	return nil
}

func (c *Call) trim(run []byte) []byte {
	if c.Used == 0 {
		return run
	}
	return run[:min(len(run), c.Used)]
}
