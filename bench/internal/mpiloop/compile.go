package mpiloop

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tutti/tutti/internal/dynlib"
)

//go:embed c/loop.c
var source []byte

// compiled holds the entry points of c/loop.c.
type compiled struct{ time, idle dynlib.Function }

// compile builds the loop with $CC or cc, and loads it.
func compile(ctx context.Context) (*compiled, error) {
	dir, err := os.MkdirTemp("", "tutti-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	library := filepath.Join(dir, "loop.so")
	words := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	words = append(words, "-std=c11", "-O2", "-shared", "-fPIC", "-o", library, "-x", "c", "-")
	cc := exec.CommandContext(ctx, words[0], words[1:]...)
	cc.Stdin = bytes.NewReader(source)
	if output, err := cc.CombinedOutput(); err != nil {
		first, _, _ := strings.Cut(string(output), "\n")
		return nil, errors.New(cmp.Or(first, err.Error()))
	}
	c := new(compiled)
	if err := dynlib.Load(library, map[string]*dynlib.Function{"tutti_time": &c.time, "tutti_idle": &c.idle}); err != nil {
		return nil, err
	}
	return c, nil
}
