//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

const (
	pageCount = 48
	pageWords = 4096
)

// page is an element whose every word tells which Save it is from.
type page struct{ Words []int }

type pages = collection.Proxy[int, page]

func pageOf(index, version, words int) page {
	return page{slices.Repeat([]int{version*pageCount + index}, words)}
}

func newPages(ctx context.Context, c *runtime.Comm) (pages, error) {
	own := map[int]*page{}
	for i := c.Rank(); i < pageCount; i += c.Size() {
		own[i] = new(page)
	}
	return collection.New(ctx, c, "pages", own)
}

func savePages(ctx context.Context, p pages, dir string, version, words int) error {
	for i, e := range p.Local() {
		*e = pageOf(i, version, words)
	}
	return p.Save(ctx, dir)
}

// loadPages returns the version of a checkpoint that has every page once, all of one version.
func loadPages(ctx context.Context, c *runtime.Comm, dir string) (p pages, version int, err error) {
	if p, err = collection.Load[int, page](ctx, c, "loaded", dir); err != nil {
		return p, 0, err
	}
	counts, versions := make([]int, pageCount), make([]int, pageCount)
	for i, e := range p.Local() {
		counts[i], versions[i] = 1, e.Words[0]/pageCount
		if !slices.Equal(e.Words, pageOf(i, versions[i], pageWords).Words) {
			return p, 0, fmt.Errorf("WRONG: the words of page %d", i)
		}
	}
	for _, sums := range [][]int{counts, versions} {
		if err := collective.Allreduce(ctx, c, sums, sums, collective.Sum); err != nil {
			return p, 0, err
		}
	}
	if slices.Min(counts) != 1 || slices.Max(counts) != 1 || slices.Min(versions) != slices.Max(versions) {
		return p, 0, fmt.Errorf("WRONG: pages came %v times, in versions %v", counts, versions)
	}
	return p, versions[0], nil
}

// keepSaving takes a folder, and "new" or "load". It saves one version after another for ever,
// and each rank prints when its Save has returned.
func keepSaving(args []string) error {
	return run(func(ctx context.Context, c *runtime.Comm) (err error) {
		var p pages
		var version int
		if args[1] == "new" {
			p, err = newPages(ctx, c)
		} else {
			p, version, err = loadPages(ctx, c, args[0])
		}
		if err != nil {
			return err
		}
		fmt.Printf("pid %d %d\nloaded %d\n", c.Rank(), os.Getpid(), version)
		for {
			version++
			began := time.Now()
			if err := savePages(ctx, p, args[0], version, pageWords); err != nil {
				return err
			}
			fmt.Printf("saved %d in %v\n", version, time.Since(began))
		}
	})
}

// fullDisk takes an empty file system with room for two checkpoints, but not for three.
func fullDisk(args []string) error {
	dir, ballast := filepath.Join(args[0], "state"), filepath.Join(args[0], "ballast")
	return run(func(ctx context.Context, c *runtime.Comm) error {
		p, err := newPages(ctx, c)
		if err != nil {
			return err
		}
		expect := func(version, words int, outcome error, kept int) error {
			if err := savePages(ctx, p, dir, version, words); !errors.Is(err, outcome) {
				return errors.Join(fmt.Errorf("WRONG: the outcome of Save %d", version), err)
			} else if err != nil {
				fmt.Println(err)
			}
			loaded, got, err := loadPages(ctx, c, dir)
			if err != nil || got != kept {
				return errors.Join(fmt.Errorf("WRONG: version %d is there after Save %d", got, version), err)
			}
			return loaded.Destroy(ctx)
		}
		// Save 4 has room only if 1 and the remains of 3 are gone.
		err = errors.Join(expect(1, pageWords, nil, 1), expect(2, pageWords, nil, 2),
			expect(3, 2*pageWords, syscall.ENOSPC, 2), expect(4, pageWords, nil, 4))
		if err != nil {
			return err
		}
		// Now the parts fit exactly, and the manifest does not.
		if c.Rank() == 0 {
			if err := leaveRoomForParts(dir, ballast); err != nil {
				return err
			}
		}
		return expect(5, pageWords, syscall.ENOSPC, 4)
	})
}

func leaveRoomForParts(dir, ballast string) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return err
	}
	parts, _ := filepath.Glob(filepath.Join(dir, "*", "part-*"))
	spare := int64(disk.Bavail) * disk.Bsize
	for _, part := range parts {
		var file syscall.Stat_t
		if err := syscall.Stat(part, &file); err != nil {
			return err
		}
		spare -= file.Blocks * 512
	}
	return os.WriteFile(ballast, make([]byte, spare), 0o600)
}
