package preload

import (
	"cmp"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/preload/lane"
	"github.com/tutti/tutti/internal/preload/rules"
)

// span runs the calls of a communicator that spans hosts: on the engine within each host, and in
// lanes between them. Every call opens with a round in which the ranks compare their claims.
type span struct {
	*layout
	local *engine.Comm
	lane  lane.Lane
	// addresses has every rank's, and peers those of a lane.
	addresses, peers []mpi.Address

	opening, latest *lane.Plan
	claims          []claim // of the host's ranks, on its first

	// These last from open to close.
	call   Call
	packet []byte
}

// segmentBytes is how much of a vector goes through a lane at a time.
const segmentBytes = 1 << 20

func newSpan(l *layout, local *engine.Comm, post *mpi.Post, addresses []mpi.Address) (s *span, err error) {
	s = &span{layout: l, local: local, lane: lane.Lane{Post: post}, addresses: addresses, peers: make([]mpi.Address, len(l.hosts))}
	if s.place == 0 {
		s.claims = make([]claim, local.Size())
	}
	s.opening, err = lane.NewPlan(schedule.RecursiveDoubling,
		schedule.Params{Collective: schedule.Allreduce, Rank: s.host, Size: len(s.hosts), Count: 1, ElemSize: claimSize + s.mostCarried()})
	return s, err
}

// mostCarried is the longest vector, in bytes, that goes with the claims.
func (s *span) mostCarried() int {
	if len(s.hosts) == 2 { // between which halves of it would be no fewer bytes
		return 256 << 10
	}
	return 32 << 10
}

// choosePeers makes the lane that of the ranks at a place on their hosts.
func (s *span) choosePeers(place int) {
	for host, ranks := range s.hosts {
		s.peers[host] = s.addresses[ranks[place]]
	}
}

// lanes returns how many ranks of each host share the work of a long allreduce.
func (s *span) lanes() int {
	if s.even {
		return s.local.Size()
	}
	return 1
}

// open checks that all ranks make the same call, and reports whether one has a GPU's memory. It
// also reduces a short vector, or what is left over when a long one is divided among the lanes.
func (s *span) open(call *Call, comm string) (gpu bool, err error) {
	s.call = *call
	own := call.signature()
	rank, size := int32(s.hosts[s.host][s.place]), elements[call.Element].size
	mine := claim{signatures: [2]signature{own, own}, ranks: [2]int32{rank, rank}, gpu: call.GPU}
	if call.Function == rules.Allreduce {
		mine.carried = int32(call.Count % s.lanes())
		if call.Count*size <= s.mostCarried() {
			mine.carried = int32(call.Count)
		}
	}
	s.packet = mpi.Alloc(claimSize + s.mostCarried())
	packet, used := memory.Start(s.packet), claimSize+mine.carriedBytes()
	all := (*claim)(packet)
	*all = mine
	err = s.collect(packet)
	if s.place == 0 { // even after a failure, of which the other hosts must hear
		if err != nil {
			all.failed = rank + 1
		}
		s.choosePeers(0)
		err = cmp.Or(s.lane.Run(s.opening, &lane.Call{Peers: s.peers, Dst: packet, Src: packet, Combine: joinPackets, Used: used}), err)
	}
	if err == nil {
		err = run[byte](s.local, schedule.Broadcast, 0, 0, packet, nil, used, 0)
	}
	if err == nil || !all.agreed() {
		err = all.err(own, comm)
	}
	return all.gpu, err
}

// collect turns the packet of the host's first rank, which holds its own claim, into that of the host.
func (s *span) collect(packet unsafe.Pointer) error {
	call := &s.call
	const bytes = int(unsafe.Sizeof(claim{}))
	all := (*claim)(packet)
	if err := run[byte](s.local, schedule.Gather, 0, 0, unsafe.Pointer(unsafe.SliceData(s.claims)), packet, len(s.claims)*bytes, bytes); err != nil {
		return err
	}
	for i := range s.claims {
		*all = all.joined(&s.claims[i])
	}
	count := int(all.carried)
	if count == 0 {
		return nil
	}
	src := carriedBy(packet) // whatever that holds, in place of a GPU's memory
	if !call.GPU {
		src = unsafe.Add(cmp.Or(call.Send.At, call.Recv.At), (call.Count-count)*elements[call.Element].size)
	}
	return s.reduceWithin(0, carriedBy(packet), src, count)
}

func (s *span) close() { mpi.Free(s.packet) }

