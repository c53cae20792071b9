//go:build !linux

package launch

import (
	"io"
	"os"
)

func lifelines() []*os.File    { return nil }
func startGuard(int) io.Writer { return nil }
