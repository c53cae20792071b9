package cuda

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPTXIsThatOfTheSource(t *testing.T) {
	source, err := os.ReadFile("kernels.cu")
	require.NoError(t, err)
	header, entries := sources()
	require.Contains(t, header, fmt.Sprintf("// source %x\n", sha256.Sum256(source)), "run go generate")
	require.Contains(t, header, ".version 8.0", "the PTX must load on CUDA 12.0")
	require.NotContains(t, header, ".func", "each kernel is compiled alone")
	for name, text := range entries {
		require.NotContains(t, text, "fma.", name)
		require.NotContains(t, text, ".ftz", name)
	}
}
