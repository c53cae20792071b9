package grid

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/stored"
)

// Save writes the array, without its halo, as one .npy file whose bytes do not depend on the
// number of ranks. It is collective, and all ranks must see the same file system at path.
// T must be a bool, an integer, a float, a complex number or a datahandler.Float16.
//
// The new file takes the place of an old one only once it is whole and on disk. A failure on
// any rank is an error on all, and leaves the old file.
func (a *Array[T]) Save(ctx context.Context, path string) error {
	return a.onFile(ctx, "grid.Save", path, (*fileCall[T]).save)
}

func (f *fileCall[T]) save(ctx context.Context) error {
	var d draft
	var failure error
	header, leads := f.header.Encode(), f.comm.Rank() == 0
	if leads {
		failure = d.create(f.path, header)
		defer d.discard()
	}
	if err := f.agree(ctx, failure); err != nil {
		return err
	}
	name := d.name
	if err := collective.BroadcastValue(ctx, f.comm, &name, 0); err != nil {
		return err
	}
	if err := f.write(ctx, name, int64(len(header))); err != nil {
		return err
	}
	if leads {
		failure = d.commit()
	}
	return f.agree(ctx, failure)
}

// write returns nil once all ranks' chunks are on disk. It never creates the file, so a rank
// that is late cannot bring back one that was discarded.
func (f *fileCall[T]) write(ctx context.Context, name string, data int64) error {
	var file *os.File
	defer func() { file.Close() }()
	err := f.eachChunk(ctx, false, true, func(chunk []byte, offset int64, trade func() error) error {
		err := trade()
		if err != nil {
			return err
		}
		if len(chunk) > 0 && file == nil {
			file, err = os.OpenFile(name, os.O_WRONLY, 0)
		}
		if len(chunk) > 0 && err == nil {
			_, err = file.WriteAt(chunk, data+offset)
		}
		return f.agree(ctx, err)
	})
	if err != nil {
		return err
	}
	if file != nil {
		err = cmp.Or(file.Sync(), file.Close())
	}
	return f.agree(ctx, err)
}

// draft is a file that is to take the place of its target.
type draft struct {
	name, target string
	old          fs.FileInfo // nil if there is no target yet
}

// create makes the draft beside the file that path leads to, and writes the header.
func (d *draft) create(path string, header []byte) (err error) {
	if d.target, err = follow(path); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	switch d.old, err = os.Stat(d.target); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !d.old.Mode().IsRegular():
		return errNotRegular
	default:
		mode = d.old.Mode().Perm() | 0o600
	}
	name := filepath.Join(filepath.Dir(d.target), ".tutti-"+rand.Text()+".tmp")
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("cannot create a file in %s: %w", filepath.Dir(d.target), errors.Unwrap(err))
	}
	d.name = name
	_, err = file.Write(header)
	return cmp.Or(err, file.Close())
}

// follow returns the absolute name that path leads to through any links. Only its folder need exist.
func follow(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		folder, name := filepath.Split(path)
		folder, err := filepath.EvalSymlinks(cmp.Or(folder, "."))
		if err != nil {
			return "", err
		}
		link, err := os.Readlink(filepath.Join(folder, name))
		if err != nil {
			return filepath.Abs(filepath.Join(folder, name))
		}
		if path = link; !filepath.IsAbs(link) {
			path = folder + string(filepath.Separator) + link
		}
	}
	return "", errors.New("it leads through too many links")
}

func (d *draft) commit() error {
	if d.old != nil {
		_ = os.Chmod(d.name, d.old.Mode().Perm()) // some file systems have no modes
	}
	if err := os.Rename(d.name, d.target); err != nil {
		return err
	}
	d.name = ""
	// Not every system syncs folders. Without it, a crash still leaves one whole file or the other.
	_ = stored.SyncFolder(filepath.Dir(d.target))
	return nil
}

func (d *draft) discard() {
	if d.name != "" {
		os.Remove(d.name)
	}
}
