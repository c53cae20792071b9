package result

import "slices"

// Change is one point measured in two launches.
type Change struct {
	Old, New Point
	// Anchor is the rival that both launches raced, if any. Launches differ
	// threefold by where their cores lie, so the change is then taken from the
	// speed-ups over that rival rather than from the times.
	Anchor string
	// Slowdown is above 1 if the new point is slower.
	Slowdown float64
}

// Verdict judges a change.
type Verdict string

// The verdicts.
const (
	Same       Verdict = ""
	Faster     Verdict = "faster"
	Regression Verdict = "REGRESSION"
	Incorrect  Verdict = "WRONG"
)

// Verdict marks a change that exceeds the tolerance, a fraction, and also the
// spread of the two measurements.
func (c Change) Verdict(tolerance float64) Verdict {
	limit := 1 + max(tolerance, c.Old.Spread()+c.New.Spread())
	switch {
	case c.New.Wrong > 0:
		return Incorrect
	case c.Slowdown > limit:
		return Regression
	case c.Slowdown < 1/limit:
		return Faster
	}
	return Same
}

// Renamed returns the file with its only contender under the name of other's only
// one, so that two libraries can be compared. Otherwise it returns f.
func (f *File) Renamed(other *File) *File {
	own := func(f *File) []Point {
		return slices.DeleteFunc(slices.Clone(f.Points), func(p Point) bool { return p.Rival })
	}
	renamed := *f
	renamed.Points = own(f)
	from, to := Contenders(renamed.Points), Contenders(own(other))
	if len(from) != 1 || len(to) != 1 || from[0] == to[0] {
		return f
	}
	for i := range renamed.Points {
		renamed.Points[i].Contender = to[0]
	}
	return &renamed
}

// Compare pairs the points that two files share, rivals aside. It also counts
// the points that only one of them has.
func Compare(before, after *File) (changes []Change, unpaired int) {
	type key struct {
		Case
		contender string
		bytes     int
	}
	old, rivals := map[key][]Point{}, map[string]bool{}
	for _, p := range before.Points {
		if p.Rival {
			// Another library, or another version of it, is no fixed point.
			rivals[p.Contender] = before.Versions[p.Contender] == after.Versions[p.Contender]
		} else {
			k := key{p.Case, p.Contender, p.Bytes} // which several requested sizes may round to
			old[k] = append(old[k], p)
			unpaired++
		}
	}
	for _, p := range after.Points {
		k := key{p.Case, p.Contender, p.Bytes}
		switch {
		case p.Rival:
		case len(old[k]) > 0:
			changes, old[k] = append(changes, change(old[k][0], p, rivals)), old[k][1:]
			unpaired--
		default:
			unpaired++
		}
	}
	return changes, unpaired
}

func change(old, now Point, rivals map[string]bool) Change {
	for _, name := range References([]Point{now}) {
		if was, ok := old.Speedup[name]; ok && rivals[name] {
			return Change{old, now, name, was / now.Speedup[name]}
		}
	}
	return Change{old, now, "", now.Micros / old.Micros}
}

// MatchTypes lets imported points meet others' that differ only in a type which
// is merely moved, since OSU and IMB move bytes where tutti moves floats. It leaves
// a subject alone if any launch has several types of it.
func MatchTypes(launches ...*File) {
	chosen, mixed := map[string]string{}, map[string]bool{}
	for _, f := range launches {
		own := map[string]string{}
		for _, p := range f.Points {
			if p.Op != NoOp {
				continue
			}
			if earlier, seen := own[p.Subject]; seen && earlier != p.Type {
				mixed[p.Subject] = true
			}
			own[p.Subject] = p.Type
			if chosen[p.Subject] == "" || f.Start != Imported {
				chosen[p.Subject] = p.Type
			}
		}
	}
	for _, f := range launches {
		for i, p := range f.Points {
			if f.Start == Imported && p.Op == NoOp && !mixed[p.Subject] {
				f.Points[i].Type = chosen[p.Subject]
			}
		}
	}
}
