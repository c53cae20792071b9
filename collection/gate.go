package collection

import (
	"maps"
	"slices"

	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/roaming"
)

// An element's messages to other collections must keep their order when it moves, too. So a
// node notes the collections that its elements send to, and has their machines gate its moves.

// peer is a node of any type. Its methods take its lock, and ranks count in the world.
type peer interface {
	id() uint64
	noteReceiver(peer)
	gate(epoch *active.Epoch, to int) (number uint64)
	await(epoch *active.Epoch, from int, number uint64)
}

func (n *node[I, E]) id() uint64 { return n.object.ID() }

func (n *node[I, E]) noteReceiver(p peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	put(&n.receivers, p.id(), struct{}{})
}

func (n *node[I, E]) gate(epoch *active.Epoch, to int) uint64 {
	rank, member := n.core().Team().Position(to)
	if !member {
		return 0
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.machine.Gate(epoch, rank)
}

func (n *node[I, E]) await(epoch *active.Epoch, from int, number uint64) {
	rank, _ := n.core().Team().Position(from)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.machine.Await(epoch, rank, number)
}

// peer returns the node of another collection, or nil if that is destroyed.
func (n *node[I, E]) peer(id uint64) peer {
	if other := n.object.Resolve(id); other != nil {
		return *(*peer)(other) // its first field
	}
	delete(n.receivers, id)
	return nil
}

// Gates implements roaming.Host. Only the goroutine that runs handlers takes two nodes' locks.
func (n *node[I, E]) Gates(epoch *active.Epoch, to int) (gates []roaming.Gate) {
	for _, id := range slices.Sorted(maps.Keys(n.receivers)) {
		if p := n.peer(id); p != nil {
			gates = append(gates, roaming.Gate{Machine: id, Number: p.gate(epoch, n.core().Team().Members()[to])})
		}
	}
	return gates
}

// Await implements roaming.Host.
func (n *node[I, E]) Await(epoch *active.Epoch, from int, g roaming.Gate) {
	if p := n.peer(g.Machine); p != nil && g.Number != 0 {
		put(&n.receivers, g.Machine, struct{}{}) // for an element that moves on at once
		p.await(epoch, n.core().Team().Members()[from], g.Number)
	}
}
