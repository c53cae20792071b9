//go:build !linux

package sharedheap

import (
	"errors"
	"os"
)

// NewFile fails on this system.
func NewFile() (*os.File, error) { return nil, errors.ErrUnsupported }

func memorySize() (int, error) { return 0, errors.ErrUnsupported }

func share([]byte, *os.File, int64) error { return errors.ErrUnsupported }

func unshare([]byte) {}

func mapView(*os.File, int64, int) ([]byte, error) { return nil, errors.ErrUnsupported }

func unmap([]byte) {}
