//go:build !linux

package launch

import "io"

func startGuard(int) io.Writer { return nil }
