package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"github.com/tutti/tutti/internal/dynlib"
)

// oldestVersion is that of the toolkit that compiles the library's kernels.
const oldestVersion = 12000

type driver struct {
	version int32
	devices []Info
	handles []int32 // of the devices

	initialize, getVersion, errorName, errorText       dynlib.Function
	count, get, name, uuid, totalMemory                dynlib.Function
	retain, release, push, pop                         dynlib.Function
	alloc, free, allocPinned, freePinned, addressRange dynlib.Function
	attribute, export, openHandle, closeHandle         dynlib.Function
	upload, download, copy, set                        dynlib.Function
	newStream, destroyStream, queryStream, synchronize dynlib.Function
	newEvent, destroyEvent, record, queryEvent, follow dynlib.Function
	loadModule, unloadModule, getFunction, launch      dynlib.Function

	openByValue func(base *Pointer, h struct{ Words [8]uint64 }, flags uint32) int32
}

func load() (Driver, error) {
	d := new(driver)
	err := dynlib.Load("libcuda.so.1", map[string]*dynlib.Function{
		"cuInit": &d.initialize, "cuDriverGetVersion": &d.getVersion,
		"cuGetErrorName": &d.errorName, "cuGetErrorString": &d.errorText,
		"cuDeviceGetCount": &d.count, "cuDeviceGet": &d.get, "cuDeviceGetName": &d.name,
		"cuDeviceGetUuid_v2": &d.uuid, "cuDeviceTotalMem_v2": &d.totalMemory,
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
		"cuModuleLoadData": &d.loadModule, "cuModuleUnload": &d.unloadModule,
		"cuModuleGetFunction": &d.getFunction, "cuLaunchKernel": &d.launch,
	})
	if err != nil {
		return nil, fmt.Errorf("no usable CUDA driver is installed: %w", err)
	}
	dynlib.Bind(&d.openByValue, &d.openHandle)
	if err := errors.Join(d.call(&d.initialize, 0), d.call(&d.getVersion, uintptr(unsafe.Pointer(&d.version)))); err != nil {
		return nil, fmt.Errorf("the CUDA driver does not start: %w", err)
	}
	if d.version < oldestVersion {
		return nil, fmt.Errorf("the driver runs CUDA %s, and 12.0 or later is needed", d.Version())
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
	d.devices, d.handles = make([]Info, count), make([]int32, count)
	for i := range d.devices {
		if err := d.call(&d.get, uintptr(unsafe.Pointer(&d.handles[i])), uintptr(i)); err != nil {
			return err
		}
		info, handle, name := &d.devices[i], uintptr(d.handles[i]), make([]byte, 256)
		if err := errors.Join(
			d.call(&d.name, uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)), handle),
			d.call(&d.uuid, uintptr(unsafe.Pointer(&info.UUID)), handle),
			d.call(&d.totalMemory, uintptr(unsafe.Pointer(&info.Memory)), handle),
		); err != nil {
			return err
		}
		name, _, _ = bytes.Cut(name, []byte{0})
		info.Name = string(name)
	}
	return nil
}

func (d *driver) Version() string { return fmt.Sprintf("%d.%d", d.version/1000, d.version%1000/10) }

func (d *driver) Devices() []Info { return d.devices }

func (d *driver) Open(ordinal int) (Context, error) {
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
