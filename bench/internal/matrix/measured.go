package matrix

import (
	"maps"
	"slices"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
)

// measured is a row under one library.
type measured struct {
	launch
	files []*result.File // one for each launch
	// File has their medians.
	*result.File
}

func (m *Matrix) results(s section) (results []measured, err error) {
	for _, r := range s.rows {
		for _, first := range m.launches(r) {
			var files []*result.File
			for l := first; l.repeat < max(m.Repeats, 1); l.repeat++ {
				f, err := m.load(l)
				if err != nil {
					return nil, err
				}
				if f != nil {
					files = append(files, f)
				}
			}
			if len(files) > 0 {
				results = append(results, measured{first, files, medians(files)})
			}
		}
	}
	return results, nil
}

func median(values []float64) float64 {
	_, middle, _ := race.Quartiles(values)
	return middle
}

// medians returns the first file with each time and speed-up replaced by its median over all.
// A point is wrong if it is in any.
func medians(files []*result.File) *result.File {
	type key struct {
		result.Case
		contender string
		bytes     int
	}
	var all []result.Point
	for _, f := range files {
		all = append(all, f.Points...)
	}
	combined := *files[0]
	combined.Points = nil
	for _, repeats := range result.Group(all, func(p result.Point) key { return key{p.Case, p.Contender, p.Bytes} }) {
		p, times, speedups := repeats[0], []float64{}, map[string][]float64{}
		for _, q := range repeats {
			p.Wrong, times = max(p.Wrong, q.Wrong), append(times, q.Micros)
			for over, ratio := range q.Speedup {
				speedups[over] = append(speedups[over], ratio)
			}
		}
		p.Low, p.Micros, p.High = race.Quartiles(times)
		p.Speedup = maps.Clone(p.Speedup)
		for over := range p.Speedup {
			p.Speedup[over] = median(speedups[over])
		}
		combined.Points = append(combined.Points, p)
	}
	return &combined
}

// means returns, for each launch, the geometric mean of a series' speed-ups over another contender.
func (r measured) means(s result.Series, over string) (means []float64) {
	for _, f := range r.files {
		if sum, ok := seriesOf(f, s[0].Case, s[0].Contender).Over(over); ok {
			means = append(means, sum.GeoMean)
		}
	}
	return means
}

func seriesOf(f *result.File, c result.Case, contender string) result.Series {
	return slices.DeleteFunc(slices.Clone(f.Points), func(p result.Point) bool { return p.Case != c || p.Contender != contender })
}
