package gpu

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/nccl"
)

// transitLimit bounds the scratch of a staged call. Tests lower it.
var transitLimit = 256 << 20

// stager runs a call that NCCL cannot take as it is: the kernel packs or combines
// the buffers of a GPU's ranks into slots of scratch, NCCL works on those, and the
// kernel unpacks or combines what arrives. A long call goes in chunks.
type stager struct {
	*call
	crowd int // the most ranks on any GPU

	base  cuda.Pointer
	width int // of a slot
	// The chunk is these bytes of the vector, or of each block.
	offset, bytes int
}

func (c *call) staged() error {
	s := &stager{call: c}
	for _, ranks := range c.team.gpus {
		s.crowd = max(s.crowd, len(ranks))
	}
	gpus, ranks := len(c.team.gpus), len(c.team.world)
	switch r := c.route; {
	case r.Collective == schedule.Broadcast:
		return s.inChunks(1, 1, s.broadcast)
	case r.Collective == schedule.Allgather:
		return s.inChunks(gpus*s.crowd, 1, s.allgather)
	case r.Collective == schedule.Alltoall:
		return s.inChunks(2*s.crowd*ranks, 1, s.alltoall)
	case r.Collective == schedule.ReduceScatter:
		return s.inChunks(2*s.crowd*ranks, 1, s.reduceScatter)
	case r.native != nil:
		return s.inChunks(1, 1, s.reduceNatively)
	default:
		return s.inChunks(s.crowd*gpus+ranks+gpus, gpus, s.reduceInShares)
	}
}

// inChunks gives step a number of slots, for chunks that would fill some of them.
func (s *stager) inChunks(slots, filled int, step func() error) (err error) {
	block := s.route.block
	s.width = aligned(min((block+filled-1)/filled, max(transitLimit/slots, 1)))
	if s.base, err = s.device.transit.reserve(s.device, slots*s.width, s.lane.stream); err != nil {
		return err
	}
	for s.offset = 0; s.offset < block && err == nil; s.offset += s.bytes {
		s.bytes = min(filled*s.width, block-s.offset)
		s.width = aligned((s.bytes + filled - 1) / filled) // less for the last
		err = step()
	}
	return err
}

func (s *stager) at(slot int) cuda.Pointer   { return s.base + cuda.Pointer(slot*s.width) }
func (s *stager) slot(slot int) fused.Vector { return fused.Run(s.at(slot), s.width) }

// chunk returns the chunk's part of one block of each vector.
func (s *stager) chunk(vectors []fused.Vector, block int) []fused.Vector {
	return cutEach(vectors, block*s.route.block+s.offset, s.bytes)
}

func (s *stager) collective(call nccl.Call) error {
	return s.link.use(func() error { return s.link.comm.Collective(call, s.lane.stream) })
}

// gatherSlots gives every leader the n slots of each, which lie from first on.
func (s *stager) gatherSlots(first, n int) error {
	return s.collective(nccl.Call{
		Collective: schedule.Allgather, Dst: s.at(first), Src: s.at(first + s.team.gpu()*n), Count: n * s.width, Type: kernel.Uint8,
	})
}

// deliver copies the chunk from a slot on, to the ranks of this GPU that get it.
func (s *stager) deliver(slot int) error {
	r, outputs := s.route, s.chunk(s.dsts, 0)
	switch root := slices.Index(s.team.neighbours(), r.Root); {
	case r.Collective == schedule.Reduce && root < 0:
		return nil
	case r.Collective == schedule.Reduce:
		outputs = outputs[root : root+1]
	case r.Collective == schedule.Broadcast && root >= 0:
		outputs = without(outputs, root)
	}
	pass := s.beginCopy()
	pass.Add([]fused.Vector{fused.Run(s.at(slot), s.bytes)}, outputs...)
	return s.launch()
}

// natively has NCCL run the call on the first slot, once the pass has filled it.
func (s *stager) natively(call nccl.Call) error {
	call.Root = s.team.gpuOf[s.route.Root]
	if err := s.launch(); err != nil {
		return err
	}
	if err := s.collective(call); err != nil {
		return err
	}
	return s.deliver(0)
}

func (s *stager) broadcast() error {
	pass := s.beginCopy()
	if root := slices.Index(s.team.neighbours(), s.route.Root); root >= 0 {
		pass.Add(s.chunk(s.dsts[root:root+1], 0), s.slot(0))
	}
	return s.natively(nccl.Call{Collective: schedule.Broadcast, Dst: s.base, Count: s.bytes, Type: kernel.Uint8})
}

