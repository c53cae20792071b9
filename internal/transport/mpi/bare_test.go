package mpi

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/transport"
)

func TestBothEndsPredictAlike(t *testing.T) {
	random, bare := rand.New(rand.NewPCG(1, 2)), 0
	var told, heard predictor
	var calls [patterns + 2]uint32
	for range 10_000 {
		kind := random.IntN(2 + random.IntN(len(calls)-1))
		calls[kind] += uint32(kind + random.IntN(10)/9)
		h, size := transport.Header{Stream: uint64(kind / 2), Call: calls[kind], Kind: 1}, 8*(kind%2)
		if pattern, predicted := told.learn(&h, size); predicted && random.IntN(8) > 0 {
			got, gotSize := heard.predict(pattern)
			require.Equal(t, []any{h, size}, []any{got, gotSize})
			bare++
		} else {
			heard.learn(&h, size)
		}
	}
	require.Greater(t, bare, 4000)
}

func TestABareTagHoldsAWindowOfNumbersAndTheCost(t *testing.T) {
	const oldest = 1<<32 - 100
	for ahead := range uint32(window) {
		for _, size := range []int{0, 64, 65, smallPayload, smallPayload + 1, longestBare} {
			tag := bareTag(oldest+ahead, 3, size)
			number, pattern, bound := decodeBareTag(tag, oldest)
			require.True(t, tag != wrapped && tag < 1<<15 && number == oldest+ahead && pattern == 3 && bound >= size)
			require.Equal(t, cost(envelopeSize+frameSize(size)), cost(bound))
		}
	}
}
