package kernel

import "golang.org/x/sys/cpu"

const (
	avx2 level = iota + 1
	avx512
	vectorLevels = avx512
)

var vectorNames = []string{"AVX2", "AVX-512"}

var best = detect()

func detect() level {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasF16C:
		return portable
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL:
		return avx512
	}
	return avx2
}
