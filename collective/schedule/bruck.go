package schedule

import (
	"math/bits"
	"slices"
)

// Bruck takes ⌈log2 p⌉ rounds for an all-to-all, in each of which every rank packs
// and sends up to half of its n bytes: fewer messages than [Direct] but more
// bytes, for short blocks. In round k, the blocks whose distance to travel has bit
// k set move 2^k ranks ahead.
var Bruck Algorithm = &flat{name: "bruck", alltoall: bruckAlltoall}

// bruckAlltoall leaves each block where it arrived until it moves on, so a block
// is copied once for each hop and once at the end.
func bruckAlltoall(g group, out, in run, c, _ cuts) {
	held := make([]run, g.size) // by the distance that the block travels in all
	for distance := range held {
		held[distance] = in.part(c, g.after(distance))
	}
	outbox := g.alloc(c(g.size / 2))
	g.steps = slices.Grow(g.steps, bits.Len(uint(g.size-1))*(g.size/2+2)+g.size)
	moving := make([]int, 0, g.size/2)
	for d := 1; d < g.size; d *= 2 {
		moving = moving[:0]
		for distance := d; distance < g.size; distance = (distance + 1) | d {
			moving = append(moving, distance)
		}
		message := held[d]
		if len(moving) > 1 {
			message = outbox.parts(c, 0, len(moving))
			for i, distance := range moving {
				g.copy(message.part(c, i), held[distance])
			}
		}
		inbox := g.alloc(message.n)
		g.send(g.after(d), message)
		g.recv(g.after(-d), inbox)
		for i, distance := range moving {
			held[distance] = inbox.part(c, i)
		}
	}
	for distance, block := range held {
		g.copy(out.part(c, g.after(-distance)), block)
	}
}
