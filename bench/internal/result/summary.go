package result

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Group splits points by a key, in order of first appearance.
func Group[K comparable](points []Point, key func(Point) K) [][]Point {
	var groups [][]Point
	index := map[K]int{}
	for _, p := range points {
		i, seen := index[key(p)]
		if !seen {
			i, groups = len(groups), append(groups, nil)
			index[key(p)] = i
		}
		groups[i] = append(groups[i], p)
	}
	return groups
}

// ByCase splits points by what was asked.
func ByCase(points []Point) [][]Point { return Group(points, func(p Point) Case { return p.Case }) }

// Series is one contender's points for one case, by rising size, each size once.
type Series []Point

// AllSeries splits points by case and contender. Where sizes too small for one
// element were measured as empty calls, it leaves those out.
func AllSeries(points []Point) []Series {
	type key struct {
		Case
		contender string
	}
	var all []Series
	for _, s := range Group(points, func(p Point) key { return key{p.Case, p.Contender} }) {
		slices.SortStableFunc(s, func(a, b Point) int { return cmp.Compare(a.Bytes, b.Bytes) })
		s = slices.CompactFunc(s, func(a, b Point) bool { return a.Bytes == b.Bytes })
		if len(s) > 1 && s[0].Bytes == 0 {
			s = s[1:]
		}
		all = append(all, s)
	}
	return all
}

// Contenders lists the points' contenders, in order of first appearance.
func Contenders(points []Point) (names []string) {
	for _, own := range Group(points, func(p Point) string { return p.Contender }) {
		names = append(names, own[0].Contender)
	}
	return names
}

// References lists the contenders that any point was compared with.
func References(points []Point) []string {
	names := map[string]bool{}
	for _, p := range points {
		for name := range p.Speedup {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Summary condenses a series' speed-ups over one other contender.
type Summary struct {
	GeoMean, Worst float64
	WorstBytes     int
}

// Over summarises the speed-ups over another contender, if there are any.
func (s Series) Over(other string) (sum Summary, ok bool) {
	var ratios []float64
	sum.Worst = math.Inf(1)
	for _, p := range s {
		ratio, ok := p.Speedup[other]
		if !ok {
			continue
		}
		ratios = append(ratios, ratio)
		if ratio < sum.Worst {
			sum.Worst, sum.WorstBytes = ratio, p.Bytes
		}
	}
	if len(ratios) == 0 {
		return Summary{}, false
	}
	sum.GeoMean = stat.GeometricMean(ratios, nil)
	return sum, true
}

// Size prints a number of bytes exactly, in the largest unit that divides it.
func Size(bytes int) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for bytes != 0 && bytes%1024 == 0 && len(units) > 1 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprint(bytes, " ", units[0])
}

// Round keeps the five significant digits that a measurement deserves at most.
func Round(x float64) float64 {
	if x == 0 {
		return 0
	}
	scale := math.Pow(10, max(4-math.Floor(math.Log10(math.Abs(x))), 0))
	return math.Round(x*scale) / scale
}
