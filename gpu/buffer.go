package gpu

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/vram"
	"github.com/tutti/tutti/gpu/internal/work"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/typed"
)

// Buffer is a run of elements in a GPU's memory, and the stream on which the
// program works with them. It is a [datahandler.Handler]. Its own methods that
// copy wait for that stream, and for the work of [StreamOrdered] calls.
type Buffer[T any] struct {
	onDevice
	device *Device
	view   vram.View
}

type onDevice = typed.Resident

func newBuffer[T any](d *Device, v vram.View) *Buffer[T] {
	b := &Buffer[T]{device: d, view: v}
	b.onDevice = typed.Reside[T](b, &b.view)
	return b
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*sizeOf[T]())
}

// create returns a buffer of n elements, which place puts somewhere unless n is zero.
func create[T any](d *Device, call string, n int, s accel.Stream, place func(v *vram.View) error) (*Buffer[T], error) {
	switch t := reflect.TypeFor[T](); {
	case kernel.HasPointers(t) || t.Size() == 0:
		return nil, d.runner.Comm.BadArgument(call, fmt.Errorf("element type %v contains pointers, or nothing", t))
	case n < 0 || n > math.MaxInt/sizeOf[T]():
		return nil, d.runner.Comm.BadArgument(call, fmt.Errorf("a buffer cannot have %d elements of %v", n, t))
	}
	v := vram.View{Span: fused.Span{Bytes: n * sizeOf[T]()}, Allocation: &vram.Allocation{Heap: &d.runner.Heap}, Stream: s}
	err := d.runner.Use(func() error {
		if n == 0 {
			return nil
		}
		return place(&v)
	})
	if err != nil {
		return nil, d.runner.Comm.DeviceError(call, err)
	}
	return newBuffer[T](d, v), nil
}

// filled returns a buffer in new memory, once fill has written it.
func filled[T any](d *Device, call string, n int, fill func(fused.Span) error) (*Buffer[T], error) {
	return create[T](d, call, n, d.runner.Stream, func(v *vram.View) (err error) {
		if v.Allocation, err = d.runner.Heap.Allocate(v.Bytes); err != nil {
			return fmt.Errorf("allocate %d bytes: %w", v.Bytes, err)
		}
		v.At = v.Base
		if v.Bytes <= d.runner.Info.InlineUpload {
			defer d.runner.NoteUse()
		}
		if err = errors.Join(fill(v.Span), d.runner.GPU.Synchronize(d.runner.Stream)); err != nil {
			err = errors.Join(err, v.Release())
		}
		return err
	})
}

// Alloc returns a buffer of n zeroed elements. T must not contain pointers.
func Alloc[T any](d *Device, n int) (*Buffer[T], error) {
	return filled[T](d, "gpu.Alloc", n, func(s fused.Span) error { return d.runner.GPU.Zero(s.At, s.Bytes, d.runner.Stream) })
}

// Upload returns a new buffer with a copy of src.
func Upload[T any](d *Device, src []T) (*Buffer[T], error) {
	return filled[T](d, "gpu.Upload", len(src), func(s fused.Span) error { return d.runner.GPU.Upload(s.At, bytesOf(src), d.runner.Stream) })
}

// Wrap returns the buffer of n elements that another library has allocated on d's
// GPU, and works with on stream s. Free the buffer before that library frees the
// memory, or destroys the stream.
func Wrap[T any](d *Device, p Pointer, n int, s Stream) (*Buffer[T], error) {
	const call = "gpu.Wrap"
	return create[T](d, call, n, accel.Stream(s), func(v *vram.View) error {
		v.At = accel.Pointer(p)
		base, bytes, err := d.runner.GPU.Allocation(v.At)
		switch align := reflect.TypeFor[T]().Align(); {
		case err != nil:
			err = fmt.Errorf("%#x is not memory of this GPU: %w", p, err)
		case v.Bytes > bytes-int(v.At-base) && !d.mapped(v.At+accel.Pointer(v.Bytes-1), base):
			err = fmt.Errorf("%d bytes at %#x run past the end of their allocation", v.Bytes, p)
		case int(p)%align != 0:
			err = fmt.Errorf("%#x is not aligned to %d bytes", p, align)
		case v.Stream == accel.PerThreadStream:
			err = errors.New("the per-thread stream cannot be used, since goroutines move between threads")
		default:
			v.Allocation = d.runner.Heap.Wrap(base, bytes)
			return nil
		}
		return d.runner.Comm.BadArgument(call, err)
	})
}

// mapped reports whether the range at base goes on to last. Pools map theirs piece
// by piece, and unlike plain allocations cannot be exported.
func (d *Device) mapped(last, base accel.Pointer) bool {
	_, _, outside := d.runner.GPU.Allocation(last)
	_, pooled := d.runner.GPU.Export(base)
	return outside == nil && pooled != nil
}

