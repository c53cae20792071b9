// Package cuda binds the CUDA driver at run time, and has the library's kernel for it.
package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/dynlib"
)

// oldestVersion is that of the toolkit that compiles the library's kernels.
const oldestVersion = 12000

// inlineUpload is the size up to which the driver puts an upload in its stream of commands.
const inlineUpload = 64 << 10

// Load returns the installed driver. Tests replace it.
var Load = sync.OnceValues(load)

type driver struct {
	version int32
	devices []accel.Info
	handles []int32 // of the devices

	initialize, getVersion, errorName, errorText       dynlib.Function
	count, get, name, uuid, bus, totalMemory           dynlib.Function
	retain, release, push, pop                         dynlib.Function
	alloc, free, allocPinned, freePinned, addressRange dynlib.Function
	attribute, export, openHandle, closeHandle         dynlib.Function
	upload, download, copy, set                        dynlib.Function
	newStream, destroyStream, queryStream, synchronize dynlib.Function
	newEvent, destroyEvent, record, queryEvent, follow dynlib.Function
	exportEvent, importEvent                           dynlib.Function
	loadModule, unloadModule, getFunction, launch      dynlib.Function

	openByValue        func(base *accel.Pointer, h handleWords, flags uint32) int32
	importEventByValue func(e *accel.Event, h handleWords) int32
}

// handleWords is a handle as a struct that can be passed by value.
type handleWords struct{ Words [8]uint64 }

func wordsOf(h accel.Handle) (words handleWords) {
	*(*accel.Handle)(unsafe.Pointer(&words)) = h
	return words
}

func load() (accel.Driver, error) {
	d := new(driver)
	err := dynlib.Load("libcuda.so.1", map[string]*dynlib.Function{
		"cuInit": &d.initialize, "cuDriverGetVersion": &d.getVersion,
		"cuGetErrorName": &d.errorName, "cuGetErrorString": &d.errorText,
		"cuDeviceGetCount": &d.count, "cuDeviceGet": &d.get, "cuDeviceGetName": &d.name,
		"cuDeviceGetUuid_v2": &d.uuid, "cuDeviceGetPCIBusId": &d.bus, "cuDeviceTotalMem_v2": &d.totalMemory,
		"cuDevicePrimaryCtxRetain": &d.retain, "cuDevicePrimaryCtxRelease_v2": &d.release,
		"cuCtxPushCurrent_v2": &d.push, "cuCtxPopCurrent_v2": &d.pop,
		"cuMemAlloc_v2": &d.alloc, "cuMemFree_v2": &d.free, "cuMemGetAddressRange_v2": &d.addressRange,
		"cuPointerGetAttribute": &d.attribute, "cuMemHostAlloc": &d.allocPinned, "cuMemFreeHost": &d.freePinned,
		"cuIpcGetMemHandle": &d.export, "cuIpcOpenMemHandle_v2": &d.openHandle, "cuIpcCloseMemHandle": &d.closeHandle,
		"cuMemcpyHtoDAsync_v2": &d.upload, "cuMemcpyDtoHAsync_v2": &d.download,
		"cuMemcpyDtoDAsync_v2": &d.copy, "cuMemsetD8Async": &d.set,
		"cuStreamCreateWithPriority": &d.newStream, "cuStreamDestroy_v2": &d.destroyStream,
		"cuStreamQuery": &d.queryStream, "cuStreamSynchronize": &d.synchronize, "cuStreamWaitEvent": &d.follow,
		"cuEventCreate": &d.newEvent, "cuEventDestroy_v2": &d.destroyEvent,
		"cuEventRecord": &d.record, "cuEventQuery": &d.queryEvent,
		"cuIpcGetEventHandle": &d.exportEvent, "cuIpcOpenEventHandle": &d.importEvent,
		"cuModuleLoadData": &d.loadModule, "cuModuleUnload": &d.unloadModule,
		"cuModuleGetFunction": &d.getFunction, "cuLaunchKernel": &d.launch,
	})
	if err != nil {
		return nil, fmt.Errorf("no usable CUDA driver is installed: %w", err)
	}
	dynlib.Bind(&d.openByValue, &d.openHandle)
	dynlib.Bind(&d.importEventByValue, &d.importEvent)
	if err := errors.Join(d.call(&d.initialize, 0), d.call(&d.getVersion, uintptr(unsafe.Pointer(&d.version)))); err != nil {
		return nil, fmt.Errorf("the CUDA driver does not start: %w", err)
	}
	if d.version < oldestVersion {
		return nil, fmt.Errorf("the driver runs %s, and 12.0 or later is needed", d.Version())
	}
	if err := d.survey(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *driver) survey() error {
	var count int32
	if err := d.call(&d.count, uintptr(unsafe.Pointer(&count))); err != nil {
		return err
	}
	if count == 0 {
		return errors.New("the CUDA driver finds no GPU")
	}
	d.devices, d.handles = make([]accel.Info, count), make([]int32, count)
	for i := range d.devices {
		if err := d.call(&d.get, uintptr(unsafe.Pointer(&d.handles[i])), uintptr(i)); err != nil {
			return err
		}
		info, handle, name := &d.devices[i], uintptr(d.handles[i]), make([]byte, 256)
		if err := errors.Join(
			d.call(&d.name, uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)), handle),
			d.call(&d.uuid, uintptr(unsafe.Pointer(&info.UUID)), handle),
			d.call(&d.bus, uintptr(unsafe.Pointer(&info.Bus)), uintptr(len(info.Bus)), handle),
			d.call(&d.totalMemory, uintptr(unsafe.Pointer(&info.Memory)), handle),
		); err != nil {
			return err
		}
		name, _, _ = bytes.Cut(name, []byte{0})
		info.Name, info.InlineUpload = string(name), inlineUpload
	}
	return nil
}

func (d *driver) Version() string {
	return fmt.Sprintf("CUDA %d.%d", d.version/1000, d.version%1000/10)
}

func (d *driver) Devices() []accel.Info { return d.devices }

func (d *driver) Open(ordinal int) (accel.Context, error) {
	c := &context{driver: d, ordinal: ordinal, device: uintptr(d.handles[ordinal])}
	if err := d.call(&d.retain, uintptr(unsafe.Pointer(&c.handle)), c.device); err != nil {
		return nil, err
	}
	return c, nil
}

const success, notReady = 0, 600

// errNotReady is the answer of a query, and no failure.
var errNotReady = errors.New("CUDA_ERROR_NOT_READY")

//go:uintptrescapes
func (d *driver) call(f *dynlib.Function, args ...uintptr) error {
	return d.check(f, int32(f.Call(args...)))
}

// check turns a function's result into an error.
func (d *driver) check(f *dynlib.Function, code int32) error {
	switch code {
	case success:
		return nil
	case notReady:
		return errNotReady
	}
	var name, text uintptr
	d.errorName.Call(uintptr(code), uintptr(unsafe.Pointer(&name)))
	d.errorText.Call(uintptr(code), uintptr(unsafe.Pointer(&text)))
	return fmt.Errorf("%s: %s (%s, %d)", f.Name, dynlib.Text(text), dynlib.Text(name), code)
}
