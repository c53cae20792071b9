package result

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// noisyRace times a and b at 24 sizes on a busy machine: rounds vary by a tenth,
// and one in five is interrupted. ratio gives b's true time over a's.
func noisyRace(random *rand.Rand, rounds int, ratio func(size int) float64) (points []Point) {
	for size := range 24 {
		for i, name := range []string{"a", "b"} {
			p := point(name, 8<<size, 1, nil)
			for range rounds {
				us := math.Exp(0.1*random.NormFloat64()) * []float64{1, ratio(size)}[i]
				if random.IntN(5) == 0 {
					us *= 1 + 10*random.Float64()
				}
				p.Rounds = append(p.Rounds, us)
			}
			sorted := slices.Sorted(slices.Values(p.Rounds))
			p.Low, p.Micros, p.High = sorted[rounds/4], sorted[rounds/2], sorted[3*rounds/4]
			points = append(points, p)
		}
	}
	return points
}

func TestACloneHasNoCrossover(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for run := range 100 {
		s := Stand(noisyRace(random, 5+run%11, func(int) float64 { return 1 }))
		assert.Equal(t, []int{1, 1}, []int{len(s.Leads), len(s.Tied)}, "run %d", run)
	}
}

func TestARealCrossoverShowsThroughNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for run := range 20 {
		s := Stand(noisyRace(random, 15, func(size int) float64 { return map[bool]float64{true: 2, false: 0.5}[size < 12] }))
		if assert.Len(t, s.Leads, 2, "run %d", run) {
			assert.Equal(t, []string{"a", "b"}, Contenders(s.Leads))
			assert.GreaterOrEqual(t, s.Leads[1].Bytes, 8<<12)
		}
	}
}
