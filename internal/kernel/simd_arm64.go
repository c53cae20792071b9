package kernel

const (
	neon         level = 1
	vectorLevels       = neon
	// best needs no detection: Go requires NEON of any arm64 processor.
	best = neon
)

var vectorNames = []string{"NEON"}
