//go:build !linux

package launch

import "errors"

// No MPI loads here, so there is nothing to finalise.

func runningTests() bool         { return false }
func afterLastTest(func()) error { return errors.ErrUnsupported }
