package engine

import (
	"reflect"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/fault"
)

// DecodeValue is codec.Codec.Decode for a value that a rank of c has sent. It binds the
// value's proxies. The ranks agree on the type, so a failure is a mismatch within it.
func DecodeValue[T any](c *Comm, call string, from int, data []byte, v *T) error {
	coder, err := codec.For(reflect.TypeFor[T]())
	if err == nil {
		err = coder.Decode(data, unsafe.Pointer(v), c)
	}
	if err != nil {
		self, sender := c.engine.place.Rank, c.state.Team().Members()[from]
		return fault.New(fault.ErrMismatch, call, []int{self, sender}, "rank %d cannot read the value of rank %d", self, sender).Because(err)
	}
	return nil
}

// Bind implements codec.Binder, for the proxies inside a value.
func (c *Comm) Bind(id uint64) unsafe.Pointer { return c.run.scheduler.Resolve(id) }
