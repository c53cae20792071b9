package call

import (
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/gpu/internal/steps"
	"github.com/tutti/tutti/gpu/internal/vram"
	"github.com/tutti/tutti/internal/accel"
)

// onGPUs has each GPU's leader work on the buffers of all its ranks.
func (c *call) onGPUs() error {
	c.leader = c.team.Neighbours()[0]
	if c.team.Sharing {
		return c.together()
	}
	c.dsts, c.srcs = append(c.dsts[:0], c.dst.Vector), append(c.srcs[:0], c.src.Vector)
	return c.work()
}

func (c *call) leads() bool { return c.leader == c.team.Rank }

// work is called on all ranks, once the leaders have their GPUs' dsts and srcs.
func (c *call) work() error {
	if c.route.Path == route.NCCL {
		return c.acrossGPUs()
	}
	if c.leads() {
		if err := c.prepare((*steps.Program).OnOneGPU); err != nil {
			return err
		}
	}
	switch {
	case c.ordered:
		return c.inTurn()
	case !c.leads():
		return nil
	case !c.announced: // a lone rank, whose call the engine must still admit
		if err := c.meet(); err != nil {
			return err
		}
	}
	if err := c.queueSteps(); err != nil {
		return err
	}
	defer c.NoteUse()
	return c.Finish()
}

// rooms returns the scratch and the room for tables. Calls that take turns share the runner's.
func (c *call) rooms() (scratch, table *vram.Room) {
	if c.ordered || c.route.Path == route.NCCL && c.leads() {
		return &c.runner.transit, &c.runner.table
	}
	return &c.Lane.Scratch, &c.Lane.Table
}

func reserve(r *vram.Room, bytes int) (accel.Pointer, error) {
	a, err := r.Reserve(bytes)
	if err != nil {
		return 0, err
	}
	return a.Base, nil
}

// Scratch implements [steps.Scratch].
func (c *call) Scratch(bytes int) (accel.Pointer, error) {
	scratch, _ := c.rooms()
	return reserve(scratch, bytes)
}

func (c *call) plan() *steps.Program { return c.program.Begin(c.route, c.dsts, c.srcs, c) }

// prepare plans the leader's steps, and allocates and compiles all that they need. That may wait
// for the whole GPU, so it comes before any rank can launch a kernel that waits for this one.
func (c *call) prepare(how func(*steps.Program) error) (err error) {
	if err := how(c.plan()); err != nil {
		return err
	}
	longest := 0
	for _, s := range c.program.Steps {
		if err := c.Kernels.Load(&s.Pass); err != nil {
			return err
		}
		longest = max(longest, s.Pass.TableBytes())
	}
	if _, table := c.rooms(); longest > 0 {
		c.tableAt, err = reserve(table, longest)
	}
	return err
}

func (c *call) queueSteps() error {
	for _, s := range c.program.Steps {
		if err := c.Kernels.Launch(&s.Pass, c.stream, c.tableAt); err != nil {
			return err
		}
		if err := c.copyWithin(s.Copy); err != nil {
			return err
		}
		if len(s.Calls)+len(s.Messages) == 0 {
			continue
		}
		c.holdThread()
		ready, err := c.link.Queue(s.Calls, s.Messages, c.stream)
		if err == nil && !ready {
			err = c.awaitLink()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
