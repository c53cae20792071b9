package model

import (
	"errors"
	"fmt"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/plan"
)

// Loading stops as soon as it is more than stepSlack ahead of the pace at which all
// ranks fit in maxSteps. The slack lets one rank, such as a root, have many steps.
const (
	maxSteps  = 5 << 20
	stepSlack = 1 << 20
)

var errTooLong = fmt.Errorf("the schedules have over %d steps, and no closed form", maxSteps)

// A step is what the model keeps of a [schedule.Step].
type step struct {
	bytes float64
	// link is the peer. In a receive that has been matched, it is the number of the message.
	link                              int32
	sends, receives, computes, remote bool
}

// A program is the steps of all ranks in one segment.
type program struct {
	steps [][]step
	// first numbers each rank's first message; its others follow. The last entry counts them all.
	first  []int32
	length int
}

func (p *program) messages() int32 { return p.first[len(p.steps)] }

func (w work) load() (*program, error) {
	params, own := w.params(), !plan.IsBuiltin(w.Algorithm)
	p := &program{first: []int32{0}}
	for s, err := range schedule.Each(w.Algorithm, params) {
		if params.Rank = len(p.steps); err == nil && own && w.Ranks > plan.CheckedRanks {
			err = faulty(s.Validate(params))
		}
		if err != nil {
			return nil, err
		}
		if p.length += len(s.Steps); p.length > stepSlack+maxSteps/w.Ranks*(params.Rank+1) {
			return nil, errTooLong
		}
		steps, messages := make([]step, len(s.Steps)), p.messages()
		for i, full := range s.Steps {
			if steps[i] = w.condense(params.Rank, full); steps[i].sends {
				messages++
			}
		}
		p.steps, p.first = append(p.steps, steps), append(p.first, messages)
	}
	if own {
		if err := w.prove(); err != nil {
			return nil, err
		}
	}
	return p, faulty(p.match())
}

func faulty(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the algorithm is faulty: %w", err)
}

// prove checks the schedules as a run would. Where they are too many, it checks those of the
// largest half, quarter and so on of the ranks that it can, and for which there are any.
func (w work) prove() error {
	for ; w.Ranks > 0; w.Ranks, w.Root = w.Ranks/2, w.Root/2 {
		if w.Ranks <= plan.CheckedRanks {
			if _, err := schedule.Check(w.Algorithm, w.params()); !errors.Is(err, schedule.ErrUnsupported) {
				return faulty(err)
			}
		} else if w.RanksPerHost > plan.CheckedRanks/4 { // so that several hosts remain
			w.RanksPerHost /= 2
		}
	}
	return nil
}

func (w work) condense(rank int, full schedule.Step) step {
	s := step{
		bytes:    float64(full.Count) * float64(w.ElemSize),
		sends:    full.Action == schedule.Send,
		computes: full.Action != schedule.Send && full.Action != schedule.Recv,
	}
	if s.sends && full.From.Buffer == schedule.Work {
		s.bytes = float64(full.Count) * float64(w.AccSize)
	}
	if full.Action != schedule.Copy && full.Action != schedule.Combine {
		s.link, s.receives, s.remote = int32(full.Peer), !s.sends, full.Peer/w.RanksPerHost != rank/w.RanksPerHost
	}
	return s
}

// match gives each receive the number of its message.
func (p *program) match() error {
	type sent struct{ from, message int32 }
	// incoming lists the messages by receiver, then by sender, then in order.
	incoming, ends := make([]sent, p.messages()), make([]int32, len(p.steps)+1)
	p.eachSend(func(_, to, _ int32) { ends[to+1]++ })
	for rank := range p.steps {
		ends[rank+1] += ends[rank]
	}
	p.eachSend(func(from, to, message int32) {
		incoming[ends[to]] = sent{from, message}
		ends[to]++
	})
	next, begin := make([]int32, len(p.steps)), int32(0)
	for rank, steps := range p.steps {
		end, left := ends[rank], ends[rank]-begin
		for i := end - 1; i >= begin; i-- {
			next[incoming[i].from] = i
		}
		for i := range steps {
			if s := &steps[i]; s.receives {
				at := next[s.link]
				if at < begin || at >= end || incoming[at].from != s.link {
					return fmt.Errorf("at step %d, rank %d waits for a message that rank %d never sends", i, rank, s.link)
				}
				next[s.link]++
				s.link, left = incoming[at].message, left-1
			}
		}
		if begin = end; left > 0 {
			return fmt.Errorf("rank %d never receives %d of its messages", rank, left)
		}
	}
	return nil
}

func (p *program) eachSend(visit func(from, to, message int32)) {
	for rank, steps := range p.steps {
		message := p.first[rank]
		for _, s := range steps {
			if s.sends {
				visit(int32(rank), s.link, message)
				message++
			}
		}
	}
}
