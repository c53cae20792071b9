package codec

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type (
	circle struct{ Radius float64 }
	square struct{ Side float64 }
	figure struct {
		Shape fmt.Stringer
		Extra any
		Err   error
	}
)

func (circle) String() string { return "circle" }
func (square) String() string { return "square" }

func TestInterfacesSurvive(t *testing.T) {
	Register(reflect.TypeFor[circle]())
	survives(t, figure{})
	survives(t, []figure{{circle{1}, &circle{2}, errSecret}, {(*circle)(nil), map[string]any{"a": []any{1, 2.5, nil}}, nil}})
	survives(t, map[any]any{circle{1}: []byte("x"), nil: uint8(1)})
	survives[error](t, nil)
	survives[any](t, "text")
	assert.Equal(t, errors.New("open f: too secret"), trip[error](t, &fs.PathError{Op: "open", Path: "f", Err: errSecret}, nil))
	assert.Equal(t, errors.New("<nil>"), trip[error](t, (*fs.PathError)(nil), nil))
	assert.Equal(t, errors.New("a: too secret"), trip[any](t, fmt.Errorf("a: %w", errSecret), nil))
}

func TestSendersRefuseWhatInterfacesCannotHold(t *testing.T) {
	type busy struct{ Done chan int }
	Register(reflect.TypeFor[busy]())
	assert.ErrorContains(t, appendError(t, []figure{{Shape: square{}}}), "codec.figure.Shape: an interface holds a codec.square, which is not registered")
	assert.ErrorContains(t, appendError(t, figure{Extra: busy{}}), "codec.busy.Done has type chan int")
	loop := []any{nil}
	loop[0] = loop
	assert.ErrorIs(t, appendError(t, loop), errCyclic)

	type twin int
	Register(reflect.TypeFor[twin]())
	{
		type twin int
		Register(reflect.TypeFor[twin]())
	}
	assert.ErrorContains(t, appendError[any](t, twin(1)), "two registered types have the name")
}

func TestReceiversRefuseTypesThatTheyLack(t *testing.T) {
	Register(reflect.TypeFor[circle]())
	decode := func(data []byte) error {
		return codecOf[fmt.Stringer](t).Decode(data, unsafe.Pointer(new(fmt.Stringer)), nil)
	}
	data := encode[any](t, circle{1})
	require.NoError(t, decode(data))
	assert.ErrorContains(t, decode(bytes.Replace(data, []byte("circle"), []byte("square"), 1)), "codec.square, which is not registered here")
	data[len(data)-8-wordSize]++ // the hash
	assert.ErrorContains(t, decode(data), "codec.circle whose fields differ")
	assert.ErrorContains(t, decode(encode[any](t, 1)), "int does not implement fmt.Stringer")

	unhashable := append(append([]byte{1}, bareLength(0)...), encode[any](t, []int{1})...)
	assert.ErrorIs(t, codecOf[map[any]struct{}](t).Decode(unhashable, unsafe.Pointer(new(map[any]struct{})), nil), errMalformed)
}

// A change that fails this test needs a new Version. The sample is of a 64-bit,
// little-endian machine.
func TestTheStoredSampleKeepsItsMeaning(t *testing.T) {
	type sample struct {
		Label   label
		Rows    [][]int16
		Index   map[string]*int32
		Own     secret
		Figures []figure
	}
	Register(reflect.TypeFor[circle]())
	want := sample{
		label{"key", 7, proxy{Ref{ID: 9}}, "value"}, [][]int16{nil, {}, {1, 2}}, map[string]*int32{"a": new(int32(3))}, secret{"own"},
		[]figure{{circle{1}, "text", errSecret}, {Shape: circle{2}}},
	}
	text, err := os.ReadFile(fmt.Sprintf("testdata/version%d.hex", Version))
	require.NoError(t, err)
	require.Equal(t, strings.TrimSpace(string(text)), hex.EncodeToString(encode(t, want)))
	survives(t, want)
}
