package fused

import (
	"structs"
	"unsafe"

	"github.com/tutti/tutti/internal/accel"
)

const (
	threads = 256
	// passBytes is what a block covers with one access by each thread.
	passBytes = threads * 16
	// A block makes more passes once there are enough blocks to fill any GPU.
	mostPasses, enoughBlocks = 4, 4096
)

// job is struct Job of internal/cuda/kernels.cu, which describes the table.
type job struct {
	_                                                structs.HostLayout
	table                                            accel.Pointer
	steps, rows, inputs, outputs, tileBytes, divisor uint32
	words                                            [44]uint64
}

// Pass is the work of one launch. It keeps its memory for the next.
type Pass struct {
	kernel   Kernel
	function accel.Function
	tree     *Tree
	job      job
	table    []uint64
	bytes    int

	vectors []Vector
	zipper  Zipper
}

// Begin empties p. An average is divided by divisor.
func (p *Pass) Begin(k Kernel, t *Tree, divisor int) *Pass {
	p.kernel, p.tree, p.table, p.bytes = k, t, p.table[:0], 0
	p.job = job{steps: uint32(len(t.steps)), inputs: uint32(len(t.leaves)), divisor: uint32(divisor)}
	for _, s := range t.steps {
		p.table = append(p.table, uint64(s.leaves|s.merges<<8))
	}
	return p
}

// Add has the pass combine the inputs into each output, up to the end of the
// shortest of them. All of a pass's work has as many outputs. An output may be
// one of its own inputs.
func (p *Pass) Add(inputs []Vector, outputs ...Vector) {
	p.vectors = p.vectors[:0]
	for _, leaf := range p.tree.leaves {
		p.vectors = append(p.vectors, inputs[leaf])
	}
	p.vectors, p.job.outputs = append(p.vectors, outputs...), uint32(len(outputs))
	p.zipper.Zip(p.vectors, func(at []accel.Pointer, bytes int) {
		p.table = append(p.table, 0, uint64(bytes))
		for _, address := range at {
			p.table = append(p.table, uint64(address))
		}
		p.job.rows++
		p.bytes += bytes
	})
}

// Clear makes p Empty.
func (p *Pass) Clear() { p.job.rows = 0 }

// Empty reports whether p has nothing to do.
func (p *Pass) Empty() bool { return p.job.rows == 0 || p.job.outputs == 0 }

// TableBytes returns the room that p needs on the GPU, which is none if its table fits in
// the kernel's parameter.
func (p *Pass) TableBytes() int {
	if p.Empty() || len(p.table) <= len(p.job.words) {
		return 0
	}
	return 8 * len(p.table)
}

// Launch queues a pass that has been loaded. The room for its table must be the stream's alone.
func (c *Compiled) Launch(p *Pass, s accel.Stream, room accel.Pointer) error {
	if p.Empty() {
		return nil
	}
	blocks := p.assignBlocks()
	if copy(p.job.words[:], p.table) < len(p.table) {
		table := unsafe.Slice((*byte)(unsafe.Pointer(&p.table[0])), 8*len(p.table))
		p.job.table = room
		if err := c.Context.Upload(p.job.table, table, s); err != nil {
			return err
		}
	}
	return c.Context.Launch(p.function, blocks, threads, unsafe.Slice((*byte)(unsafe.Pointer(&p.job)), unsafe.Sizeof(p.job)), s)
}

// assignBlocks gives each row its first block, and returns their number.
func (p *Pass) assignBlocks() (blocks int) {
	tile := passBytes * min(max(p.bytes/(passBytes*enoughBlocks), 1), mostPasses)
	p.job.tileBytes = uint32(tile)
	for row := p.table[p.job.steps:]; len(row) > 0; row = row[2+p.job.inputs+p.job.outputs:] {
		row[0] = uint64(blocks)
		blocks += (int(row[1]) + tile - 1) / tile
	}
	return blocks
}
