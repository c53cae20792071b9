package grid

import (
	"context"
	"fmt"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/agree"
	"github.com/tutti/tutti/internal/blocks"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/npy"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// chunkBytes is the most that a rank reads or writes at once, and all that it holds of a file.
// Tests lower it.
var chunkBytes = 8 << 20

// fileCall is a Save or a Load on one rank. A block's rows are scattered all over the file, so
// ranks do not read or write their own. In each round a rank has one chunk of the file, and
// trades its parts with the ranks whose blocks they are in.
type fileCall[T any] struct {
	array      *Array[T]
	comm       *runtime.Comm
	call, path string
	// header is that of the array, as Save writes it.
	header npy.Header
}

// onFile runs f with a communicator of its own, so that the array outlasts a call that fails
// or is cancelled.
func (a *Array[T]) onFile(ctx context.Context, call, path string, f func(*fileCall[T], context.Context) error) error {
	if err := a.usable(ctx, call); err != nil {
		return err
	}
	defer core(a.files).Whole(call).End()
	t, err := npy.TypeOf[T]()
	if err != nil {
		return core(a.files).BadArgument(call, err)
	}
	// The error goes round Go, which would replace it on the slower ranks with news of this one.
	refusal := a.files.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
		if err = agree.OnCall(ctx, c, call, path); err == nil {
			err = f(&fileCall[T]{a, c, call, path, npy.Header{Type: t, Shape: a.division.Shape}}, ctx)
		}
		return nil
	}).Wait()
	if refusal != nil {
		return refusal
	}
	return err
}

// eachChunk calls visit in every round, with this rank's chunk and its offset in the data. The
// chunk may have no cells. trade moves its cells from the blocks if saving, and otherwise to them.
func (f *fileCall[T]) eachChunk(ctx context.Context, fortran, saving bool, visit func(chunk []byte, offset int64, trade func() error) error) error {
	a, size, layout := f.array, f.header.Type.Size, datahandler.RowMajor
	if fortran {
		layout = datahandler.ColumnMajor
	}
	chunks := blocks.NewChunks(a.division.Shape, fortran, max(chunkBytes/size, 1), f.comm.Size())
	var buffer []T
	for round := range chunks.Rounds() {
		var in, out []engine.Transfer
		add := func(peer int, sends bool, from *cells[T], b blocks.Box) {
			t := engine.Transfer{Call: f.call, Type: element.Of[T]()}
			if memory := typed.Memory[T](from.part(b).As(layout)); sends {
				t.Sends, t.To, t.Src = true, peer, memory
				out = append(out, t)
			} else {
				t.Receives, t.From, t.Dst = true, peer, memory
				in = append(in, t)
			}
		}
		var chunk cells[T]
		box, before, ok := chunks.Of(f.comm.Rank(), round)
		if ok {
			if len(buffer) < box.Len() {
				buffer = make([]T, box.Len())
			}
			chunk = newCells(buffer, box, layout)
			a.division.Owners(box, func(rank int, part blocks.Box) { add(rank, !saving, &chunk, part) })
		}
		for rank := range f.comm.Size() {
			if theirs, _, ok := chunks.Of(rank, round); ok {
				if part, ok := theirs.Intersect(a.block); ok {
					add(rank, saving, &a.cells, part)
				}
			}
		}
		// Receives come first, or what the rank sends itself would be copied to wait for them.
		trade := func() error { return start(ctx, f.comm, append(in, out...)).wait() }
		if err := visit(chunk.bytes(), int64(before)*int64(size), trade); err != nil {
			return err
		}
	}
	return nil
}

// agree returns, on all ranks, the error of the lowest rank that has one.
func (f *fileCall[T]) agree(ctx context.Context, own error) error {
	if own != nil {
		own = fmt.Errorf("%s: %w", f.path, own)
	}
	return agree.OnError(ctx, f.comm, f.call, own)
}
