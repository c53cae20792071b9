package kernel

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// Every 16-bit value meets a random one, and must come out exactly as from the twin.
func TestNEONConvertsEveryHalfAsItsTwinDoes(t *testing.T) {
	const n = 1 << 16
	r := rand.New(rand.NewPCG(3, 4))
	every, others, wide := make([]uint16, n), make([]uint16, n), make([]uint32, n)
	for i := range every {
		every[i], others[i], wide[i] = uint16(i), uint16(r.Uint32()), uint32(i)<<16|[]uint32{0, 1, 0x1000, 0x7fff, 0x8000, 0xffff}[r.IntN(6)]
	}
	results := func(k *Kernel) (widened, narrowed []byte) {
		widened, narrowed = make([]byte, 4*n), make([]byte, 2*n)
		to := unsafe.Pointer(&narrowed[0])
		if k.Widen == nil {
			k.Combine(to, to, unsafe.Pointer(&every[0]), unsafe.Pointer(&others[0]), n)
		} else {
			k.Widen(unsafe.Pointer(&widened[0]), unsafe.Pointer(&every[0]), n)
			k.Finish(to, unsafe.Pointer(&wide[0]), n, 3)
		}
		return widened, narrowed
	}
	for _, id := range []key{{Float16, Sum}, {Float16, Avg}, {Float16, Min}, {Float16, Max}, {BFloat16, Sum}, {BFloat16, Avg}, {BFloat16, Min}, {BFloat16, Max}} {
		t.Run(fmt.Sprint(id.typ, "/", id.op), func(t *testing.T) {
			wantWide, wantNarrow := results(twin(id))
			gotWide, gotNarrow := results(build(id, neon))
			require.True(t, string(wantWide) == string(gotWide), "widening")
			require.True(t, string(wantNarrow) == string(gotNarrow), "narrowing or combining")
		})
	}
}
