package subject

import (
	"github.com/tutti/tutti/bench/internal/mpiloop"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
)

// byPackingMPI times MPI on the arrays of the strided contender. Its reductions take no derived
// types, so it packs the input by a vector type, and unpacks the output.
func byPackingMPI(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	driver, err := mpiFor(e, c)
	if err != nil {
		return nil, err
	}
	if c.Kind != Collective || c.InPlace && c.Collective == schedule.ReduceScatter {
		return nil, unsupported("MPI's packing is timed on collectives, and on reduce-scatter only out of place")
	}
	wide := newSpread(e, c)
	dst, src := e.Buffers().Views(c)
	call, one, self := newMPICall(c, dst, src), mpiloop.Int(1), mpiloop.Named("MPI_COMM_SELF")
	srcCount, dstCount := len(src)/c.Type.Size, len(dst)/c.Type.Size
	// An allgather of one rank is the library's own copy between two types.
	loop, err := driver.Loop(wide.src, wide.tile,
		step("MPI_Allgather", mpiloop.Buffer(wide.src), one, mpiloop.Vector(srcCount, stride, call.datatype),
			mpiloop.Buffer(src), mpiloop.Int(srcCount), call.datatype, self),
		call.collective(c.Collective),
		step("MPI_Allgather", mpiloop.Buffer(dst), mpiloop.Int(dstCount), call.datatype,
			mpiloop.Buffer(wide.dst), one, mpiloop.Vector(dstCount, stride, call.datatype), self))
	if err != nil {
		return nil, err
	}
	t := wide.trial(loop)
	t.Foreign = true
	return t, nil
}
