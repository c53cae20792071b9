package subject

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/nccl"
)

// bareGPU is a GPU without this library's collectives: memory, a stream and the driver.
type bareGPU struct {
	accel.Context
	gpuArrays[byte]
	stream accel.Stream
}

func (e *Env) bareGPU() (*bareGPU, error) {
	return Resource(e, "bare GPU", func() (*bareGPU, func() error, error) {
		driver, err := cuda.Load()
		if err != nil {
			return nil, nil, err
		}
		machines, rank, before := (*engine.Comm)(e.Comm).WorldMachines(), e.Comm.Rank(), 0
		for _, machine := range machines[:rank] {
			if machine == machines[rank] {
				before++
			}
		}
		ordinal := before % len(driver.Devices())
		d, err := e.device("rivals' GPU", gpu.Ordinal(ordinal), gpu.Force(gpu.Host))
		if err != nil {
			return nil, nil, err
		}
		g := &bareGPU{stream: accel.Stream(d.Stream())}
		if g.gpuArrays, err = arraysOn[byte](e, d, "rivals' arrays"); err != nil {
			return nil, nil, err
		}
		if g.Context, err = driver.Open(ordinal); err != nil {
			return nil, nil, err
		}
		e.Versions["cuda"] = strings.TrimPrefix(driver.Version(), "CUDA ")
		return g, g.Close, nil
	})
}

func (g *bareGPU) pointers(c *Case) (dst, src accel.Pointer) {
	d, s := c.Spans()
	return accel.Pointer(g.cut(c, d).Pointer()), accel.Pointer(g.cut(c, s).Pointer())
}

// then waits for what a call has queued.
func (g *bareGPU) then(err error) error { return cmp.Or(err, g.Synchronize(g.stream)) }

func (g *bareGPU) joinNCCL(e *Env) (accel.Comm, func() error, error) {
	library, err := nccl.Load()
	if err != nil {
		return nil, nil, err
	}
	var id [1]accel.ID
	if e.Comm.Rank() == 0 {
		err = g.Do(func() (err error) { id[0], err = library.NewID(); return err })
	}
	if err = cmp.Or(err, collective.Broadcast(e.Ctx, e.Comm, id[:], 0)); err != nil {
		return nil, nil, err
	}
	var comm accel.Comm
	if err := g.Do(func() (err error) { comm, err = library.Join(id[0], e.Comm.Rank(), e.Comm.Size(), true); return err }); err != nil {
		return nil, nil, fmt.Errorf("%w (ranks on one GPU must be processes, each with its own NCCL_HOSTID)", err)
	}
	e.Versions["nccl"], _, _ = strings.Cut(library.Version(), ",")
	e.Note("nccl is called from Go, on a blocking communicator, through the bindings that this library uses")
	return comm, func() error { return g.Do(comm.Destroy) }, nil
}

// ncclCall returns the case's call, without its memory.
func ncclCall(c *Case) (accel.Call, error) {
	call := accel.Call{Collective: c.Collective, Count: c.blockBytes(), Type: kernel.Uint8, Root: c.Root}
	served := []schedule.Collective{
		schedule.Allreduce, schedule.Reduce, schedule.ReduceScatter, schedule.Broadcast, schedule.Allgather, schedule.Alltoall,
	}
	if c.Kind != Collective || !slices.Contains(served, c.Collective) || c.Collective == schedule.Alltoall && c.InPlace {
		return call, unsupported("NCCL has no such %s", c.Name)
	}
	if !c.Reduces {
		return call, nil
	}
	for call.Type = kernel.Int8; call.Type < kernel.Located; call.Type++ {
		for call.Op = kernel.Sum; call.Op <= kernel.Avg; call.Op++ {
			if slices.Contains(c.Type.Names, call.Type.String()) && call.Op.String() == c.Op.op.String() && nccl.Reduces(call.Type, call.Op) {
				call.Count = c.Count
				return call, nil
			}
		}
	}
	return call, unsupported("NCCL has no %s of %s", c.Op.Name, c.Type.Names[0])
}

func byNCCL(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	call, err := ncclCall(c)
	if err != nil {
		return nil, err
	}
	g, err := e.bareGPU()
	if err != nil {
		return nil, err
	}
	comm, err := Resource(e, "nccl", func() (accel.Comm, func() error, error) { return g.joinNCCL(e) })
	if err != nil {
		return nil, err
	}
	call.Dst, call.Src = g.pointers(c)
	queue := func() error { return comm.Collective(call, g.stream) }
	if c.Collective == schedule.Alltoall {
		messages := accel.Alltoall(nil, call.Dst, call.Src, call.Count, c.Size)
		queue = func() error { return accel.Exchange(comm, messages, g.stream) }
	}
	return g.trial(e, c, func() error { return g.then(g.Do(queue)) }), nil
}

func byStagedMPI(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	if c.Kind != Collective || c.Collective != schedule.Allreduce || c.Count == 0 {
		return nil, unsupported("only an allreduce of some elements is staged")
	}
	driver, err := mpiFor(e, c)
	if err != nil {
		return nil, err
	}
	g, err := e.bareGPU()
	if err != nil {
		return nil, err
	}
	pinned, err := Resource(e, "pinned", func() ([]byte, func() error, error) {
		memory, err := g.AllocPinned(e.MaxBytes)
		return memory, func() error { return g.FreePinned(memory) }, err
	})
	if err != nil {
		return nil, err
	}
	onHost, copied := *c, pinned[:c.Bytes()]
	onHost.InPlace = true
	allreduce, err := driver.Caller(newMPICall(&onHost, copied, copied).steps()...)
	if err != nil {
		return nil, err
	}
	dst, src := g.pointers(c)
	return g.trial(e, c, func() error {
		return errors.Join(g.then(g.Download(copied, src, g.stream)), allreduce(), g.then(g.Upload(dst, copied, g.stream)))
	}), nil
}

func byGPUCopy(e *Env, c *Case, _ []collective.Option) (*Trial, error) {
	moved, err := loneCopy(c)
	if err != nil {
		return nil, err
	}
	g, err := e.bareGPU()
	if err != nil {
		return nil, err
	}
	dst, src := g.pointers(moved)
	return g.trial(e, moved, func() error {
		if moved.Count == 0 {
			return nil
		}
		return g.then(g.Copy(dst, src, moved.Bytes(), g.stream))
	}), nil
}
