// Package release tells which tutti a program was built from.
package release

import "runtime/debug"

// Version returns the module's version, as the go command recorded it.
func Version() string {
	const module = "github.com/tutti/tutti"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				return m.Version
			}
		}
	}
	return "unknown"
}
