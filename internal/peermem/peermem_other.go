//go:build !linux

package peermem

func permit() {}

func read(uint64, []byte, uint64) bool { return false }
