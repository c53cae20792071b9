package match

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type item struct {
	entry   Entry[item]
	address Address
	order   uint64
}

func TestQueueFindsWhatAPlainSearchDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	// draw returns an address that may have wildcards, or may not.
	draw := func(wild bool) Address {
		a := Address{random.IntN(5), random.IntN(9)}
		if wild && random.IntN(3) == 0 {
			return view(1 + random.IntN(3)).of(a)
		}
		return a
	}
	for _, receives := range []bool{false, true} {
		var q Queue[item]
		var plain, taken []*item
		indexed := false
		for step := range 20_000 {
			if step%50 == 0 && len(taken) > 0 {
				x := taken[random.IntN(len(taken))]
				q.Restore(x, &x.entry, x.address, x.order)
				plain, taken = append(plain, x), nil
				slices.SortFunc(plain, func(a, b *item) int { return cmp.Compare(a.order, b.order) })
				require.Same(t, plain[0], q.Oldest())
			}
			if growing := step/500%2 == 0; growing && random.IntN(3) > 0 {
				x := &item{address: draw(receives)}
				q.Add(x, &x.entry, x.address)
				x.order, plain = x.entry.Order(), append(plain, x)
				continue
			}
			sought, search := draw(!receives), q.AcceptedBy
			matches := func(x *item) bool { return sought.accepts(x.address) }
			if receives {
				search, matches = q.Accepting, func(x *item) bool { return x.address.accepts(sought) }
			}
			i := slices.IndexFunc(plain, matches)
			if i < 0 {
				require.Nil(t, search(sought))
				continue
			}
			require.Same(t, plain[i], search(sought))
			q.Remove(&plain[i].entry)
			require.False(t, plain[i].entry.Queued())
			indexed, taken = indexed || q.indexed, append(taken, plain[i])
			plain = slices.Delete(plain, i, i+1)
		}
		require.True(t, indexed, "no search went past the first few")
		for x := range q.All() {
			require.Same(t, plain[0], x)
			plain = plain[1:]
		}
		require.Empty(t, plain)
	}
}

func TestATicketKeepsAPlaceInLine(t *testing.T) {
	var q Queue[item]
	var early, late item
	ticket := q.Ticket()
	q.Add(&late, &late.entry, Address{1, 2})
	q.Restore(&early, &early.entry, Address{1, 2}, ticket)
	require.Same(t, &early, q.AcceptedBy(Address{Any, 2}))
}
