package kernel

// level is a set of vector instructions. Each includes those before it.
type level uint8

const (
	portable level = iota
	avx2
	avx512
)

func (l level) String() string {
	return [...]string{portable: "portable", avx2: "AVX2", avx512: "AVX-512"}[l]
}

// Level names the instructions that kernels use on this processor: "AVX-512",
// "AVX2" or "portable".
func Level() string { return best.String() }
