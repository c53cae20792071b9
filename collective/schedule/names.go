package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Builtin returns the algorithms of this package, [Hierarchical] aside. Those with
// parameters have their defaults.
func Builtin() []Algorithm {
	return []Algorithm{RecursiveDoubling, Rabenseifner, Ring, Tree, Circulant, Bruck, Direct, Star, Mesh, Radix(4), DoubleTree(8)}
}

// Parametric is an algorithm with parameters. Its name ends in all of them, as in
// "radix(k=4,s=2)", and [ByName] makes others of its kind.
type Parametric interface {
	Algorithm
	// With returns a copy in which one parameter has another value.
	With(parameter string, value int) (Algorithm, error)
}

// ByName returns the algorithm with the given name, in any letter case, among own
// and then the built-in ones. A [Parametric] one keeps the parameters that the name leaves
// out, so "radix" is "radix(k=4)". Two names joined by a plus sign, as in
// "direct+radix(k=8)", are the arguments of [Hierarchical].
func ByName(name string, own ...Algorithm) (Algorithm, error) {
	known := slices.Concat(own, Builtin())
	a, err := singleByName(known, name)
	for i := 0; i < len(name) && a == nil; i++ {
		if name[i] != '+' { // any may be the one, since a program's names may hold some
			continue
		}
		within, withinErr := singleByName(known, name[:i])
		between, betweenErr := singleByName(known, name[i+1:])
		if within != nil && between != nil {
			return Hierarchical(within, between), nil
		}
		if err = withinErr; within != nil {
			err = betweenErr
		}
	}
	return a, err
}

// singleByName resolves the name of one algorithm.
func singleByName(known []Algorithm, name string) (Algorithm, error) {
	name = strings.TrimSpace(name)
	if i := slices.IndexFunc(known, func(a Algorithm) bool { return sameName(a.Name(), name) }); i >= 0 {
		return known[i], nil
	}
	family, list, listed := strings.Cut(name, "(")
	var valid []string
	for _, a := range known {
		valid = append(valid, a.Name())
		if its, _, _ := strings.Cut(a.Name(), "("); !sameName(its, family) {
			continue
		}
		if !listed {
			return a, nil
		}
		if _, ok := a.(Parametric); ok {
			a, err := withParameters(a, list)
			if err != nil {
				return nil, fmt.Errorf("algorithm %q: %w", name, err)
			}
			return a, nil
		}
	}
	return nil, fmt.Errorf("unknown algorithm %q: valid ones are %s, or two of them as WITHIN+BETWEEN hosts",
		name, strings.Join(valid, ", "))
}

func sameName(a, b string) bool { return strings.EqualFold(withoutSpaces(a), withoutSpaces(b)) }

func withoutSpaces(s string) string { return strings.Join(strings.Fields(s), "") }

// withParameters applies a list such as "k=4,s=2)".
func withParameters(a Algorithm, list string) (Algorithm, error) {
	list, closed := strings.CutSuffix(withoutSpaces(list), ")")
	if !closed {
		return nil, errors.New("it must end in a closing parenthesis")
	}
	var seen []string
	for setting := range strings.SplitSeq(list, ",") {
		parameter, text, _ := strings.Cut(setting, "=")
		value, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a parameter and a whole number, such as k=4", setting)
		}
		parameter, _ = spelledAs(a, parameter)
		if slices.Contains(seen, parameter) {
			return nil, fmt.Errorf("%s is given twice", parameter)
		}
		seen = append(seen, parameter)
		parametric, ok := a.(Parametric)
		if !ok {
			return nil, fmt.Errorf("%s takes no parameters", a.Name())
		}
		if a, err = parametric.With(parameter, value); err != nil {
			return nil, err
		}
		// Ranks, results and tables tell algorithms apart by name alone.
		if _, shown := spelledAs(a, parameter); shown != strconv.Itoa(value) {
			return nil, fmt.Errorf("the result is named %q, which does not show %s=%d", a.Name(), parameter, value)
		}
	}
	return a, nil
}

// spelledAs returns a parameter and its value as the algorithm's name shows them, if it does.
func spelledAs(a Algorithm, parameter string) (spelling, value string) {
	_, list, _ := strings.Cut(withoutSpaces(a.Name()), "(")
	for setting := range strings.SplitSeq(strings.TrimSuffix(list, ")"), ",") {
		if spelling, value, _ = strings.Cut(setting, "="); strings.EqualFold(spelling, parameter) {
			return spelling, value
		}
	}
	return parameter, ""
}
