package gpu

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/cuda"
)

// offer is a rank's loan of its buffers to its GPU's leader, for one call.
type offer struct {
	token    lease.Token
	dst, src int       // how many extents each has
	first    [2]extent // all of them, dst's first, unless some rank has more
}

// extent is a span. Between processes, its address counts from its allocation's.
type extent struct {
	fused.Span
	export
}

// errWithdrawn means that a rank has given up the call, and will say why.
var errWithdrawn = errors.New("a rank took its buffers back")

// lend is the part of a rank that does not lead its GPU. It does not return while
// the leader may still use its buffers.
func (c *call) lend() (err error) {
	d := c.device
	bounced, err := c.describeOrBounce()
	if err != nil {
		return err
	}
	own := offer{dst: len(c.dst.Vector), src: len(c.src.Vector)}
	if own.token, err = d.desk.Offer(); err != nil {
		return err
	}
	if err = c.exchangeOffers(own, c.extents); err == nil {
		err = c.work()
	}
	if err == nil {
		_, err = c.highest()
	}
	if err != nil {
		d.desk.Withdraw(own.token, d.boards[c.team.leaders[c.team.gpu()]])
		return err
	}
	d.desk.Drop(own.token)
	return c.copyWithin(bounced, c.dst.Vector)
}

// exchangeOffers fills in all ranks' offers, and as many extents for each rank.
func (c *call) exchangeOffers(own offer, extents []extent) error {
	copy(own.first[:], extents)
	if err := gather(c, &c.offers, 1, own); err != nil {
		return err
	}
	most := 0
	for i := range c.offers {
		most = max(most, c.offers[i].dst+c.offers[i].src)
	}
	if most > len(own.first) {
		return gather(c, &c.extents, most, slices.Clone(extents)...)
	}
	c.extents = c.extents[:0]
	for i := range c.offers {
		c.extents = append(c.extents, c.offers[i].first[:]...)
	}
	return nil
}

// describeOrBounce lists the extents of dst and src. If CUDA cannot share them,
// scratch takes their place, and bounced is where the result belongs.
func (c *call) describeOrBounce() (bounced fused.Vector, err error) {
	c.extents = c.extents[:0]
	for _, views := range [][]*view{c.dst.views, c.src.views} {
		for _, v := range views {
			e := extent{Span: v.Span}
			if c.device.apart {
				exported, err := v.allocation.export()
				if err != nil {
					return nil, err
				}
				if exported == nil {
					return c.bounce()
				}
				e.At, e.export = v.At-v.allocation.base, *exported
			}
			c.extents = append(c.extents, e)
		}
	}
	return nil, nil
}

func (c *call) bounce() (bounced fused.Vector, err error) {
	dstBytes, srcBytes, scratch := c.dst.Bytes(), c.src.Bytes(), &c.lane.scratch
	at, err := scratch.reserve(c.device, aligned(dstBytes)+srcBytes, c.lane.stream)
	if err != nil {
		return nil, err
	}
	standIn := func(at cuda.Pointer, bytes int) operand {
		if bytes == 0 {
			return operand{}
		}
		v := fused.Run(at, bytes)
		return operand{[]*view{{Span: v[0], allocation: scratch.allocation}}, v}
	}
	bounced, input := c.dst.Vector, c.src.Vector
	c.dst, c.src = standIn(at, dstBytes), standIn(at+cuda.Pointer(aligned(dstBytes)), srcBytes)
	if srcBytes == 0 && c.team.rank == c.route.Root { // of a broadcast
		err = c.copyWithin(c.dst.Vector, bounced)
	} else {
		err = c.copyWithin(c.src.Vector, input)
	}
	if err == nil {
		_, err = c.describeOrBounce()
	}
	return bounced, err
}

// copyWithin uses the copy engines, which need no turn on a GPU that processes share.
func (c *call) copyWithin(dst, src fused.Vector) (err error) {
	if len(dst) == 0 {
		return nil
	}
	new(fused.Zipper).Zip([]fused.Vector{dst, src}, func(at []cuda.Pointer, bytes int) {
		if err == nil {
			err = c.device.cuda.Copy(at[0], at[1], bytes, c.lane.stream)
		}
	})
	if err != nil {
		return err
	}
	return c.finish()
}

// borrow is the part of a GPU's leader. It holds the other ranks' tokens until the
// GPU is done with their buffers.
func (c *call) borrow() error {
	c.held, c.spans, c.borrowing = c.held[:0], c.spans[:0], true
	err := c.exchangeOffers(offer{}, nil)
	for _, rank := range c.team.neighbours()[1:] {
		if err == nil {
			err = c.borrowFrom(rank)
		}
	}
	if err == nil {
		if err = c.work(); err != nil {
			c.drain()
		}
	}
	for _, token := range c.held {
		c.device.desk.Drop(token)
	}
	if errors.Is(err, errWithdrawn) {
		return c.await(c.team.world, func() (bool, error) { return false, nil })
	}
	if err == nil {
		_, err = c.highest()
	}
	return err
}

func (c *call) borrowFrom(rank int) error {
	d, o := c.device, &c.offers[rank]
	lender, first := d.boards[c.team.world[rank]], len(c.spans)
	held, ok, err := d.desk.Borrow(lender, o.token)
	if !ok {
		return cmp.Or(err, errWithdrawn)
	}
	c.held = append(c.held, held)
	for i := range o.dst + o.src {
		e, base := &c.extents[rank*len(c.extents)/len(c.offers)+i], cuda.Pointer(0)
		if d.apart {
			if base, err = d.imports.open(lender, &e.export); err != nil {
				return err
			}
		}
		c.spans = append(c.spans, fused.Span{At: base + e.At, Bytes: e.Bytes})
	}
	c.dsts, c.srcs = append(c.dsts, c.spans[first:][:o.dst]), append(c.srcs, c.spans[first+o.dst:])
	return nil
}
