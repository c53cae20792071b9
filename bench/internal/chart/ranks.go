package chart

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tutti/tutti/bench/internal/result"
)

// panelSizes returns each case's sizes in a plot against ranks. Unless some are
// given, they are the smallest, the middle and the largest of those that the
// most series have.
func panelSizes(all []series, given []int) map[result.Case][]int {
	byCase := map[result.Case][]result.Series{}
	for _, s := range all {
		byCase[s.Series[0].Case] = append(byCase[s.Series[0].Case], s.Series)
	}
	sizes := map[result.Case][]int{}
	for c, own := range byCase {
		if sizes[c] = given; len(given) == 0 {
			common := commonSizes(own)
			sizes[c] = slices.Compact([]int{common[0], common[len(common)/2], common[len(common)-1]})
		}
	}
	return sizes
}

func commonSizes(all []result.Series) (common []int) {
	measured := map[int]bool{}
	for _, s := range all {
		for _, p := range s {
			measured[p.Bytes] = true
		}
	}
	most := 0
	for _, size := range slices.Sorted(maps.Keys(measured)) {
		count := 0
		for _, s := range all {
			if _, ok := atSize(s, size); ok {
				count++
			}
		}
		if count > most {
			most, common = count, nil
		}
		if count == most {
			common = append(common, size)
		}
	}
	return common
}

// atSize returns the point of a size, which a launch may have rounded down to
// whole elements for each rank.
func atSize(s result.Series, size int) (result.Point, bool) {
	i, exact := slices.BinarySearchFunc(s, size, func(p result.Point, size int) int { return cmp.Compare(p.Bytes, size) })
	if exact {
		return s[i], true
	}
	p := s[max(i-1, 0)]
	return p, i > 0 && p.Count > 1 && size-p.Bytes < p.Bytes/p.Count
}
