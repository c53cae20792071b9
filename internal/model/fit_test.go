package model

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
)

var truth = Machine{Call: 0.4e-6, Compute: 0.3e-9, Within: Link{0.9e-6, 0.04e-9}, Between: Link{25e-6, 0.9e-9}}

// measure returns what truth would take for a sweep on each layout of ranks and
// ranks per host.
func measure(t *testing.T, layouts ...[2]int) (points []Point) {
	for _, layout := range layouts {
		for _, a := range []schedule.Algorithm{schedule.RecursiveDoubling, schedule.Rabenseifner, schedule.Tree} {
			for bytes := 8; bytes <= 64<<20; bytes *= 4 {
				j := Job{Algorithm: a, Ranks: layout[0], RanksPerHost: layout[1], Bytes: bytes, ElemSize: 4}
				points = append(points, Point{j, predicted(t, truth, j).Seconds})
			}
		}
	}
	return points
}

func assertNear(t *testing.T, want, got Machine, epsilon float64) {
	for i, value := range want.parameters() {
		assert.InEpsilon(t, *value, *got.parameters()[i], epsilon, "parameter %d of %+v", i, got)
	}
}

func TestFitRecoversTheMachine(t *testing.T) {
	for _, start := range []Machine{Typical(), {}} {
		fitted, err := Fit(measure(t, [2]int{2, 0}, [2]int{6, 0}, [2]int{6, 2}, [2]int{4, 1}), start)
		require.NoError(t, err)
		assertNear(t, truth, fitted.Machine, 1e-5)
		assert.Less(t, fitted.WorstError, 1e-5)
	}
}

func TestFitKeepsWhatWasNotMeasured(t *testing.T) {
	fitted, err := Fit(measure(t, [2]int{2, 0}), Typical())
	require.NoError(t, err)
	want := truth
	want.Between = Typical().Between
	assertNear(t, want, fitted.Machine, 1e-5)
}

func TestFitStatesItsErrorOnNoisyTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	points := measure(t, [2]int{2, 0}, [2]int{8, 0}, [2]int{8, 2})
	for i := range points {
		points[i].Seconds *= 0.9 + 0.2*random.Float64()
	}
	fitted, err := Fit(points, Typical())
	require.NoError(t, err)
	assert.InDelta(t, 0.05, fitted.MedianError, 0.02)
	assert.InDelta(t, 0.12, fitted.WorstError, 0.04)
	median, worst, err := fitted.Errors(points)
	require.NoError(t, err)
	assert.Equal(t, []float64{fitted.MedianError, fitted.WorstError}, []float64{median, worst})
}

func TestFitIsNeverNegative(t *testing.T) {
	job := func(bytes int) Job { return Job{Algorithm: schedule.RecursiveDoubling, Ranks: 2, Bytes: bytes} }
	for name, points := range map[string][]Point{
		"longer is quicker": {{job(8), 3e-6}, {job(1 << 10), 2e-6}, {job(1 << 20), 1e-6}},
		"a single point":    {{job(8), 3e-6}},
	} {
		fitted, err := Fit(points, Typical())
		require.NoError(t, err)
		require.NoError(t, fitted.validate(), name)
		assert.Positive(t, fitted.Within.Latency, name)
		assert.Zero(t, fitted.Within.PerByte, name)
	}
}

func TestFitRefusesBadPoints(t *testing.T) {
	_, err := Fit(nil, Typical())
	require.ErrorContains(t, err, "no measurements")
	_, err = Fit([]Point{{Job{Algorithm: schedule.Ring, Ranks: 2}, 0}}, Typical())
	require.ErrorContains(t, err, "measurement 1: 0 seconds")
	_, err = Fit([]Point{{Job{Algorithm: schedule.Bruck, Ranks: 2}, 1}}, Typical())
	require.ErrorIs(t, err, schedule.ErrUnsupported)
}
