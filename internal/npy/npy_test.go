package npy

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/datahandler"
)

func version1(text string) []byte {
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...)
}

// The sample is numpy.arange(6, dtype=">i2").reshape(2, 3, order="F"), as NumPy 1.24 saves it.
func TestNumPysSample(t *testing.T) {
	file, err := os.ReadFile("testdata/v1.npy")
	require.NoError(t, err)
	h, length, err := Read(bytes.NewReader(file))
	require.NoError(t, err)
	assert.Equal(t, Header{Type{'i', 2, true}, true, []int{2, 3}}, h)
	assert.Equal(t, file[:length], h.Encode())
	h.Type.MakeNative(file[length:])
	assert.EqualValues(t, 5, binary.NativeEndian.Uint16(file[len(file)-2:]))
}

func TestOtherSpellings(t *testing.T) {
	for _, text := range []string{
		`{"shape":(2,3),"fortran_order":False,"descr":"<f8"}`,
		"{'descr': '<f8', 'fortran_order': False, 'shape': (2L, 3L,), }  \r\n",
	} {
		h, _, err := Read(bytes.NewReader(version1(text)))
		require.NoError(t, err)
		assert.Equal(t, Header{Type{'f', 8, false}, false, []int{2, 3}}, h)
	}
}

var refused = map[string][]byte{
	"length is 0 bytes":   nil,
	"length is 12 bytes":  version1("{'descr'")[:12],
	"not a .npy file":     []byte("hi"),
	"such as .npz":        []byte("PK\x03\x04 and more"),
	"version 4.0":         []byte(magic + "\x04\x00"),
	"the limit is":        []byte(magic + "\x02\x00\xff\xff\xff\xff"),
	"is a record":         version1("{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': (1,)}"),
	`"|O" is not a`:       version1("{'descr': '|O', 'fortran_order': False, 'shape': (1,)}"),
	"header is malformed": version1("{'descr': '<f4', 'shape': (1,)}"),
	"shape is malformed":  version1("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999,)}"),
}

func TestBadHeadersAreNamed(t *testing.T) {
	for says, file := range refused {
		_, _, err := Read(bytes.NewReader(file))
		assert.ErrorContains(t, err, says)
	}
}

func TestHalvesAreToldApart(t *testing.T) {
	half, err := TypeOf[datahandler.Float16]()
	require.NoError(t, err)
	assert.Equal(t, "float16", half.String())
	_, err = TypeOf[datahandler.BFloat16]()
	assert.ErrorContains(t, err, "BFloat16")
}

func FuzzRead(f *testing.F) {
	f.Add(Header{Type{'c', 16, true}, true, []int{3, 1, 4}}.Encode())
	for _, file := range refused {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		h, length, err := Read(bytes.NewReader(file))
		if err != nil || len(h.Shape) > 1000 {
			return
		}
		require.LessOrEqual(t, length, len(file))
		again, _, err := Read(bytes.NewReader(h.Encode()))
		require.NoError(t, err)
		require.Equal(t, h, again)
	})
}
