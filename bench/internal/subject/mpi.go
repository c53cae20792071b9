package subject

import (
	"math"
	"strings"

	"github.com/tutti/tutti/bench/internal/mpiloop"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/mpi"
)

// BeforeLaunch does what a rival needs before the ranks start. Open MPI is a
// sixth faster on small calls at the thread level that a plain C program has.
func (w *Way) BeforeLaunch() {
	if strings.HasPrefix(w.Name, "mpi") {
		mpi.RequestSingleThread()
	}
}

// mpiFor returns the driver, if MPI can run the case.
func mpiFor(e *Env, c *Case) (*mpiloop.Driver, error) {
	driver, err := Resource(e, "mpi", func() (*mpiloop.Driver, func() error, error) {
		d, err := mpiloop.Open(e.Ctx, e.Gate)
		if err != nil {
			return nil, nil, err
		}
		e.Versions["mpi"] = d.Version()
		return d, d.Close, nil
	})
	switch {
	case err != nil:
		return nil, err
	case c.Reduces && c.Type.mpi == "":
		return nil, unsupported("MPI has no %s", c.Type.Names[0])
	case c.Op.mpi == "":
		return nil, unsupported("MPI has no %s", c.Op.Name)
	case c.Bytes()/c.Type.Size > math.MaxInt32:
		return nil, unsupported("MPI counts elements in 31 bits")
	case c.Name == "reduce" && c.InPlace && c.Root > 0 && strings.HasPrefix(driver.Version(), "MPICH 4.0"):
		return nil, unsupported("MPICH 4.0 crashes in a reduce in place to any root but 0")
	}
	return driver, nil
}

func byMPI(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	driver, err := mpiFor(e, c)
	if err != nil {
		return nil, err
	}
	e.Note("mpi is " + driver.Method)
	dst, src := e.Buffers().Views(c)
	call := newMPICall(c, dst, src)
	if c.InPlace && c.Kind == Collective && c.Collective == schedule.ReduceScatter {
		// MPI leaves the rank's block at the start of the input.
		dst, call.dst = src[:len(dst)], mpiloop.Buffer(src)
	}
	loop, err := driver.Loop(src, c.Tile, call.steps()...)
	if err != nil {
		return nil, err
	}
	t := checked(c, dst, loop)
	t.Foreign = true
	return t, nil
}

// mpiCall holds the arguments that MPI's functions draw from.
type mpiCall struct {
	*Case
	dst, src, count, datatype, op, root mpiloop.Arg
}

func newMPICall(c *Case, dst, src []byte) *mpiCall {
	m := &mpiCall{
		Case: c, dst: mpiloop.Buffer(dst), src: mpiloop.Buffer(src), count: mpiloop.Int(c.Count),
		datatype: mpiloop.Named(c.Type.mpi), op: mpiloop.Named(c.Op.mpi), root: mpiloop.Int(c.Root),
	}
	if c.Type.mpi == "" {
		// The 16-bit floats are only being moved.
		m.datatype = mpiloop.Named("MPI_UINT16_T")
	}
	switch inPlace := mpiloop.Named("MPI_IN_PLACE"); {
	case !c.InPlace, c.Rooted && c.Rank != c.Root, c.Collective == schedule.Broadcast:
	case c.Collective == schedule.Scatter:
		m.dst = inPlace
	default:
		m.src = inPlace
	}
	return m
}

func step(name string, args ...mpiloop.Arg) mpiloop.Step { return mpiloop.Step{Name: name, Args: args} }

func (m *mpiCall) steps() []mpiloop.Step {
	comm, tag := mpiloop.Comm, mpiloop.Int(0)
	switch {
	case m.Kind == Collective:
		return []mpiloop.Step{m.collective(m.Collective)}
	case m.Name == "epoch":
		return []mpiloop.Step{m.collective(schedule.Allreduce)}
	case m.Name == "sendrecv":
		return []mpiloop.Step{step("MPI_Sendrecv", m.src, m.count, m.datatype, mpiloop.Int(m.next()), tag,
			m.dst, m.count, m.datatype, mpiloop.Int(m.previous()), tag, comm, mpiloop.Output)}
	case m.Rank > 1:
		return nil
	}
	partner := mpiloop.Int(1 - m.Rank)
	send := step("MPI_Send", m.src, m.count, m.datatype, partner, tag, comm)
	receive := step("MPI_Recv", m.dst, m.count, m.datatype, partner, tag, comm, mpiloop.Output)
	if m.Rank == 0 {
		return []mpiloop.Step{send, receive}
	}
	return []mpiloop.Step{receive, send}
}

func (m *mpiCall) collective(which schedule.Collective) mpiloop.Step {
	dst, src, n, t, op, root, comm := m.dst, m.src, m.count, m.datatype, m.op, m.root, mpiloop.Comm
	// MPI is told the counts that this library's uneven forms find out.
	counts, starts := make([]int32, m.Size), make([]int32, m.Size)
	for i := range counts {
		counts[i], starts[i] = int32(m.Count), int32(i*m.Count)
	}
	ns, at := mpiloop.Buffer(bytesOf(counts)), mpiloop.Buffer(bytesOf(starts))
	return map[schedule.Collective]mpiloop.Step{
		schedule.Allreduce:     step("MPI_Allreduce", src, dst, n, t, op, comm),
		schedule.Reduce:        step("MPI_Reduce", src, dst, n, t, op, root, comm),
		schedule.ReduceScatter: step("MPI_Reduce_scatter_block", src, dst, n, t, op, comm),
		schedule.Scan:          step("MPI_Scan", src, dst, n, t, op, comm),
		schedule.ExclusiveScan: step("MPI_Exscan", src, dst, n, t, op, comm),
		schedule.Barrier:       step("MPI_Barrier", comm),
		schedule.Broadcast:     step("MPI_Bcast", dst, n, t, root, comm),
		schedule.Allgather:     step("MPI_Allgather", src, n, t, dst, n, t, comm),
		schedule.Gather:        step("MPI_Gather", src, n, t, dst, n, t, root, comm),
		schedule.Scatter:       step("MPI_Scatter", src, n, t, dst, n, t, root, comm),
		schedule.Alltoall:      step("MPI_Alltoall", src, n, t, dst, n, t, comm),
		schedule.AllgatherV:    step("MPI_Allgatherv", src, n, t, dst, ns, at, t, comm),
		schedule.GatherV:       step("MPI_Gatherv", src, n, t, dst, ns, at, t, root, comm),
		schedule.ScatterV:      step("MPI_Scatterv", src, ns, at, t, dst, n, t, root, comm),
		schedule.AlltoallV:     step("MPI_Alltoallv", src, ns, at, t, dst, ns, at, t, comm),
	}[which]
}
