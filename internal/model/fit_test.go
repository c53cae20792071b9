package model

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
)

var truth = func() Machine {
	m := Typical()
	m.Call, m.Compute = 0.4e-6, 0.3e-9
	m.Within.Latency, m.Within.PerByte, m.Between.Latency, m.Between.PerByte = 0.9e-6, 0.04e-9, 25e-6, 0.9e-9
	return m
}()

// measure returns what a machine would take for a sweep on each layout of ranks and
// ranks per host.
func measure(t *testing.T, m Machine, layouts ...[2]int) (points []Point) {
	for _, layout := range layouts {
		for _, a := range []schedule.Algorithm{schedule.RecursiveDoubling, schedule.Rabenseifner, schedule.Tree, schedule.Star, schedule.Mesh} {
			for bytes := 8; bytes <= 1<<20; bytes *= 8 {
				j := Job{Algorithm: a, Ranks: layout[0], RanksPerHost: layout[1], Bytes: bytes, ElemSize: 4}
				points = append(points, Point{Job: j, Seconds: seconds(t, m, j)})
			}
		}
	}
	return points
}

func assertNear(t *testing.T, want, got Machine, epsilon float64) {
	for i, value := range want.parameters() {
		assert.InDelta(t, *value, *got.parameters()[i], *value*epsilon, "parameter %d of %+v", i, got)
	}
}

func TestFitRecoversTheMachine(t *testing.T) {
	busy := truth
	busy.Within.Overhead, busy.Within.Gap, busy.Between.Overhead, busy.Between.Gap = 0.1e-6, 0.3e-6, 2e-6, 5e-6
	for _, want := range []Machine{truth, busy} {
		fitted, err := Fit(measure(t, want, [2]int{2, 0}, [2]int{8, 0}, [2]int{6, 2}, [2]int{8, 1}), Typical())
		require.NoError(t, err)
		assertNear(t, want, fitted, 0.01)
	}
}

func TestFitTakesTheFastestWhereTheAlgorithmIsUnknown(t *testing.T) {
	want := Typical()
	want.Between.Latency, want.Between.PerByte, want.Compute = 30e-6, 5*want.Between.PerByte, 5*want.Compute
	var points []Point
	for bytes := 8; bytes <= 16<<20; bytes *= 4 {
		p := Point{Job: Job{Algorithm: schedule.Rabenseifner, Ranks: 16, RanksPerHost: 1, Bytes: bytes, ElemSize: 4}}
		p.Seconds = seconds(t, want, p.Job)
		p.Algorithm, p.Others = schedule.RecursiveDoubling, []schedule.Algorithm{schedule.Bruck, schedule.Rabenseifner}
		p.Seconds = min(p.Seconds, seconds(t, want, p.Job))
		points = append(points, p)
	}
	fitted, err := Fit(points, Typical())
	require.NoError(t, err)
	assertNear(t, want, fitted, 1e-3)
}

func TestOneCurveFitsOneLatencyAndOneRate(t *testing.T) {
	var points []Point
	for bytes := 8; bytes <= 16<<20; bytes *= 4 {
		j := Job{Algorithm: schedule.Ring, Ranks: 16, RanksPerHost: 8, Bytes: bytes, ElemSize: 4}
		points = append(points, Point{Job: j, Seconds: seconds(t, truth, j)})
	}
	fitted, err := Fit(points, Typical())
	require.NoError(t, err)
	want := Typical()
	slower := fitted.Compute / want.Compute
	want.Between.Latency, want.Compute = fitted.Between.Latency, fitted.Compute
	want.Within.PerByte, want.Between.PerByte = slower*want.Within.PerByte, slower*want.Between.PerByte
	assertNear(t, want, fitted, 1e-9)
	median, _, err := fitted.Errors(points)
	require.NoError(t, err)
	assert.Less(t, median, 0.05)
}

func TestFitKeepsWhatWasNotMeasured(t *testing.T) {
	fitted, err := Fit(measure(t, truth, [2]int{2, 0}), Typical())
	require.NoError(t, err)
	want := truth
	want.Between = Typical().Between
	assertNear(t, want, fitted, 1e-5)
}

func TestFitStatesItsErrorOnNoisyTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	points := measure(t, truth, [2]int{2, 0}, [2]int{8, 0}, [2]int{8, 2})
	for i := range points {
		points[i].Seconds *= 0.9 + 0.2*random.Float64()
	}
	fitted, err := Fit(points, Typical())
	require.NoError(t, err)
	median, worst, err := fitted.Errors(points)
	require.NoError(t, err)
	assert.InDelta(t, 0.05, median, 0.02)
	assert.InDelta(t, 0.12, worst, 0.04)
}

func TestFitIsNeverNegative(t *testing.T) {
	point := func(bytes int, seconds float64) Point {
		return Point{Job: Job{Algorithm: schedule.RecursiveDoubling, Ranks: 2, Bytes: bytes}, Seconds: seconds}
	}
	for name, points := range map[string][]Point{
		"longer is quicker": {point(8, 3e-6), point(1<<10, 2e-6), point(1<<16, 1e-6)},
		"a single point":    {point(8, 3e-6)},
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
	_, err = Fit([]Point{{Job: Job{Algorithm: schedule.Ring, Ranks: 2}}}, Typical())
	require.ErrorContains(t, err, "measurement 1: 0 seconds")
	_, err = Fit([]Point{{Job: Job{Algorithm: schedule.Bruck, Ranks: 2}, Seconds: 1}}, Typical())
	require.ErrorIs(t, err, schedule.ErrUnsupported)
}
