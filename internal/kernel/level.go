package kernel

// level is a set of vector instructions. Each includes those before it.
type level uint8

const portable level = 0

func (l level) String() string {
	if l == portable {
		return "portable"
	}
	return vectorNames[l-1]
}

// Level names the instructions that kernels use on this processor: "AVX-512",
// "AVX2", "NEON" or "portable".
func Level() string { return best.String() }
