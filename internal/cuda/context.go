package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/dynlib"
)

type context struct {
	*driver
	ordinal        int
	handle, device uintptr
	popped         uintptr // where the driver writes what nobody reads

	mu      sync.Mutex
	modules []uintptr
}

func (c *context) Do(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c.check(&c.push, c.push.Quick(c.handle)); err != nil {
		return err
	}
	defer c.pop.Quick(uintptr(unsafe.Pointer(&c.popped)))
	return f()
}

// run is for arguments that include Go's pointers, and quick for the others.
//
//go:uintptrescapes
func (c *context) run(f *dynlib.Function, args ...uintptr) error { return c.quick(f, args...) }

func (c *context) quick(f *dynlib.Function, args ...uintptr) error {
	return c.Do(func() error { return c.check(f, f.Quick(args...)) })
}

// create runs a function that returns its result through its first argument.
//
//go:uintptrescapes
func (c *context) create(f *dynlib.Function, a, b uintptr) (result uintptr, err error) {
	err = c.run(f, uintptr(unsafe.Pointer(&result)), a, b)
	return result, err
}

// query is polled, so it first tries without the context, which a stream or event
// carries unless it is one of the default streams.
func (c *context) query(f *dynlib.Function, handle uintptr) (bool, error) {
	if handle > uintptr(accel.PerThreadStream) {
		if code := f.Quick(handle); code == success || code == notReady {
			return code == success, nil
		}
	}
	err := c.quick(f, handle)
	if errors.Is(err, errNotReady) {
		return false, nil
	}
	return err == nil, err
}

func (c *context) Close() (err error) {
	for _, module := range c.modules {
		err = errors.Join(err, c.run(&c.unloadModule, module))
	}
	return errors.Join(err, c.call(&c.release, c.device))
}

func (c *context) Alloc(bytes int) (accel.Pointer, error) {
	p, err := c.create(&c.alloc, uintptr(bytes), 0)
	return accel.Pointer(p), err
}

func (c *context) Free(p accel.Pointer) error { return c.run(&c.free, uintptr(p)) }

func (c *context) AllocPinned(bytes int) ([]byte, error) {
	p, err := c.create(&c.allocPinned, uintptr(bytes), 0)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&p)), bytes), nil
}

func (c *context) FreePinned(memory []byte) error {
	return c.run(&c.freePinned, uintptr(unsafe.Pointer(&memory[0])))
}

func (c *context) Allocation(p accel.Pointer) (base accel.Pointer, bytes int, err error) {
	err = c.run(&c.addressRange, uintptr(unsafe.Pointer(&base)), uintptr(unsafe.Pointer(&bytes)), uintptr(p))
	if err != nil {
		return 0, 0, err
	}
	const deviceOrdinal = 9
	ordinal, err := c.create(&c.attribute, deviceOrdinal, uintptr(p))
	if err == nil && int(int32(ordinal)) != c.ordinal {
		err = fmt.Errorf("it belongs to GPU %d, not GPU %d", int32(ordinal), c.ordinal)
	}
	return base, bytes, err
}

func (c *context) Export(base accel.Pointer) (h accel.Handle, err error) {
	err = c.run(&c.export, uintptr(unsafe.Pointer(&h)), uintptr(base))
	return h, err
}

func (c *context) Import(h accel.Handle) (base accel.Pointer, err error) {
	const lazyPeerAccess = 1
	err = c.Do(func() error { return c.check(&c.openHandle, c.openByValue(&base, wordsOf(h), lazyPeerAccess)) })
	return base, err
}

func (c *context) Unimport(base accel.Pointer) error { return c.run(&c.closeHandle, uintptr(base)) }

func (c *context) Upload(dst accel.Pointer, src []byte, s accel.Stream) error {
	return c.run(&c.upload, uintptr(dst), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), uintptr(s))
}

func (c *context) Download(dst []byte, src accel.Pointer, s accel.Stream) error {
	return c.run(&c.download, uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), uintptr(s))
}

func (c *context) Copy(dst, src accel.Pointer, bytes int, s accel.Stream) error {
	return c.quick(&c.copy, uintptr(dst), uintptr(src), uintptr(bytes), uintptr(s))
}

func (c *context) Zero(dst accel.Pointer, bytes int, s accel.Stream) error {
	return c.run(&c.set, uintptr(dst), 0, uintptr(bytes), uintptr(s))
}

func (c *context) NewStream(urgent bool) (accel.Stream, error) {
	const nonBlocking = 1
	priority := 0
	if urgent {
		priority = -100 // the driver clamps it to its highest
	}
	s, err := c.create(&c.newStream, nonBlocking, uintptr(priority))
	return accel.Stream(s), err
}

func (c *context) DestroyStream(s accel.Stream) error { return c.run(&c.destroyStream, uintptr(s)) }

func (c *context) Idle(s accel.Stream) (bool, error) { return c.query(&c.queryStream, uintptr(s)) }

func (c *context) Synchronize(s accel.Stream) error { return c.quick(&c.synchronize, uintptr(s)) }

const withoutTiming, interprocess = 2, 4

func (c *context) NewEvent() (accel.Event, error) {
	e, err := c.create(&c.newEvent, withoutTiming, 0)
	return accel.Event(e), err
}

func (c *context) NewSharedEvent() (_ accel.Event, h accel.Handle, err error) {
	e, err := c.create(&c.newEvent, withoutTiming|interprocess, 0)
	if err != nil {
		return 0, h, err
	}
	if err := c.run(&c.exportEvent, uintptr(unsafe.Pointer(&h)), e); err != nil {
		return 0, h, errors.Join(err, c.DestroyEvent(accel.Event(e)))
	}
	return accel.Event(e), h, nil
}

func (c *context) ImportEvent(h accel.Handle) (e accel.Event, err error) {
	err = c.Do(func() error { return c.check(&c.importEvent, c.importEventByValue(&e, wordsOf(h))) })
	return e, err
}

func (c *context) DestroyEvent(e accel.Event) error { return c.run(&c.destroyEvent, uintptr(e)) }

func (c *context) Record(e accel.Event, s accel.Stream) error {
	return c.quick(&c.record, uintptr(e), uintptr(s))
}

func (c *context) Reached(e accel.Event) (bool, error) { return c.query(&c.queryEvent, uintptr(e)) }

func (c *context) Follow(s accel.Stream, e accel.Event) error {
	return c.quick(&c.follow, uintptr(s), uintptr(e), 0)
}

func (c *context) Compile(ptx, name string) (accel.Function, error) {
	text, entry := append([]byte(ptx), 0), append([]byte(name), 0)
	module, err := c.create(&c.loadModule, uintptr(unsafe.Pointer(&text[0])), 0)
	if err != nil {
		return 0, fmt.Errorf("%w (the kernels need compute capability 7.0 or later)", err)
	}
	c.mu.Lock()
	c.modules = append(c.modules, module)
	c.mu.Unlock()
	f, err := c.create(&c.getFunction, module, uintptr(unsafe.Pointer(&entry[0])))
	return accel.Function(f), err
}

func (c *context) Launch(f accel.Function, blocks, threads int, parameter []byte, s accel.Stream) error {
	parameters := [1]*byte{&parameter[0]}
	return c.run(&c.launch, uintptr(f), uintptr(blocks), 1, 1, uintptr(threads), 1, 1, 0, uintptr(s),
		uintptr(unsafe.Pointer(&parameters)), 0)
}
