package kernel

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// numberFor returns the Number that a kernel serves, and the tests' description of it.
func numberFor(id key) (Number, element) {
	if id.op == MinLoc || id.op == MaxLoc {
		return Number{Located, id.typ}, locatedOf(elements[id.typ], twin(id).ElemSize)
	}
	return Number{Type: id.typ}, elements[id.typ]
}

func TestIdentityChangesNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	eachKernel(func(id key, name string) {
		n, e := numberFor(id)
		identity := n.Identity(id.op)
		switch {
		case id.op == Avg:
			require.Equal(t, n.Identity(Sum), identity, name)
		case id.op == Prod && id.typ == Complex64:
			require.Equal(t, bytesOf[complex64](1), identity)
		case id.op == Prod && id.typ == Complex128:
			require.Equal(t, bytesOf[complex128](1), identity)
		default:
			for range 100 {
				x := e.draw(r)
				require.Equal(t, e.canon(x), e.canon(e.reduce(id.op, [][]byte{identity, x})), name)
			}
		}
	})
	require.Nil(t, Number{Type: Bool}.Identity(Sum))
}

func TestCanonicalExtremesIgnoreOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	eachKernel(func(id key, name string) {
		if id.op != Min && id.op != Max && id.op != MinLoc && id.op != MaxLoc {
			return
		}
		n, e := numberFor(id)
		for range 100 {
			inputs := [][]byte{e.draw(r), e.draw(r), e.draw(r), e.draw(r)}
			a, b := inAnyOrder(r, n.find(id.op), inputs), inAnyOrder(r, n.find(id.op), inputs)
			n.Canonicalize(a)
			n.Canonicalize(b)
			require.Equal(t, a, b, name)
			require.Equal(t, e.canon(e.reduce(id.op, inputs)), e.canon(a), name)
		}
	})
}