// Free frees the whole allocation that b views, or lets go of wrapped memory. No call may be
// in progress on it, but Free waits for the work that [StreamOrdered] calls have left. Freeing
// twice does nothing.
func (b *Buffer[T]) Free() error {
	const call = "gpu.Free"
	r := b.device.runner
	err := r.Use(func() error {
		late := b.device.settle(context.Background(), call)
		if errors.Is(late, work.ErrClosed) || r.Tail.Stuck() {
			return late
		}
		return errors.Join(late, b.view.Release())
	})
	if err != nil && !errors.Is(err, work.ErrClosed) {
		return r.Comm.DeviceError(call, err)
	}
	return nil
}

// Len returns the number of elements. A nil buffer has none.
func (b *Buffer[T]) Len() int {
	if b == nil {
		return 0
	}
	return b.view.Bytes / sizeOf[T]()
}

// Pointer returns the address of the first element, for the program's kernels.
func (b *Buffer[T]) Pointer() Pointer { return Pointer(b.view.At) }

// Slice returns a view of elements start to end-1.
func (b *Buffer[T]) Slice(start, end int) *Buffer[T] {
	if start < 0 || end < start || end > b.Len() {
		panic(fmt.Sprintf("gpu: range [%d:%d] is outside a buffer of length %d", start, end, b.Len()))
	}
	v := b.view
	v.Span = fused.Span{At: v.At + accel.Pointer(start*sizeOf[T]()), Bytes: (end - start) * sizeOf[T]()}
	return newBuffer[T](b.device, v)
}

// Split is [Buffer.Slice], as a handler.
func (b *Buffer[T]) Split(start, end int) datahandler.Handler[T] { return b.Slice(start, end) }

// After returns a view whose calls follow an event, which must have been recorded
// by then, instead of all that is queued on the buffer's stream.
func (b *Buffer[T]) After(e Event) *Buffer[T] {
	v := b.view
	v.After = accel.Event(e)
	return newBuffer[T](b.device, v)
}

// Upload copies src, which must be as long as b, into b.
func (b *Buffer[T]) Upload(src []T) error { return b.copy("gpu.Upload", src, true) }

// Download copies b into dst, which must be as long. It also reports the first
// failure of At, Set, Pack or Unpack on b's allocation.
func (b *Buffer[T]) Download(dst []T) error {
	if failure := b.view.Failure.Load(); failure != nil {
		return *failure
	}
	return b.copy("gpu.Download", dst, false)
}

func (b *Buffer[T]) copy(call string, host []T, up bool) error {
	v := &b.view
	d := b.device
	err := d.runner.Use(func() (err error) {
		switch {
		case v.Freed():
			return d.runner.Comm.BadArgument(call, vram.ErrFreed)
		case len(host) != b.Len():
			return d.runner.Comm.BadArgument(call, fmt.Errorf("the slice has length %d, and the buffer %d", len(host), b.Len()))
		case len(host) == 0:
			return nil
		}
		if err := d.settle(context.Background(), call); err != nil {
			return err
		}
		if v.After != 0 {
			err = d.runner.GPU.Follow(v.Stream, v.After)
		}
		if up && v.Bytes <= d.runner.Info.InlineUpload {
			defer d.runner.NoteUse()
		}
		if err == nil && up {
			err = d.runner.GPU.Upload(v.At, bytesOf(host), v.Stream)
		} else if err == nil {
			err = d.runner.GPU.Download(bytesOf(host), v.At, v.Stream)
		}
		return errors.Join(err, d.runner.GPU.Synchronize(v.Stream))
	})
	if err != nil {
		return d.runner.Comm.DeviceError(call, err)
	}
	return nil
}

func (b *Buffer[T]) note(err error) {
	if err != nil {
		b.view.Failure.CompareAndSwap(nil, &err)
	}
}

// Pack copies len(dst) elements, from element start on, into dst.
func (b *Buffer[T]) Pack(dst []T, start int) { b.note(b.Slice(start, start+len(dst)).Download(dst)) }

// Unpack copies src over the elements from start on.
func (b *Buffer[T]) Unpack(start int, src []T) { b.note(b.Slice(start, start+len(src)).Upload(src)) }

// At returns element i. Each call is a round trip to the GPU.
func (b *Buffer[T]) At(i int) T {
	var element [1]T
	b.Pack(element[:], i)
	return element[0]
}

// Set replaces element i. Each call is a round trip to the GPU.
func (b *Buffer[T]) Set(i int, v T) { b.Unpack(i, []T{v}) }
