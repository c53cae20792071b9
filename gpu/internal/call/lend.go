package call

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/gpu/internal/steps"
	"github.com/tutti/tutti/gpu/internal/vram"
	"github.com/tutti/tutti/internal/accel"
)

// offer is a rank's loan of its buffers to its GPU's leader, for one call.
type offer struct {
	token lease.Token
	// claim is highest on the rank that should lead.
	claim    int64
	dst, src int       // how many extents each has
	first    [2]extent // all of them, dst's first, unless some rank has more
}

// extent is a span. Between processes, its address counts from its allocation's.
type extent struct {
	fused.Span
	vram.Export
}

// bounce is the copies to and from the scratch that stands in for memory that cannot be shared.
type bounce struct{ in, out steps.Copy }

// errWithdrawn means that a rank has given up the call, and will say why.
var errWithdrawn = errors.New("a rank took its buffers back")

// together runs a call in which some ranks share a GPU. A rank does not return while its leader
// may still use its buffers, unless its stream waits for that instead.
func (c *call) together() error {
	desk := c.Heap.Desk
	own, err := c.offer()
	if err != nil {
		return err
	}
	if own.token, err = desk.Offer(); err != nil {
		return err
	}
	if err = c.exchangeOffers(own); err == nil && c.leads() {
		desk.Drop(own.token)
		return c.borrow()
	}
	if err == nil {
		err = c.work()
	}
	if err == nil && !c.ordered {
		err = c.meet()
	}
	if err != nil {
		err = c.abandon(err) // the leader may be waiting for this rank
		desk.Withdraw(own.token)
		return err
	}
	if desk.Drop(own.token); c.ordered {
		return nil
	}
	return c.copyAndFinish(c.bounce.out)
}

// offer lists this rank's extents, unless it is bound to lead. That is the GPU's first rank,
// except that processes on one GPU leave a blocking call to the one that has used it last.
func (c *call) offer() (offer, error) {
	elected := c.runner.Apart && c.route.Path == route.Shared && !c.ordered
	first := offer{claim: math.MaxInt64}
	if c.extents = c.extents[:0]; c.leads() && !elected {
		return first, nil
	}
	own := offer{claim: c.LastUse()}
	sharable, err := c.describe()
	switch {
	case err != nil || sharable:
	case c.leads():
		c.extents = c.extents[:0]
		return first, nil
	default:
		own.claim, err = -1, c.standInScratch()
	}
	own.dst, own.src = len(c.dst.Vector), len(c.src.Vector)
	return own, err
}

// describe lists the extents of dst and src, if the driver can share them.
func (c *call) describe() (sharable bool, err error) {
	c.extents = c.extents[:0]
	for _, o := range [...]*operand{&c.dst, &c.src} {
		for i, span := range o.Vector {
			e := extent{Span: span}
			if c.runner.Apart {
				exported, err := o.views[i].Export()
				if exported == nil {
					return false, err
				}
				e.At, e.Export = span.At-o.views[i].Base, *exported
			}
			c.extents = append(c.extents, e)
		}
	}
	return true, nil
}

func (c *call) standInScratch() error {
	dstBytes, srcBytes := c.dst.Bytes(), c.src.Bytes()
	room, _ := c.rooms()
	scratch, err := room.Reserve(steps.Aligned(dstBytes) + srcBytes)
	if err != nil {
		return err
	}
	views, b := []*vram.View{{Allocation: scratch}}, &c.bounce
	b.in.Src, b.out.Dst = c.flow()
	c.dst = operand{views, fused.Run(scratch.Base, dstBytes)}
	c.src = operand{views, fused.Run(scratch.Base+accel.Pointer(steps.Aligned(dstBytes)), srcBytes)}
	b.in.Dst, b.out.Src = c.flow()
	if _, err := c.describe(); err != nil || c.ordered {
		return err
	}
	return c.copyAndFinish(b.in)
}

// copyWithin needs no kernel of the library's.
func (c *call) copyWithin(what steps.Copy) (err error) {
	if len(what.Dst) == 0 {
		return nil
	}
	new(fused.Zipper).Zip([]fused.Vector{what.Dst, what.Src}, func(at []accel.Pointer, bytes int) {
		if err == nil {
			err = c.GPU.Copy(at[0], at[1], bytes, c.stream)
		}
	})
	return err
}

func (c *call) copyAndFinish(what steps.Copy) error {
	if len(what.Dst) == 0 {
		return nil
	}
	if err := c.copyWithin(what); err != nil {
		return err
	}
	return c.Finish()
}

// exchangeOffers fills in all ranks' offers, as many extents for each rank, and the leader.
func (c *call) exchangeOffers(own offer) error {
	copy(own.first[:], c.extents)
	if err := gather(c, &c.offers, 1, own); err != nil {
		return err
	}
	for _, rank := range c.team.Neighbours() {
		if c.offers[rank].claim > c.offers[c.leader].claim {
			c.leader = rank
		}
	}
	most := 0
	for i := range c.offers {
		most = max(most, c.offers[i].dst+c.offers[i].src)
	}
	if most > len(own.first) {
		return gather(c, &c.extents, most, slices.Clone(c.extents)...)
	}
	c.extents = c.extents[:0]
	for i := range c.offers {
		c.extents = append(c.extents, c.offers[i].first[:]...)
	}
	return nil
}

// borrow is the part of a GPU's leader. It holds the other ranks' tokens until the
// GPU is done with their buffers, or their streams wait for that.
func (c *call) borrow() (err error) {
	c.held, c.spans, c.dsts, c.srcs, c.More = c.held[:0], c.spans[:0], c.dsts[:0], c.srcs[:0], true
	for _, rank := range c.team.Neighbours() {
		if rank == c.leader {
			c.dsts, c.srcs = append(c.dsts, c.dst.Vector), append(c.srcs, c.src.Vector)
		} else if err == nil {
			err = c.borrowFrom(rank)
		}
	}
	if err == nil {
		if err = c.work(); err != nil {
			c.drain()
		}
	}
	for _, token := range c.held {
		c.Heap.Desk.Drop(token)
	}
	if errors.Is(err, errWithdrawn) {
		return c.Await(c.team.World, nil, func() (bool, error) { return false, nil })
	}
	if err != nil || c.ordered {
		return err
	}
	return c.meet()
}

func (c *call) borrowFrom(rank int) error {
	o, lender, first := &c.offers[rank], c.team.World[rank], len(c.spans)
	held, ok, err := c.Heap.Desk.Borrow(lender, o.token)
	if !ok {
		return cmp.Or(err, errWithdrawn)
	}
	c.held = append(c.held, held)
	for i := range o.dst + o.src {
		e, base := &c.extents[rank*len(c.extents)/len(c.offers)+i], accel.Pointer(0)
		if c.runner.Apart {
			if base, err = c.Heap.Import(lender, &e.Export); err != nil {
				return err
			}
		}
		c.spans = append(c.spans, fused.Span{At: base + e.At, Bytes: e.Bytes})
	}
	c.dsts, c.srcs = append(c.dsts, c.spans[first:][:o.dst]), append(c.srcs, c.spans[first+o.dst:])
	return nil
}
