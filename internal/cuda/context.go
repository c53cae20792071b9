package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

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
	if err := c.check(&c.push, int32(c.push.Quick(c.handle))); err != nil {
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
	return c.Do(func() error { return c.check(f, int32(f.Quick(args...))) })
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
	if handle > uintptr(PerThreadStream) {
		if code := int32(f.Quick(handle)); code == success || code == notReady {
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

func (c *context) Alloc(bytes int) (Pointer, error) {
	p, err := c.create(&c.alloc, uintptr(bytes), 0)
	return Pointer(p), err
}

func (c *context) Free(p Pointer) error { return c.run(&c.free, uintptr(p)) }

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

func (c *context) Allocation(p Pointer) (base Pointer, bytes int, err error) {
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

func (c *context) Export(base Pointer) (h Handle, err error) {
	err = c.run(&c.export, uintptr(unsafe.Pointer(&h)), uintptr(base))
	return h, err
}

func (c *context) Import(h Handle) (base Pointer, err error) {
	const lazyPeerAccess = 1
	var words struct{ Words [8]uint64 }
	*(*Handle)(unsafe.Pointer(&words)) = h
	err = c.Do(func() error { return c.check(&c.openHandle, c.openByValue(&base, words, lazyPeerAccess)) })
	return base, err
}

func (c *context) Unimport(base Pointer) error { return c.run(&c.closeHandle, uintptr(base)) }

func (c *context) Upload(dst Pointer, src []byte, s Stream) error {
	return c.run(&c.upload, uintptr(dst), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), uintptr(s))
}

func (c *context) Download(dst []byte, src Pointer, s Stream) error {
	return c.run(&c.download, uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), uintptr(s))
}

func (c *context) Copy(dst, src Pointer, bytes int, s Stream) error {
	return c.quick(&c.copy, uintptr(dst), uintptr(src), uintptr(bytes), uintptr(s))
}

func (c *context) Zero(dst Pointer, bytes int, s Stream) error {
	return c.run(&c.set, uintptr(dst), 0, uintptr(bytes), uintptr(s))
}

func (c *context) NewStream(urgent bool) (Stream, error) {
	const nonBlocking = 1
	priority := 0
	if urgent {
		priority = -100 // the driver clamps it to its highest
	}
	s, err := c.create(&c.newStream, nonBlocking, uintptr(priority))
	return Stream(s), err
}

func (c *context) DestroyStream(s Stream) error { return c.run(&c.destroyStream, uintptr(s)) }

func (c *context) Idle(s Stream) (bool, error) { return c.query(&c.queryStream, uintptr(s)) }

func (c *context) Synchronize(s Stream) error { return c.quick(&c.synchronize, uintptr(s)) }

func (c *context) NewEvent() (Event, error) {
	const withoutTiming = 2
	e, err := c.create(&c.newEvent, withoutTiming, 0)
	return Event(e), err
}

func (c *context) DestroyEvent(e Event) error { return c.run(&c.destroyEvent, uintptr(e)) }

func (c *context) Record(e Event, s Stream) error { return c.quick(&c.record, uintptr(e), uintptr(s)) }

func (c *context) Reached(e Event) (bool, error) { return c.query(&c.queryEvent, uintptr(e)) }

func (c *context) Follow(s Stream, e Event) error { return c.run(&c.follow, uintptr(s), uintptr(e), 0) }

func (c *context) Compile(ptx, name string) (Function, error) {
	text, entry := append([]byte(ptx), 0), append([]byte(name), 0)
	module, err := c.create(&c.loadModule, uintptr(unsafe.Pointer(&text[0])), 0)
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	c.modules = append(c.modules, module)
	c.mu.Unlock()
	f, err := c.create(&c.getFunction, module, uintptr(unsafe.Pointer(&entry[0])))
	return Function(f), err
}

func (c *context) Launch(f Function, blocks, threads int, parameter []byte, s Stream) error {
	parameters := [1]*byte{&parameter[0]}
	return c.run(&c.launch, uintptr(f), uintptr(blocks), 1, 1, uintptr(threads), 1, 1, 0, uintptr(s),
		uintptr(unsafe.Pointer(&parameters)), 0)
}
