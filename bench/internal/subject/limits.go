package subject

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/bench/internal/hostmem"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/kernel"
)

// plainCopy returns the case of moving c's bytes once, as the named subject does.
func plainCopy(c *Case, name string) (*Case, error) {
	spec, err := Find(name)
	moved := &Case{Spec: spec, Type: c.Type, Op: sum, Rank: c.Rank, Size: c.Size, Count: c.Bytes() / c.Type.Size}
	moved.Seed(c.seed)
	return moved, err
}

// loneCopy returns the case of rank 0 copying c's bytes, while the others rest.
func loneCopy(c *Case) (*Case, error) {
	alone := *c
	alone.Rank, alone.Size, alone.Count = 0, 1, c.Count*c.Blocks(c.Size)
	if c.Rank > 0 {
		alone.Count = 0
	}
	return plainCopy(&alone, "sendrecv")
}

// byMemcpy times one copy by rank 0, with the memory bus to itself.
func byMemcpy(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	moved, err := loneCopy(c)
	if err != nil {
		return nil, err
	}
	dst, src := e.Buffers().Views(moved)
	return e.HostTrial(moved, dst, src, func() error { copy(dst, src); return nil }), nil
}

// sharedInputs returns an array for each rank, which all can read.
func sharedInputs(e *Env, c *Case) ([][]byte, error) {
	const page = 4096
	each := (e.MaxBytes/page + 1) * page
	region, err := e.Region("inputs", each*c.Size)
	if errors.Is(err, hostmem.ErrApart) {
		return nil, unsupported("%v", err)
	} else if err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(region.Bytes[:each*c.Size], each)), nil
}

// byBareCopies times what no call that moves data can avoid: each byte of output is copied
// once, from where its rank has just written it. It stages and signals nothing.
func byBareCopies(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	if c.Reduces || c.Kind == ActiveMessage || c.dst == none || c.InPlace && c.Placing != InPlaceOnly {
		return nil, unsupported("bare copies stand for calls that move data, out of place")
	}
	inputs, err := sharedInputs(e, c)
	if err != nil {
		return nil, err
	}
	if c.src == oneOnPair { // one way of it
		if c, err = plainCopy(c, "broadcast"); err != nil {
			return nil, err
		}
		c.InPlace = true
	}
	dst, src := Buffers{inputs[c.Rank], e.Buffers()[1]}.Views(c)
	var blocks [][]byte
	for block := range c.blocks(c.dst) {
		if o := c.origin(c, block); !c.InPlace || o.from != c.Rank {
			blocks = append(blocks, inputs[o.from][o.block*c.blockBytes():][:c.blockBytes()])
		}
	}
	return e.HostTrial(c, dst, src, copies(c, dst, blocks...)), nil
}

// copies returns the call that fills dst with blocks, as quickly as the library knows how.
func copies(c *Case, dst []byte, blocks ...[]byte) func() error {
	move, fence := kernel.Copy, func() {}
	if m := machine.OfGoroutines(c.Size); m.OutgrowsCache(len(dst)) {
		move, fence = kernel.Stream, kernel.Fence
	}
	return func() error {
		for i, block := range blocks {
			move(unsafe.Pointer(unsafe.SliceData(dst[i*len(block):])), unsafe.Pointer(unsafe.SliceData(block)), len(block))
		}
		fence()
		return nil
	}
}

// byLink times what no allreduce can avoid: each core fetches as many bytes as
// the vector has from another core's cache. It stages, signals and adds nothing.
func byLink(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	inputs, err := sharedInputs(e, c)
	if err != nil {
		return nil, err
	}
	moved, err := plainCopy(c, "sendrecv")
	if err != nil {
		return nil, err
	}
	dst, _ := e.Buffers().Views(moved)
	mine, theirs := inputs[c.Rank][:len(dst)], inputs[c.previous()][:len(dst)]
	return e.HostTrial(moved, dst, mine, copies(c, dst, theirs)), nil
}

// byFloatSum is the yardstick for other types and ops.
func byFloatSum(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	float32s, err := FindType("float")
	if err != nil {
		return nil, err
	}
	if !c.Reduces || c.blockBytes()%float32s.Size != 0 {
		return nil, unsupported("it needs a reduction of a multiple of 4 bytes")
	}
	plain := *c
	plain.Type, plain.Op, plain.Count, plain.Tile = float32s, sum, c.blockBytes()/float32s.Size, nil
	plain.Seed(c.seed)
	return e.sliceTrial(&plain, e.Buffers(), nil), nil
}
