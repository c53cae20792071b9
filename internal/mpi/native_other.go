//go:build !linux || !(amd64 || arm64)

package mpi

import "errors"

// No library loads here, so nothing but openObject and lookup is ever called.

const everyObject = 0

var errPlatform = errors.New("tutti loads MPI on linux/amd64 and linux/arm64 only")

func openObject(string) (uintptr, error)      { return 0, errPlatform }
func closeObject(uintptr) error               { return errPlatform }
func lookup(uintptr, string) (uintptr, error) { return 0, errPlatform }
func callC(uintptr, []uintptr) uintptr        { panic(errPlatform) }
func fileOf(uintptr) string                   { return "" }

// mapPages serves tests, whose buffers no library sees.
func mapPages(size int) ([]byte, error) { return make([]byte, size), nil }
