//go:build !amd64 && !arm64

package kernel

const best = portable

var vectorNames []string

func accelerate(*Kernel, key, level) {}
