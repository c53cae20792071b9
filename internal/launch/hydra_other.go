//go:build !linux

package launch

import "time"

func holdLifelines(time.Duration) bool { return false }
