package mpiloop

import (
	"errors"
	"unsafe"
)

type vector struct {
	count, stride int
	of            uintptr
}

// Vector is the derived type of count elements that lie stride elements apart.
func Vector(count, stride int, of Arg) Arg {
	return func(d *Driver) (uintptr, error) {
		element, err := of(d)
		if err != nil {
			return 0, err
		}
		v := vector{count, stride, element}
		if d.vectors == nil {
			d.vectors = map[vector]*uintptr{}
		}
		if d.vectors[v] == nil {
			handle := new(uintptr) // of which an int handle takes the low half
			if err := d.callNow(Step{"MPI_Type_vector", []Arg{Int(count), Int(1), Int(stride), of, addressOf(handle)}},
				Step{"MPI_Type_commit", []Arg{addressOf(handle)}}); err != nil {
				return 0, err
			}
			d.vectors[v] = handle
		}
		return *d.vectors[v], nil
	}
}

func addressOf(handle *uintptr) Arg {
	return Buffer(unsafe.Slice((*byte)(unsafe.Pointer(handle)), unsafe.Sizeof(*handle)))
}

func (d *Driver) callNow(steps ...Step) error {
	call, err := d.Caller(steps...)
	if err != nil {
		return err
	}
	return call()
}

func (d *Driver) freeVectors() (err error) {
	for _, handle := range d.vectors {
		err = errors.Join(err, d.callNow(Step{"MPI_Type_free", []Arg{addressOf(handle)}}))
	}
	return err
}
