//go:build !linux || !(amd64 || arm64)

package ccall

// Call panics: no library is loaded on this platform.
func (*Frame) Call() int32 { panic("tutti calls C on linux/amd64 and linux/arm64 only") }

// Thread returns zero.
func Thread() uintptr { return 0 }
