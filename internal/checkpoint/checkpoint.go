// Package checkpoint stores the records of all ranks in a folder, from which any number of
// ranks can load them. docs/checkpoints.md gives the format.
package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/agree"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/runtime"
)

// The calls, as the program knows them.
const (
	saveCall = "collection.Save"
	loadCall = "collection.Load"
)

// Description says what the records are.
type Description struct {
	Index, Element string            // the types' fields, as text
	Encoding       int               // the codec's version
	Groups         map[uint64]string // stored for the caller; rank 0's counts
}

// Save replaces the checkpoint in dir, once the new one is whole and on disk. It is collective,
// and any rank's error is that of all. record appends this rank's ith record to buf.
func Save(ctx context.Context, c *runtime.Comm, dir string, d Description, count int, record func(buf []byte, i int) ([]byte, error)) error {
	f, err := enter(ctx, c, saveCall, dir)
	if err != nil {
		return err
	}
	var generation string
	leads := c.Rank() == 0
	if leads {
		generation, err = f.begin()
		// This removes the old generation or, after a failure, the new one.
		defer f.sweep()
	}
	if err := agree.OnError(ctx, c, saveCall, err); err != nil {
		return err
	}
	if err := collective.BroadcastValue(ctx, c, &generation, 0); err != nil {
		return err
	}
	own, err := writePart(ctx, f.part(generation, c.Rank()), count, record)
	if err := agree.OnError(ctx, c, saveCall, err); err != nil {
		return err
	}
	parts, err := collective.GatherValues(ctx, c, own, 0)
	if err != nil {
		return err
	}
	if leads {
		err = f.commit(newManifest(d, generation, parts))
	}
	return agree.OnError(ctx, c, saveCall, err)
}

// Load passes each record in dir to use on one rank. On as many ranks as saved, each gets what
// it saved; otherwise each gets an equal run of the records. It is collective, and any rank's
// error is that of all. record is valid only during use.
//
// The error is fs.ErrNotExist only if dir holds no checkpoint, and ErrMismatch if its index or
// element is not the wanted one.
func Load(ctx context.Context, c *runtime.Comm, dir string, want Description, use func(saved *Description, record []byte) error) error {
	f, err := enter(ctx, c, loadCall, dir)
	if err != nil {
		return err
	}
	var m manifest
	if c.Rank() == 0 {
		m, err = f.current()
	}
	if err := agree.OnError(ctx, c, loadCall, err); err != nil {
		return err
	}
	if err := collective.BroadcastValue(ctx, c, &m, 0); err != nil {
		return err
	}
	saved := m.description()
	if err = m.fits(want); err != nil {
		return agree.OnError(ctx, c, loadCall, inFile(f.manifest(), err))
	}
	for _, r := range share(m.Parts, c.Rank(), c.Size()) {
		path := f.part(m.Generation, r.part)
		err = readPart(ctx, path, m.Parts[r.part], r.from, r.to, func(record []byte) error { return use(&saved, record) })
		if err != nil {
			err = inFile(path, err)
			break
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New(err.Error()) // or a program would take it for no checkpoint, and start afresh
	}
	return agree.OnError(ctx, c, loadCall, err)
}

// enter returns the folder that all ranks have named.
func enter(ctx context.Context, c *runtime.Comm, call, dir string) (folder, error) {
	if dir != "" {
		dir = filepath.Clean(dir)
	}
	if err := agree.OnCall(ctx, c, call, dir); err != nil {
		return "", err
	}
	if dir == "" {
		return "", (*engine.Comm)(c).BadArgument(call, errors.New("the folder's name is empty"))
	}
	return folder(dir), nil
}

// run is the records of one part, from from up to to.
type run struct {
	part     int
	from, to int64
}

// share returns what a rank loads. No run is empty.
func share(parts []part, rank, ranks int) (runs []run) {
	var total, first, end int64
	for i, p := range parts {
		if i == rank {
			first, end = total, total+p.Records
		}
		total += p.Records
	}
	if ranks != len(parts) {
		start := func(rank int64) int64 { return total/int64(ranks)*rank + min(rank, total%int64(ranks)) }
		first, end = start(int64(rank)), start(int64(rank)+1)
	}
	for i, p := range parts {
		if r := (run{i, max(first, 0), min(end, p.Records)}); r.from < r.to {
			runs = append(runs, r)
		}
		first, end = first-p.Records, end-p.Records
	}
	return runs
}