// finish does the rest of a call that has been opened. The buffers follow the engine's conventions.
func (s *span) finish(dst, src unsafe.Pointer) error {
	call := &s.call
	opened, size := (*claim)(memory.Start(s.packet)), elements[call.Element].size
	count, step, segment := call.Count-int(opened.carried), segmentBytes/size, s.broadcast
	switch call.Function {
	case rules.Allgather:
		return s.allgather(dst, src, call.Count)
	case rules.Allreduce:
		step, segment = step*s.lanes(), s.allreduce
	case rules.Reduce:
		segment = s.reduce
	default:
	}
	for at := 0; at < count; at += step {
		if err := segment(offset(dst, at*size), offset(src, at*size), min(step, count-at)); err != nil {
			return err
		}
	}
	if opened.carried > 0 {
		memory.Move(offset(dst, count*size), carriedBy(memory.Start(s.packet)), opened.carriedBytes())
	}
	return nil
}

// offset leaves a buffer that is not used nil.
func offset(buffer unsafe.Pointer, bytes int) unsafe.Pointer {
	if buffer == nil {
		return nil
	}
	return unsafe.Add(buffer, bytes)
}

func (s *span) allreduce(dst, src unsafe.Pointer, count int) error {
	e := &elements[s.call.Element]
	if s.lanes() == 1 {
		err := s.reduceWithin(0, dst, src, count)
		if err == nil && s.place == 0 {
			err = s.between(dst, dst, count)
		}
		if err != nil {
			return err
		}
		return e.run(s.local, schedule.Broadcast, 0, 0, dst, nil, count, 0)
	}
	length := count / s.lanes()
	share := unsafe.Add(dst, s.place*length*e.size)
	if err := e.run(s.local, schedule.ReduceScatter, s.call.Op, 0, share, src, length, count); err != nil {
		return err
	}
	if err := s.between(share, share, length); err != nil {
		return err
	}
	return e.run(s.local, schedule.Allgather, 0, 0, dst, share, count, length)
}

// agent returns the place of the rank that stands for this host in a rooted call.
func (s *span) agent() int {
	if host, place := s.locate(s.call.Root); host == s.host {
		return place
	}
	return 0
}

func (s *span) reduce(dst, src unsafe.Pointer, count int) error {
	agent, partial := s.agent(), dst
	if s.place == agent && dst == nil {
		segment := mpi.Alloc(segmentBytes)
		defer mpi.Free(segment)
		partial = memory.Start(segment)
	}
	if err := s.reduceWithin(agent, partial, src, count); err != nil || s.place != agent {
		return err
	}
	return s.between(dst, partial, count)
}

func (s *span) broadcast(buffer, _ unsafe.Pointer, count int) error {
	agent := s.agent()
	if s.place == agent {
		if err := s.between(buffer, nil, count); err != nil {
			return err
		}
	}
	return run[byte](s.local, schedule.Broadcast, 0, agent, buffer, nil, count, 0)
}

// allgather needs hosts that are even and in order.
func (s *span) allgather(dst, src unsafe.Pointer, count int) error {
	length := count * s.local.Size()
	share, gathered := unsafe.Add(dst, s.host*length), 0
	if s.place == 0 {
		gathered = length
	}
	err := run[byte](s.local, schedule.Gather, 0, 0, share, src, gathered, count)
	if err == nil && s.place == 0 {
		err = s.between(dst, share, length)
	}
	if err != nil {
		return err
	}
	return run[byte](s.local, schedule.Broadcast, 0, 0, dst, nil, length*len(s.hosts), 0)
}

func (s *span) reduceWithin(root int, dst, src unsafe.Pointer, count int) error {
	results := count
	if s.place != root {
		dst, results = nil, 0
	}
	return elements[s.call.Element].run(s.local, schedule.Reduce, s.call.Op, root, dst, src, results, count)
}

// between runs the call's collective in this rank's lane.
func (s *span) between(dst, src unsafe.Pointer, count int) (err error) {
	call := &s.call
	p := schedule.Params{Collective: call.Function.Collective(), Rank: s.host, Size: len(s.hosts), Count: count, ElemSize: elements[call.Element].size}
	algorithm := schedule.Rabenseifner
	switch {
	case p.Collective.Rooted():
		s.choosePeers(0)
		p.Root, _ = s.locate(call.Root)
		s.peers[p.Root] = s.addresses[call.Root]
		if p.Size == 2 {
			algorithm = schedule.Tree
		}
	case p.Collective == schedule.Allgather:
		s.choosePeers(0)
		algorithm = schedule.Circulant
	default:
		s.choosePeers(s.place)
		if p.Size == 2 { // one round, and no more bytes than two
			algorithm = schedule.RecursiveDoubling
		}
	}
	if s.latest == nil || !s.latest.Serves(p) {
		if s.latest, err = lane.NewPlan(algorithm, p); err != nil {
			return err
		}
	}
	return s.lane.Run(s.latest, &lane.Call{Peers: s.peers, Dst: dst, Src: src, Combine: call.Element.combine(call.Op)})
}
