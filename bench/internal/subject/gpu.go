package subject

import (
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/gpu"
)

func init() {
	Vias = append(Vias,
		&Way{Name: "gpu", Summary: "the Data calls on GPU buffers", Prepare: onGPU("gpu")},
		&Way{Name: "gpu-host", Summary: "the same, forced through the host", Prepare: onGPU("gpu-host", gpu.Force(gpu.Host))},
		&Way{Name: "gpu-nccl", Summary: "the same, forced through NCCL", Prepare: onGPU("gpu-nccl", gpu.Force(gpu.NCCL))},
	)
	Rivals = append(Rivals,
		&Way{Name: "nccl", Summary: "NCCL called directly, and a wait for its stream", Prepare: byNCCL},
		&Way{Name: "staged", Summary: "the MPI library on a copy of GPU memory in pinned host memory", Prepare: byStagedMPI},
		&Way{Name: "gpu-copy", Summary: "one rank copies the bytes once, within its GPU", Prepare: byGPUCopy},
	)
}

func (e *Env) device(name string, opts ...gpu.Option) (*gpu.Device, error) {
	return Resource(e, name, func() (*gpu.Device, func() error, error) {
		d, err := gpu.Open(e.Ctx, e.Comm, opts...)
		if err != nil {
			return nil, nil, err
		}
		e.Versions["gpu"] = d.Name()
		return d, d.Close, nil
	})
}

// gpuBinder is the part of typed[T] that works on GPUs.
type gpuBinder interface {
	onGPU(e *Env, c *Case, d *gpu.Device, name string, opts []collective.Option) (*Trial, error)
}

func onGPU(name string, options ...gpu.Option) func(*Env, *Case, []collective.Option) (*Trial, error) {
	return func(e *Env, c *Case, opts []collective.Option) (*Trial, error) {
		d, err := e.device(name, options...)
		if err != nil {
			return nil, err
		}
		return c.Type.typed.(gpuBinder).onGPU(e, c, d, name, opts)
	}
}

// gpuArrays is [Buffers] on a GPU.
type gpuArrays[T any] [2]*gpu.Buffer[T]

func arraysOn[T any](e *Env, d *gpu.Device, name string) (gpuArrays[T], error) {
	return Resource(e, name, func() (a gpuArrays[T], _ func() error, err error) {
		for i := 0; i < len(a) && err == nil; i++ {
			a[i], err = gpu.Alloc[T](d, e.MaxBytes/sizeOf[T]())
		}
		return a, nil, err
	})
}

// cut returns a span of a case's elements, which may be several of the arrays'.
func (a gpuArrays[T]) cut(c *Case, s Span) *gpu.Buffer[T] {
	scale := c.Type.Size / sizeOf[T]()
	return a[s.Array].Slice(s.Start*scale, s.End*scale)
}

func (a gpuArrays[T]) trial(e *Env, c *Case, call func() error) *Trial {
	b := e.Buffers()
	host := func(s Span) []T { return view[T](b[s.Array][s.Start*c.Type.Size : s.End*c.Type.Size]) }
	return e.StagedTrial(c, b,
		func(s Span) error { return a.cut(c, s).Upload(host(s)) },
		func(s Span) error { return a.cut(c, s).Download(host(s)) }, call)
}

func (typed[T]) onGPU(e *Env, c *Case, d *gpu.Device, name string, opts []collective.Option) (*Trial, error) {
	a, err := arraysOn[T](e, d, name+" "+c.Type.Names[0])
	if err != nil {
		return nil, err
	}
	dst, src := c.Spans()
	call, err := dataCall[T](e, c, a.cut(c, dst), a.cut(c, src), opts)
	if err != nil {
		return nil, err
	}
	return a.trial(e, c, call), nil
}
