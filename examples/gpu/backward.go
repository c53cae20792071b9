//go:build linux

package main

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/tutti/tutti/gpu"
)

// backwardPTX stands for a layer's backward pass. After some arithmetic that only
// takes time, gradient i is offset + i%32.
const backwardPTX = `.version 8.0
.target sm_70
.address_size 64
.visible .entry backward(.param .u64 gradients, .param .u32 offset) {
	.reg .u64 %at;
	.reg .u32 %i, %thread, %value, %round;
	.reg .f32 %x;
	.reg .pred %again;
	mov.u32 %i, %ctaid.x;
	mov.u32 %thread, %tid.x;
	mad.lo.u32 %i, %i, 256, %thread;
	cvt.rn.f32.u32 %x, %i;
	mov.u32 %round, 0;
work:
	mul.rn.f32 %x, %x, 0f3F000000;
	add.u32 %round, %round, 1;
	setp.lt.u32 %again, %round, 20000;
	@%again bra work;
	cvt.rzi.u32.f32 %value, %x;
	ld.param.u32 %round, [offset];
	and.b32 %thread, %i, 31;
	add.u32 %value, %value, %round;
	add.u32 %value, %value, %thread;
	cvt.rn.f32.u32 %x, %value;
	mov.b32 %value, %x;
	shr.u32 %value, %value, 16;
	ld.param.u64 %at, [gradients];
	mad.wide.u32 %at, %i, 2, %at;
	st.global.u16 [%at], %value;
	ret;
}`

// backward is the program's own use of CUDA, on the stream that the device hands out.
type backward struct {
	device *gpu.Device
	kernel uintptr
	launch func(kernel uintptr, gridX, gridY, gridZ, blockX, blockY, blockZ, shared uint32,
		s gpu.Stream, parameters *[2]unsafe.Pointer, extra uintptr) int32
	query func(gpu.Stream) int32
}

func newBackward(device *gpu.Device) (*backward, error) {
	driver, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW)
	if err != nil {
		return nil, err
	}
	b := &backward{device: device}
	var load func(module *uintptr, ptx string) int32
	var find func(kernel *uintptr, module uintptr, name string) int32
	purego.RegisterLibFunc(&load, driver, "cuModuleLoadData")
	purego.RegisterLibFunc(&find, driver, "cuModuleGetFunction")
	purego.RegisterLibFunc(&b.launch, driver, "cuLaunchKernel")
	purego.RegisterLibFunc(&b.query, driver, "cuStreamQuery")
	var module uintptr
	if err := b.call(func() int32 { return load(&module, backwardPTX) }); err != nil {
		return nil, err
	}
	return b, b.call(func() int32 { return find(&b.kernel, module, "backward") })
}

func (b *backward) call(f func() int32) error {
	return b.device.Do(func() error {
		if code := f(); code != 0 {
			return fmt.Errorf("CUDA error %d", code)
		}
		return nil
	})
}

func (b *backward) queue(gradients *bucket, offset int) error {
	const threads = 256
	at, value := gradients.Pointer(), uint32(offset)
	parameters := [2]unsafe.Pointer{unsafe.Pointer(&at), unsafe.Pointer(&value)}
	return b.call(func() int32 {
		return b.launch(b.kernel, uint32(gradients.Len()/threads), 1, 1, threads, 1, 1, 0, b.device.Stream(), &parameters, 0)
	})
}

func (b *backward) running() bool {
	return b.call(func() int32 { return b.query(b.device.Stream()) }) != nil
}