func (s *stager) reduceNatively() error {
	pass := s.beginReduction(s.team.within)
	pass.Add(s.chunk(s.srcs, 0), s.slot(0))
	call := s.route.nativeOn(piece{s.base, s.base, s.bytes})
	if call.Op == kernel.Avg {
		call.Op = kernel.Sum // the pass divides, by the ranks of all GPUs
	}
	return s.natively(call)
}

func (s *stager) allgather() error {
	pack := s.beginCopy()
	for i := range s.srcs {
		pack.Add(s.chunk(s.srcs[i:i+1], 0), s.slot(s.team.gpu()*s.crowd+i))
	}
	if err := s.launch(); err != nil {
		return err
	}
	if err := s.gatherSlots(0, s.crowd); err != nil {
		return err
	}
	unpack := s.beginCopy()
	for gpu, ranks := range s.team.gpus {
		for i, rank := range ranks {
			unpack.Add([]fused.Vector{s.slot(gpu*s.crowd + i)}, s.chunk(s.dsts, rank)...)
		}
	}
	return s.launch()
}

func (s *stager) alltoall() error {
	arrived, err := s.exchange(0, s.team.gpus, s.chunk)
	if err != nil {
		return err
	}
	pass := s.beginCopy()
	for i, slots := range arrived {
		for from := range slots {
			pass.Add(slots[from:from+1], s.chunk(s.dsts[i:i+1], from)...)
		}
	}
	return s.launch()
}

func (s *stager) reduceScatter() error {
	return s.reduce(0, s.team.gpus, s.chunk, s.chunk(s.dsts, 0))
}

// reduceInShares has each leader reduce one slot's worth of the chunk for all.
func (s *stager) reduceInShares() error {
	shares := make([][]int, len(s.team.gpus))
	for gpu := range shares {
		shares[gpu] = []int{gpu}
	}
	share := func(vectors []fused.Vector, n int) []fused.Vector {
		return cutEach(vectors, s.offset+n*s.width, min(s.width, s.bytes-n*s.width))
	}
	own := s.team.gpu()
	if err := s.reduce(len(shares), shares, share, []fused.Vector{s.slot(own).Cut(0, s.bytes-own*s.width)}); err != nil {
		return err
	}
	if err := s.gatherSlots(0, 1); err != nil {
		return err
	}
	return s.deliver(0)
}

// parter returns one numbered part of each vector.
type parter func(vectors []fused.Vector, number int) []fused.Vector

// reduce is an exchange, after which each of this GPU's parts is combined.
func (s *stager) reduce(first int, wanted [][]int, part parter, outputs []fused.Vector) error {
	arrived, err := s.exchange(first, wanted, part)
	if err != nil {
		return err
	}
	tree := s.team.whole
	if s.route.early {
		tree = s.team.between
	}
	pass := s.beginReduction(tree)
	for i, inputs := range arrived {
		pass.Add(inputs, outputs[i])
	}
	return s.launch()
}

// exchange sends each GPU the parts of src that it wants, in slots from first on.
// For each part that this GPU wants, it returns the slots by the rank that they
// came from or, if ranks are combined early, by the GPU.
func (s *stager) exchange(first int, wanted [][]int, part parter) ([][]fused.Vector, error) {
	pack, inputs, sources := s.beginCopy(), 1, s.team.gpus
	if s.route.early {
		pack, inputs, sources = s.beginReduction(s.team.within), len(s.srcs), make([][]int, len(wanted))
		for gpu := range sources {
			sources[gpu] = []int{gpu}
		}
	}
	// The slots to and from GPU g begin at out[g] and in[g].
	next, out := first, []int{first}
	for _, numbers := range wanted {
		for _, number := range numbers {
			for group := range slices.Chunk(part(s.srcs, number), inputs) {
				pack.Add(group, s.slot(next))
				next++
			}
		}
		out = append(out, next)
	}
	arrived, in := make([][]fused.Vector, len(wanted[s.team.gpu()])), []int{next}
	for i := range arrived {
		arrived[i] = make([]fused.Vector, len(s.team.world))
	}
	for _, origins := range sources {
		for i := range arrived {
			for _, origin := range origins {
				arrived[i][origin] = s.slot(next)
				next++
			}
		}
		in = append(in, next)
	}
	if err := s.launch(); err != nil {
		return nil, err
	}
	return arrived, s.link.use(func() error { return s.link.comm.Group(func() error { return s.swap(s.link.comm, out, in) }) })
}

func (s *stager) swap(comm nccl.Comm, out, in []int) error {
	for gpu := range s.team.gpus {
		if err := comm.Send(s.at(out[gpu]), (out[gpu+1]-out[gpu])*s.width, gpu, s.lane.stream); err != nil {
			return err
		}
		if err := comm.Recv(s.at(in[gpu]), (in[gpu+1]-in[gpu])*s.width, gpu, s.lane.stream); err != nil {
			return err
		}
	}
	return nil
}
