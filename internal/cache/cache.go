// Package cache reports the sizes of the processor's caches.
package cache

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
)

// Info holds sizes in bytes.
type Info struct {
	Core   int // the second level, which a core has to itself
	Shared int // the last level
}

// Sizes returns what Linux reports, or else figures typical of a server.
var Sizes = sync.OnceValue(func() Info {
	info := Info{Core: 1 << 20, Shared: 32 << 20}
	levels, _ := filepath.Glob("/sys/devices/system/cpu/cpu0/cache/index*")
	for _, folder := range levels {
		size, err := humanize.ParseBytes(read(folder, "size") + "iB") // as in "512K"
		if err != nil || size == 0 {
			continue
		}
		switch read(folder, "level") {
		case "2":
			info.Core = int(size)
		case "3":
			info.Shared = int(size)
		}
	}
	return info
})

func read(folder, name string) string {
	text, _ := os.ReadFile(filepath.Join(folder, name))
	return strings.TrimSpace(string(text))
}
