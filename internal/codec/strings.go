package codec

import (
	"encoding/binary"
	"reflect"
)

// A run of short strings, as in a stream, is mostly overhead. These functions have less.

// StringHeader is what a string's encoding adds to its length.
const StringHeader = wordSize

// sharedBlock is how many bytes of a run share one allocation, which any of its strings keeps alive.
const sharedBlock = 256

// IsString reports whether a value is encoded as a string is.
func (c *Codec) IsString() bool { return c.root.flat != nil && c.root.typ.Kind() == reflect.String }

// PutString encodes s at the start of dst.
func PutString(dst []byte, s string) { copy(putWord(dst, uint64(len(s))), s) }

// EachString calls f with each of the count strings that make up data, until it fails.
func EachString(data []byte, count int, f func(string) error) error {
	for block := ""; count > 0; count-- { // block is a copy of the start of data
		if len(data) < wordSize || binary.NativeEndian.Uint64(data) > uint64(len(data)-wordSize) {
			return errMalformed
		}
		end := wordSize + int(binary.NativeEndian.Uint64(data))
		if end > len(block) {
			block = string(data[:min(max(end, sharedBlock), len(data))])
		}
		if err := f(block[wordSize:end]); err != nil {
			return err
		}
		data, block = data[end:], block[end:]
	}
	if len(data) > 0 {
		return errMalformed
	}
	return nil
}
