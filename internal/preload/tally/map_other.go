//go:build !linux

package tally

import (
	"errors"
	"os"
)

// Map fails, since processes share memory on Linux only.
func Map(*os.File, int64, int) ([]Page, error) { return nil, errors.ErrUnsupported }
