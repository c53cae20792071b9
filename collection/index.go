package collection

import (
	"cmp"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/tutti/tutti/internal/engine/wire"
)

// indexer hashes and orders indices, alike on all ranks, by the integers and strings in them.
type indexer[I comparable] []indexPart

type indexPart struct {
	offset, size uintptr
	text, signed bool
}

// indexLimit is the most integers and strings in an index.
const indexLimit = 1024

func (x *indexer[I]) add(t reflect.Type, offset uintptr, path string) (err error) {
	switch kind := t.Kind(); {
	case len(*x) == indexLimit:
		return fmt.Errorf("an index may have at most %d parts", indexLimit)
	case kind == reflect.String, reflect.Int <= kind && kind <= reflect.Uintptr:
		*x = append(*x, indexPart{offset, t.Size(), kind == reflect.String, kind <= reflect.Int64})
	case kind == reflect.Array:
		for i := 0; i < t.Len() && err == nil; i++ {
			err = x.add(t.Elem(), offset+uintptr(i)*t.Elem().Size(), path+"[]")
		}
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" && err == nil {
				err = x.add(field.Type, offset+field.Offset, path+"."+field.Name)
			}
		}
	default:
		return fmt.Errorf("an index consists of integers and strings, but %s has type %v", path, t)
	}
	return err
}

// word returns an integer part as one whose unsigned order is the part's.
func (p *indexPart) word(index unsafe.Pointer) (word uint64) {
	switch at := unsafe.Add(index, p.offset); p.size {
	case 8:
		word = *(*uint64)(at)
	case 4:
		word = uint64(*(*uint32)(at))
	case 2:
		word = uint64(*(*uint16)(at))
	default:
		word = uint64(*(*uint8)(at))
	}
	if p.signed {
		word ^= 1 << (8*p.size - 1)
	}
	return word
}

func (p *indexPart) string(index unsafe.Pointer) string {
	return *(*string)(unsafe.Add(index, p.offset))
}

func (x indexer[I]) hash(i I) (hash uint64) {
	for k := range x {
		if p := &x[k]; p.text {
			hash = wire.Mix(hash, xxhash.Sum64String(p.string(unsafe.Pointer(&i))))
		} else {
			hash = wire.Mix(hash, p.word(unsafe.Pointer(&i)))
		}
	}
	return hash
}

// compare goes part by part.
func (x indexer[I]) compare(a, b I) (order int) {
	for k := 0; k < len(x) && order == 0; k++ {
		if p := &x[k]; p.text {
			order = cmp.Compare(p.string(unsafe.Pointer(&a)), p.string(unsafe.Pointer(&b)))
		} else {
			order = cmp.Compare(p.word(unsafe.Pointer(&a)), p.word(unsafe.Pointer(&b)))
		}
	}
	return order
}
