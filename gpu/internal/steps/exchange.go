package steps

import (
	"slices"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/accel"
)

// These calls send every GPU its part of every input. Our kernel then does all the arithmetic,
// in the host's order.

func (s *stager) alltoall() {
	arrived := s.exchange(0, s.team.GPUs, s.chunk)
	pass := s.copying()
	for i, slots := range arrived {
		for from := range slots {
			pass.Add(slots[from:from+1], s.chunk(s.dsts[i:i+1], from)...)
		}
	}
}

func (s *stager) reduceScatter() { s.reduce(0, s.team.GPUs, s.chunk, s.chunk(s.dsts, 0)) }

// reduceInShares has each leader reduce one slot's worth of the chunk for all.
func (s *stager) reduceInShares() {
	shares := s.eachAlone()
	share := func(vectors []fused.Vector, n int) []fused.Vector {
		return cutEach(vectors, s.offset+n*s.width, min(s.width, s.bytes-n*s.width))
	}
	own := s.team.GPU()
	s.reduce(len(shares), shares, share, []fused.Vector{s.slot(own).Cut(0, s.bytes-own*s.width)})
	s.gatherSlots(0, 1)
	s.deliver(0)
}

// eachAlone returns each GPU's number in a list of its own.
func (s *stager) eachAlone() [][]int {
	lists := make([][]int, len(s.team.GPUs))
	for gpu := range lists {
		lists[gpu] = []int{gpu}
	}
	return lists
}

// parter returns one numbered part of each vector.
type parter func(vectors []fused.Vector, number int) []fused.Vector

// reduce is an exchange, after which each of this GPU's parts is combined.
func (s *stager) reduce(first int, wanted [][]int, part parter, outputs []fused.Vector) {
	arrived, tree := s.exchange(first, wanted, part), s.team.Whole
	if s.route.Early {
		tree = s.team.Between
	}
	pass := s.reducing(tree)
	for i, inputs := range arrived {
		pass.Add(inputs, outputs[i])
	}
}

// exchange sends each GPU the parts of src that it wants, in slots from first on.
// For each part that this GPU wants, it returns the slots by the rank that they
// came from or, if ranks are combined early, by the GPU.
func (s *stager) exchange(first int, wanted [][]int, part parter) [][]fused.Vector {
	var pack *fused.Pass
	inputs, sources := 1, s.team.GPUs
	if s.route.Early {
		pack, inputs, sources = s.reducing(s.team.Within), len(s.srcs), s.eachAlone()
	} else {
		pack = s.copying()
	}
	step, next := s.step(), first
	// since adds the message of the slots that have been taken since an earlier one.
	since := func(slot, peer int, outgoing bool) {
		step.Messages = append(step.Messages, accel.Message{Outgoing: outgoing, At: s.at(slot), Bytes: (next - slot) * s.width, Peer: peer})
	}
	for gpu, numbers := range wanted {
		begin := next
		for _, number := range numbers {
			for group := range slices.Chunk(part(s.srcs, number), inputs) {
				pack.Add(group, s.slot(next))
				next++
			}
		}
		since(begin, gpu, true)
	}
	arrived := make([][]fused.Vector, len(wanted[s.team.GPU()]))
	for i := range arrived {
		arrived[i] = make([]fused.Vector, len(s.team.World))
	}
	for gpu, origins := range sources {
		begin := next
		for i := range arrived {
			for _, origin := range origins {
				arrived[i][origin] = s.slot(next)
				next++
			}
		}
		since(begin, gpu, false)
	}
	return arrived
}
