//go:build !linux

package launch

import "os"

func lifelines() []*os.File { return nil }
func abortAtExit()          {}
