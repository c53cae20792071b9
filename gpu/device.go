package gpu

import (
	"context"
	"errors"

	"github.com/tutti/tutti/gpu/internal/call"
	"github.com/tutti/tutti/gpu/internal/work"
	"github.com/tutti/tutti/internal/fault"
)

// Device is one rank's GPU. It is safe for concurrent use, on any thread.
type Device struct {
	runner *call.Runner
	// unmap ends the views of the neighbours' boards.
	unmap []func()
}

// Name returns the GPU's model.
func (d *Device) Name() string { return d.runner.Info.Name }

// Stream returns the stream of the buffers that d allocates, for the program's
// kernels. It does not synchronise with the default stream.
func (d *Device) Stream() Stream { return Stream(d.runner.Stream) }

// Do calls f on one thread, with the GPU's primary context current, as the
// program's own CUDA calls need.
func (d *Device) Do(f func() error) error {
	if d.runner.Closed() {
		return work.ErrClosed
	}
	defer d.runner.NoteUse()
	return d.runner.GPU.Do(f)
}

// Wait returns once the work of all [StreamOrdered] calls is done, or with its failure.
// If ctx ends first, the work goes on.
func (d *Device) Wait(ctx context.Context) error {
	const name = "gpu.Wait"
	if ctx == nil {
		return d.runner.Comm.BadArgument(name, fault.ErrNilContext)
	}
	return d.runner.Use(func() error { return d.settle(ctx, name) })
}

// settle is Wait for a call that is using the device.
func (d *Device) settle(ctx context.Context, name string) error {
	r := d.runner
	if r.Tail == nil {
		return nil
	}
	return r.Tail.Wait(name, func() error {
		if r.Closed() {
			return work.ErrClosed
		}
		if cause := ctx.Err(); cause != nil {
			return fault.GaveUp(name, r.Rank, nil, cause)
		}
		return nil
	})
}

// Close frees all buffers and whatever else d holds, which otherwise lasts as
// long as the process. It is local. Calls in progress on d fail, and it waits for
// the work that [StreamOrdered] calls have left.
func (d *Device) Close() error {
	r := d.runner
	if !r.Shut() || r.GPU == nil {
		return nil
	}
	late := r.Tail.Wait("gpu.Close", func() error { return nil })
	if r.Tail.Stuck() { // freeing anything would wait for ever
		return late
	}
	err := errors.Join(late, r.Tail.Close(), r.Release(), r.Links.Close())
	for _, stop := range d.unmap {
		stop()
	}
	return err
}
