//go:build !linux

package hostmem

func create(*offer, int) (withdraw func()) { return func() {} }

func attach(offer, int) (memory []byte, unmap func() error) { return nil, nil }

// Installed returns the bytes of memory in this host, or zero if unknown.
func Installed() uint64 { return 0 }
