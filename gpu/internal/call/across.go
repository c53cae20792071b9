package call

import (
	"cmp"
	"runtime"

	"github.com/tutti/tutti/gpu/internal/gate"
	"github.com/tutti/tutti/gpu/internal/link"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/gpu/internal/steps"
	"github.com/tutti/tutti/internal/accel"
)

// acrossGPUs has the leaders run a call through NCCL: on the buffers where they lie if all ranks
// can and cut them alike, and otherwise staged.
func (c *call) acrossGPUs() error {
	var layout uint64
	if !c.team.Sharing {
		layout = c.plan().Direct()
	}
	if layout == 0 && c.leads() {
		if err := c.prepare((*steps.Program).Staged); err != nil {
			return err
		}
	}
	if len(c.team.World) == 1 {
		return c.inTurn()
	}
	var tooMany bool
	if c.route.Label == transferLabel && !c.team.Sharing {
		if tooMany = !c.runner.Links.Reserve(c.team); !tooMany {
			defer c.runner.Links.Unreserve(c.team)
		}
	}
	agreed, err := c.highest(layout, ^layout, flag(tooMany))
	switch {
	case err != nil:
		return err
	case agreed[2] != 0:
		return c.throughHost()
	case agreed[0] == ^agreed[1]: // the highest is the lowest
		return c.inTurn()
	case layout != 0:
		err = c.prepare((*steps.Program).Staged)
	}
	if err == nil {
		err = c.meet()
	}
	if err != nil {
		return err
	}
	return c.inTurn()
}

// inTurn is called on all ranks, once all have made the call and are prepared. Those that queue
// through NCCL or on the program's streams do so in their turn, which lasts to the call's end.
func (c *call) inTurn() error {
	r, linked := c.runner, c.route.Path == route.NCCL && c.leads()
	err := c.takeTurn(linked)
	switch {
	case err != nil:
	case c.ordered:
		err = c.queueInOrder()
	case linked:
		if err = r.Tail.Follow(c.stream); err == nil {
			err = c.queueSteps()
		}
	}
	// An abort may wait for all of the GPU's work, which other calls must not.
	if c.place.Leave(); !linked {
		return err
	}
	if err != nil {
		err = c.abort(err)
	}
	if c.releaseThread(); err != nil || c.ordered {
		return err
	}
	err = c.Await(c.team.Partners, c.linkFailure, c.Finished)
	if err == nil && len(c.team.Partners) > 0 {
		err = c.link.Broken()
	}
	if err != nil {
		return c.abort(err)
	}
	return nil
}

func (c *call) takeTurn(linked bool) error {
	r := c.runner
	var stamp uint64
	var contended bool
	id := c.Comm.CallID()
	if linked || c.ordered {
		stamp, contended = r.turns.Propose(&c.turn, id)
		c.proposed = true
	}
	// An earlier call may yet abort the link.
	agreed, err := c.highest(stamp, flag(linked && (contended || r.Links.Working(c.team) == nil)))
	if err == nil && c.proposed {
		if r.turns.Settle(&c.turn, agreed[0]); !c.turn.Granted() {
			err = c.Await(c.team.Partners, nil, func() (bool, error) { return c.turn.Granted(), nil })
		}
	}
	// A lone leader's kernel waits for nobody, and it allocates only when it makes its link.
	if g := r.Links.Gate; err == nil && g != nil && c.route.Path == route.NCCL && (len(c.team.Leaders) > 1 || agreed[1] != 0) {
		c.place = g.LineUp(gate.Call{Device: r.Links.Device, ID: id}, len(c.team.World))
		err = c.Await(c.team.Partners, nil, func() (bool, error) { return c.place.Admitted(), nil })
	}
	if err == nil && agreed[1] != 0 {
		err = c.relink()
	}
	if err != nil || !linked {
		return err
	}
	if c.link = r.Links.Working(c.team); c.link == nil {
		return link.ErrAborted
	}
	return nil
}

// relink makes a new link if any leader lacks one. All ranks call it, the leaders in their turn.
func (c *call) relink() error {
	links := &c.runner.Links
	lacking, err := c.highest(flag(c.leads() && links.Working(c.team) == nil))
	if err != nil || lacking[0] == 0 {
		return err
	}
	var id accel.ID
	if c.team.Rank == 0 {
		if id, err = links.NewID(); err != nil {
			return err
		}
	}
	var ids []accel.ID
	if err := gather(c, &ids, 1, id); err != nil || !c.leads() {
		return err
	}
	c.holdThread()
	if c.link, err = links.Join(c.Comm, c.team, ids[0]); err != nil {
		return err
	}
	return c.awaitLink()
}

// holdThread precedes a call of NCCL, whose older releases keep an unfinished one in the thread's
// own storage. No other goroutine may have the thread until the link is ready or aborted.
func (c *call) holdThread() {
	if !c.holdsThread {
		c.holdsThread = true
		runtime.LockOSThread()
	}
}

func (c *call) releaseThread() {
	if c.holdsThread {
		c.holdsThread = false
		runtime.UnlockOSThread()
	}
}

// awaitLink waits until NCCL is done with the latest call on the host, for which it may have to
// connect to the other leaders.
func (c *call) awaitLink() error { return c.Await(c.team.Partners, c.link.Broken, c.link.Ready) }

func (c *call) linkFailure() error {
	_, err := c.link.Ready()
	return cmp.Or(c.link.Broken(), err)
}

// abort tells the other ranks why first: they will see the connections close. For the same reason,
// what another rank has told goes before NCCL's own error.
func (c *call) abort(err error) error {
	err = c.abandon(cmp.Or(c.Attend(c.team.Partners), err))
	// Other ranks may have left a stream-ordered call's kernels waiting, though its turn never came here.
	if c.link == nil && c.ordered {
		c.link = c.runner.Links.Working(c.team)
	}
	if c.link != nil {
		c.runner.Tail.Look() // what is over by now has not failed
		c.link.Abort(err)
	}
	return err
}
