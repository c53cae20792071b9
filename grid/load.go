package grid

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tutti/tutti/internal/agree"
	"github.com/tutti/tutti/internal/npy"
)

var errNotRegular = errors.New("it is not a regular file")

// Load fills the blocks from a .npy file that Save wrote on any number of ranks, or that NumPy
// wrote in either order and byte order. It is collective, and leaves the halo as it is.
//
// A file with another shape, element type or length is an error on all ranks, and changes nothing.
func (a *Array[T]) Load(ctx context.Context, path string) error {
	return a.onFile(ctx, "grid.Load", path, (*fileCall[T]).load)
}

func (f *fileCall[T]) load(ctx context.Context) error {
	var header npy.Header
	var data int
	file, err := openRegular(f.path)
	if err == nil {
		defer file.Close()
		header, data, err = f.check(file)
	}
	if err := f.agree(ctx, err); err != nil {
		return err
	}
	if err := agree.OnCall(ctx, f.comm, f.call, fmt.Sprintf("a file with Fortran order %t", header.Fortran)); err != nil {
		return err
	}
	return f.eachChunk(ctx, header.Fortran, false, func(chunk []byte, offset int64, trade func() error) error {
		_, err := file.ReadAt(chunk, int64(data)+offset)
		if err := f.agree(ctx, err); err != nil {
			return err
		}
		header.Type.MakeNative(chunk)
		return trade()
	})
}

// openRegular looks first, because opening a pipe would wait for a writer.
func openRegular(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	return file, nil
}

// check returns the header of a file that holds the array, and where its data begin.
func (f *fileCall[T]) check(file *os.File) (h npy.Header, data int, err error) {
	if h, data, err = npy.Read(file); err != nil {
		return h, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return h, 0, err
	}
	want := f.header
	length := int64(want.Type.Size)
	for _, extent := range want.Shape {
		length *= int64(extent)
	}
	switch length += int64(data); {
	case !slices.Equal(h.Shape, want.Shape):
		err = fmt.Errorf("its shape is %v, but the array's is %v", h.Shape, want.Shape)
	case h.Type.Kind != want.Type.Kind || h.Type.Size != want.Type.Size:
		err = fmt.Errorf("its element type is %v, but the array's is %v", h.Type, want.Type)
	case info.Size() < length:
		err = fmt.Errorf("it is truncated: its length is %d bytes, but its header calls for %d", info.Size(), length)
	case info.Size() > length:
		err = fmt.Errorf("it is too long: its length is %d bytes, but its header calls for %d", info.Size(), length)
	}
	return h, data, err
}
