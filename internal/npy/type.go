package npy

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti/tutti/datahandler"
)

// Type is one of NumPy's numeric types.
type Type struct {
	Kind      byte // b, i, u, f or c
	Size      int  // in bytes
	BigEndian bool
}

var (
	kindNames   = map[byte]string{'b': "bool", 'i': "int", 'u': "uint", 'f': "float", 'c': "complex"}
	nativeIsBig = binary.NativeEndian.Uint16([]byte{0, 1}) == 1
)

// TypeOf returns the type of T, in this machine's byte order.
func TypeOf[T any]() (Type, error) {
	t := reflect.TypeFor[T]()
	var kind byte
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		kind = 'b'
	case zero.CanInt():
		kind = 'i'
	case zero.CanUint():
		kind = 'u'
	case zero.CanFloat(), t.ConvertibleTo(reflect.TypeFor[datahandler.Float16]()):
		kind = 'f'
	case zero.CanComplex():
		kind = 'c'
	default:
		return Type{}, fmt.Errorf("element type %v is not a bool, an integer, a float or a complex number of NumPy's", t)
	}
	return Type{kind, int(t.Size()), nativeIsBig}, nil
}

// parseType reads a description such as "<f8".
func parseType(descr string) (Type, error) {
	if len(descr) >= 3 && strings.ContainsAny(descr[:1], "<>=|") && kindNames[descr[1]] != "" {
		if size, err := strconv.ParseUint(descr[2:], 10, 8); err == nil && size > 0 {
			return Type{descr[1], int(size), descr[0] == '>' || descr[0] != '<' && nativeIsBig}, nil
		}
	}
	return Type{}, fmt.Errorf("its element type %.40q is not a number", descr)
}

func (t Type) descr() string {
	order := '<'
	if t.BigEndian {
		order = '>'
	}
	if t.Size == 1 && t.BigEndian == nativeIsBig {
		order = '|'
	}
	return fmt.Sprintf("%c%c%d", order, t.Kind, t.Size)
}

// String returns NumPy's name for the type, which leaves out the byte order.
func (t Type) String() string {
	if t.Kind == 'b' && t.Size == 1 {
		return "bool"
	}
	return kindNames[t.Kind] + strconv.Itoa(8*t.Size)
}

// MakeNative rewrites elements of type t as Go holds them on this machine.
func (t Type) MakeNative(data []byte) {
	word := t.Size
	if t.Kind == 'c' {
		word /= 2
	}
	switch {
	case t.Kind == 'b':
		for i, b := range data {
			data[i] = min(b, 1)
		}
	case t.BigEndian != nativeIsBig && word > 1:
		for number := range slices.Chunk(data, word) {
			slices.Reverse(number)
		}
	}
}
