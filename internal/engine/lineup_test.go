package engine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLineupFindsWhatAPlainSearchDoes(t *testing.T) {
	type item struct{ place place[item] }
	random := rand.New(rand.NewPCG(7, 8))
	// draw returns an address that may have wildcards, or may not.
	draw := func(wild bool) address {
		a := address{random.IntN(5), random.IntN(9)}
		if wild && random.IntN(3) == 0 {
			return view(1 + random.IntN(3)).of(a)
		}
		return a
	}
	for _, receives := range []bool{false, true} {
		var q lineup[item]
		var plain []*item
		for step := range 20_000 {
			if growing := step/500%2 == 0; growing && random.IntN(3) > 0 {
				plain = append(plain, new(item))
				q.add(plain[len(plain)-1], &plain[len(plain)-1].place, draw(receives))
				continue
			}
			sought, search := draw(!receives), q.acceptedBy
			matches := func(x *item) bool { return sought.accepts(x.place.address) }
			if receives {
				search, matches = q.accepting, func(x *item) bool { return x.place.address.accepts(sought) }
			}
			i := slices.IndexFunc(plain, matches)
			if i < 0 {
				require.Nil(t, search(sought))
				continue
			}
			require.Same(t, plain[i], search(sought))
			q.remove(&plain[i].place)
			plain = slices.Delete(plain, i, i+1)
		}
	}
}
