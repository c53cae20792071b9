//go:build !linux

package launch

import "io"

func startHydraGuard(int) io.Writer { return nil }

func startLoneGuard(int) io.Writer { return nil }
