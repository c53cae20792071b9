//go:build !linux

package launch

import (
	"io"
	"time"
)

func holdLifelines(time.Duration) bool { return false }

func startGuard(int) io.Writer { return nil }
