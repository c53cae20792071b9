package preload

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/preload/rules"
)

// Buffer is one of a call's two. Its address is the program's, and nil where it is not used.
type Buffer struct {
	At unsafe.Pointer
	// Datatype, unless zero, is one that MPI must pack, and a block has Count of those.
	// Address then stands for At, since it may be relative to MPI_BOTTOM.
	Datatype, Address uintptr
	Count             int
}

// Call is a collective that the rules have let through.
type Call struct {
	Function rules.Function
	Op       kernel.Op
	Element  Element
	// InPlace says that the program gave MPI_IN_PLACE for one buffer.
	InPlace bool
	// GPU says that one of this rank's buffers is a GPU's.
	GPU  bool
	Root int
	// Count is the number of elements in the vector, or in one rank's block.
	Count      int
	Send, Recv Buffer
}

// progressEvery is how many calls may pass without advancing MPI's transfers, if none has to wait.
const progressEvery = 256

// Declined is what Serve returns on all ranks if one of them has given a GPU's memory.
const Declined = -1

// Serve runs a call, and returns an MPI error code, which it has given to the error handler.
func (c *Comm) Serve(call *Call) int32 {
	if c.calls++; c.calls%progressEvery == 0 {
		c.owner.MPI.Progress()
	}
	var gpu, done bool
	var err error
	switch {
	case c.span != nil && c.failure != 0: // on every host, so none waits for this one
		return c.fail(nil)
	case c.span != nil:
		defer c.span.close()
		gpu, err = c.span.open(call, c.name)
	case c.Shape.GPU && call.Function != rules.Barrier:
		gpu, done, err = c.vote(call)
	}
	switch {
	case err != nil, done:
	case gpu:
		return Declined
	case call.Send.Datatype|call.Recv.Datatype != 0:
		err = c.servePacked(*call)
	default:
		err = c.serve(call)
	}
	if err != nil {
		return c.fail(err)
	}
	return 0
}

func (c *Comm) fail(err error) int32 {
	if c.failure == 0 {
		c.failure = c.owner.codeOf(err)
	}
	c.owner.MPI.Raise(c.handle, c.failure)
	return c.failure
}

func (c *Comm) params(call *Call) schedule.Params {
	return schedule.Params{Collective: call.Function.Collective(), Rank: c.Rank, Size: c.Size, Root: call.Root, Count: call.Count}
}

// serve turns MPI's conventions for plain buffers into the engine's.
func (c *Comm) serve(call *Call) error {
	kind, element := call.Function.Collective(), &elements[call.Element]
	blocks := &c.blocks[call.Function][0]
	if c.Rank == call.Root {
		blocks = &c.blocks[call.Function][1]
	}
	dst, src, dstLen, srcLen, size := call.Recv.At, call.Send.At, blocks.dst*call.Count, blocks.src*call.Count, element.size
	switch {
	case call.InPlace && kind == schedule.Allreduce:
		src = dst
	case call.InPlace:
		whole := dst
		if kind == schedule.Scatter {
			whole = src
		}
		srcAt, dstAt, _ := c.params(call).InPlace()
		src, dst = unsafe.Add(whole, srcAt*size), unsafe.Add(whole, dstAt*size)
	default:
		// MPI forbids an overlap, but often tolerates it, and the other ranks cannot know of it.
		if _, overlap := memory.Overlap(dst, src, dstLen*size, srcLen*size); overlap {
			src = memory.Start(slices.Clone(unsafe.Slice((*byte)(src), srcLen*size)))
		}
	}
	if c.span != nil {
		return c.span.finish(dst, src)
	}
	if kind == schedule.ExclusiveScan && c.Rank == 0 { // whose buffer MPI leaves alone
		dst = unsafe.Pointer(&c.unwanted)
		if dstLen*size > len(c.unwanted) {
			unwanted := scratch(dstLen * size)
			defer mpi.Free(unwanted)
			dst = memory.Start(unwanted)
		}
	}
	err := element.run(c.engine, kind, call.Op, call.Root, dst, src, dstLen, srcLen)
	if err == nil && call.InPlace && kind == schedule.ReduceScatter && c.Rank > 0 {
		memory.Move(call.Recv.At, dst, dstLen*size)
	}
	return err
}

// scratch returns memory for mpi.Free. That keeps every capacity for good, so only powers of two are asked for.
func scratch(size int) []byte { return mpi.Alloc(1 << bits.Len(uint(max(size, 1)-1)))[:size] }

// worthAsking is the length from which a copy costs more than asking MPI how a datatype was made.
const worthAsking = 8 << 10

// servePacked serves a call that only moves bytes, through packed copies of this rank's buffers.
func (c *Comm) servePacked(call Call) error {
	g, p := c.owner.MPI, c.params(&call)
	srcLen, dstLen := p.Lengths()
	for _, b := range []*Buffer{&call.Send, &call.Recv} {
		if b.Datatype != 0 && max(srcLen, dstLen) >= worthAsking && g.Dense(b.Datatype) {
			b.At, b.Datatype = unsafe.Add(nil, b.Address), 0
		}
	}
	if call.Send.Datatype != 0 {
		packed := scratch(srcLen)
		defer mpi.Free(packed)
		if err := c.convert(g.Pack, packed, call.Send, call.Count, 0, srcLen); err != nil {
			return err
		}
		call.Send.At = memory.Start(packed)
	}
	if call.Recv.Datatype == 0 {
		return c.serve(&call)
	}
	packed := scratch(dstLen)
	defer mpi.Free(packed)
	call.Recv.At = memory.Start(packed)
	// The input may lie in the receive buffer.
	from, length, rootOfBroadcast := 0, 0, call.Function == rules.Bcast && c.Rank == call.Root
	if rootOfBroadcast {
		length = dstLen
	} else if call.InPlace {
		from, _, _ = p.InPlace()
		length = srcLen
	}
	if err := c.convert(g.Pack, packed, call.Recv, call.Count, from, from+length); err != nil {
		return err
	}
	if err := c.serve(&call); err != nil || rootOfBroadcast {
		return err
	}
	return c.convert(g.Unpack, packed, call.Recv, call.Count, 0, dstLen)
}

// convert packs or unpacks the blocks of b that lie between two offsets of packed.
func (c *Comm) convert(do func([]byte, uintptr, int, uintptr) error, packed []byte, b Buffer, block, from, to int) error {
	extent, err := c.owner.MPI.Extent(b.Datatype)
	for at := from; at < to && err == nil; at += block {
		err = do(packed[at:at+block], b.Address+uintptr(at/block*b.Count*extent), b.Count, b.Datatype)
	}
	return err
}
