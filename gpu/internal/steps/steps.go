// Package steps turns a call into what a GPU's leader queues: passes of the kernel, copies and
// calls of NCCL. It queues nothing itself, so all that the steps need is known beforehand.
package steps

import (
	"slices"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/internal/accel"
)

// Step is a pass, a copy by the driver, or NCCL's calls or messages as one group.
type Step struct {
	Pass     fused.Pass
	Copy     Copy
	Calls    []accel.Call
	Messages []accel.Message
}

// Copy is from Src to Dst, which do not overlap. Its zero value copies nothing.
type Copy struct{ Dst, Src fused.Vector }

// Scratch is memory that is the program's alone while it runs. A program asks for it at most once.
type Scratch interface {
	Scratch(bytes int) (accel.Pointer, error)
}

// Program is the steps of one call. It keeps its memory for the next.
type Program struct {
	Steps []*Step

	route      *route.Route
	team       *route.Team
	dsts, srcs []fused.Vector
	scratch    Scratch
	pieces     []piece
}

// Begin empties p, for a call on the buffers of this GPU's ranks. It may change srcs.
func (p *Program) Begin(r *route.Route, dsts, srcs []fused.Vector, scratch Scratch) *Program {
	p.Steps, p.route, p.team, p.dsts, p.srcs, p.scratch = p.Steps[:0], r, r.Team, dsts, srcs, scratch
	return p
}

func (p *Program) step() *Step {
	n := len(p.Steps)
	if p.Steps = slices.Grow(p.Steps, 1)[:n+1]; p.Steps[n] == nil {
		p.Steps[n] = new(Step)
	}
	s := p.Steps[n]
	s.Pass.Clear()
	s.Copy, s.Calls, s.Messages = Copy{}, s.Calls[:0], s.Messages[:0]
	return s
}

func (p *Program) copying() *fused.Pass { return p.step().Pass.Begin(p.route.Copier, fused.Single, 1) }

// reducing returns a pass whose average divides by the ranks of all GPUs.
func (p *Program) reducing(t *fused.Tree) *fused.Pass {
	return p.step().Pass.Begin(p.route.Reducer, t, len(p.team.World))
}

func (p *Program) call(c accel.Call) {
	s := p.step()
	s.Calls = append(s.Calls, c)
}

// Aligned rounds a part of scratch up to whole lines, and so to whole elements of any built-in op.
func Aligned(bytes int) int { return roundUp(bytes, line) }

const line = 256

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func cutEach(vectors []fused.Vector, offset, bytes int) []fused.Vector {
	parts := make([]fused.Vector, len(vectors))
	for i, v := range vectors {
		parts[i] = v.Cut(offset, bytes)
	}
	return parts
}

func without[T any](s []T, i int) []T { return slices.Concat(s[:i], s[i+1:]) }
