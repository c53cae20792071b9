//go:build !linux && !darwin

package mpiloop

import "errors"

func symbol(_, _ string) (uintptr, error) { return 0, errors.ErrUnsupported }
