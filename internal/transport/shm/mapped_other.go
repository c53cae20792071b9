//go:build !linux

package shm

import (
	"errors"
	"os"
)

// Mapped is Memory that processes share, which only Linux provides.
type Mapped struct{ Memory }

// Map fails on this system.
func Map(*os.File, int) (*Mapped, error) {
	return nil, errors.New("processes share memory on Linux only")
}

// Len returns how many bytes of the file are in use.
func (*Mapped) Len() int64 { return 0 }

// Close unmaps the memory.
func (*Mapped) Close() error { return nil }
